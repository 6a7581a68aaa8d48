"""The pod that manifests would make, if they were applied."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from berth.framework.explaining import Spec
from berth.model.documents import Document
from berth.model.groups import GROUP_LABEL
from berth.model.kinds import PODS
from berth.model.meta import InputError, Kind
from berth.model.pod_object import PodObject
from berth.model.requests import pod_requests
from berth.model.volcano import GROUP_NAME
from berth.model.wording import listed, some
from berth.planning.explain.subject import Origin, Subject
from berth.planning.manifests.apply import SUSPENDED, apply_manifests
from berth.planning.manifests.draft import Draft
from berth.planning.manifests.operators.fields import read_strictly
from berth.planning.manifests.operators.kinds import RECIPES, operator_kind
from berth.planning.manifests.pods import is_finished, workload_of
from berth.planning.manifests.reading import Manifest, blaming, manifests_in
from berth.planning.manifests.schema import WORKLOADS, OperatedPod, WrittenPod
from berth.planning.snapshot import Snapshot

_PLAIN_MAKERS = [kind.name for kind in (PODS, *WORKLOADS)]
POD_MAKERS = list(dict.fromkeys([*_PLAIN_MAKERS, *(kind.name for kind in RECIPES)]))

_Key = tuple[str, str, str]
"""A kind, a name and a namespace."""


class Applied(NamedTuple):
    snapshot: Snapshot
    pod: PodObject
    subject: Subject | None
    """None if the manifests make no new pod, so that `pod` is one of the cluster's."""


class Unapplied:
    """One pod or workload among the documents. The others only join the cluster."""

    def __init__(
        self, documents: Sequence[Document], name: str, namespace: str, kind: str = ""
    ) -> None:
        self._documents = documents
        self._default_namespace = namespace
        self._manifest, self._passed_over = _chosen(manifests_in(documents), name, namespace, kind)
        self._path = ("spec",) if self._manifest.kind == "Pod" else ("spec", "template", "spec")

    @property
    def scheduler_name(self) -> str:
        content = self._manifest.content
        name = _at(content, *self._path, "schedulerName")
        if kind := operator_kind(self._manifest):
            with blaming(self._manifest.place):
                recipe = RECIPES[kind](read_strictly(content, kind.wire_type))
            names = [each.template.spec.scheduler_name for each in recipe.pod_sets]
            name = next((each for each in names if each != "default-scheduler"), None)
        return str(name or "default-scheduler")

    def applied_to(self, cluster: Snapshot, kinds: Iterable[Kind[Any]]) -> Applied:
        snapshot = apply_manifests(cluster, self._documents, kinds, self._default_namespace)
        kind, name = self._manifest.kind, _name(self._manifest)
        pods = sorted(self._pods(snapshot), key=_most_telling)
        if not pods:
            place = self._manifest.place
            suspended = f"{place}: {SUSPENDED}." in snapshot.notes
            why = "it is suspended and would run no pod" if suspended else "it would run no pod"
            raise InputError(f"{place}: {why}, so none is explained.")
        if others := self._passed_over:
            snapshot.notes.append(
                f"This is about {kind} {name}, and not {_titles(others)}. "
                f"For another, name it, as in {_command(others[0])}."
            )
        pod = pods[0]
        if not _is_new(pod):
            snapshot.notes.append(f"{kind} {name} would get no new pod. This is one that it has.")
            return Applied(snapshot, pod, None)
        if (new := sum(map(_is_new, pods))) > 1:
            which = "largest" if isinstance(pod, OperatedPod) else "first"
            snapshot.notes.append(
                f"This is the {which} of {new:,} new pods of {kind} {name}. "
                "`berth simulate` places them all."
            )
        spec = msgspec.to_builtins(pod.spec)
        origin = self._origin(pod, spec)
        if origin is None:
            origin = Origin("Pod", pod.metadata.name, spec)
            snapshot.notes.append(
                f"The operator builds this pod, so a patch is for the pod. Make the same change "
                f"in {kind} {name}."
            )
        return Applied(snapshot, pod, Subject(pod, spec, origin))

    def _origin(self, pod: PodObject, admitted: Spec) -> Origin | None:
        """None unless the pod's containers are those of a template, to which fixes can apply."""
        path: tuple[str, ...] = self._path
        if isinstance(pod, OperatedPod):
            path = (*re.findall(r"\w+", pod.template_path), "spec")
        written = _at(self._manifest.content, *path)
        containers = list(filter(None, _at(written, "containers") or ()))
        if isinstance(pod, OperatedPod) and len(containers) != len(pod.spec.containers):
            return None
        spec = _with_requests(written, admitted)
        return Origin(self._manifest.kind, _name(self._manifest), spec, "/" + "/".join(path))

    def _pods(self, snapshot: Snapshot) -> Iterable[PodObject]:
        content, draft = self._manifest.content, Draft(snapshot)
        kind, name = self._manifest.kind, _name(self._manifest)
        namespace = _at(content, "metadata", "namespace") or self._default_namespace
        generated = not _at(content, "metadata", "name")
        for pod in snapshot.of(PODS):
            meta = pod.metadata
            maker = (kind, meta.namespace, meta.name) if kind == "Pod" else workload_of(draft, pod)
            if not maker or maker[:2] != (kind, namespace):
                continue
            named = _is_new(pod) and maker[2].startswith(name) if generated else maker[2] == name
            if named and (_is_new(pod) or not is_finished(pod)):
                yield pod


def _chosen(
    manifests: Iterable[Manifest], name: str, namespace: str, kind: str
) -> tuple[Manifest, list[_Key]]:
    """With the CronJobs and operators' resources that were passed over for a plain workload.

    Among those of one name, the namespace decides.
    """
    makers = {
        (each.kind, _name(each), str(_at(each.content, "metadata", "namespace") or namespace)): each
        for each in manifests
        if each.kind in POD_MAKERS
    }
    if not makers:
        kinds = listed(POD_MAKERS).replace(" and ", " or ")
        raise InputError(f"The files hold no {kinds}, so there is no pod to explain.")
    matching = [key for key in makers if name in ("", key[1]) and kind in ("", key[0].lower())]
    if kind == "podgroup":
        # A gang's first workload in each namespace. Failing that, the prefix is a namespace.
        firsts = {key[2]: key for key in reversed(makers) if _group(makers[key]) == name}
        matching = [*firsts.values()] or [
            key for key in makers if key[1] == name and key[2] in (kind, f"{kind}s")
        ]
        if not matching:
            raise InputError(f"The files make no pod that names the gang {name}.")
    if not matching:
        wanted = f"{kind or 'pod or workload'} {name}"
        raise InputError(f"The files hold no {wanted}, only {_titles(makers)}.")
    plain = [key for key in matching if key[0] in _PLAIN_MAKERS and not operator_kind(makers[key])]
    passed_over = sorted({*matching} - {*plain}) if plain else []
    matching = plain or matching
    if name:
        matching = [key for key in matching if key[2] == namespace] or matching
    if len(matching) == 1:
        return makers[matching[0]], passed_over
    raise InputError(
        f"The files hold {_titles([*matching, *passed_over])}. Name one, as in "
        f"{_command(matching[0])}, or place them all with `berth simulate`."
    )


def _titles(keys: Iterable[_Key]) -> str:
    return some([f"{kind} {namespace}/{name}" for kind, name, namespace in keys])


def _command(key: _Key) -> str:
    kind, name, namespace = key
    return f"`berth explain {kind.lower()}/{name} -n {namespace} -f ...`"


def _most_telling(pod: PodObject) -> tuple[int, ...]:
    """A new pod that needs a node. Of an operator's, the largest: a launcher fits anywhere."""
    asked = pod_requests(pod.spec).real if isinstance(pod, OperatedPod) else {}
    devices = sum(amount for resource, amount in asked.items() if "/" in resource)
    devices += len(pod.spec.resource_claims) if isinstance(pod, OperatedPod) else 0
    size = devices, asked.get("cpu", 0), asked.get("memory", 0)
    return not _is_new(pod), bool(pod.spec.node_name), *(-each for each in size)


def _is_new(pod: PodObject) -> bool:
    return isinstance(pod, WrittenPod)


def _name(manifest: Manifest) -> str:
    content = manifest.content
    return str(_at(content, "metadata", "name") or _at(content, "metadata", "generateName") or "")


def _group(manifest: Manifest) -> Any:
    template = () if manifest.kind == "Pod" else ("spec", "template")
    pod = _at(manifest.content, *template)
    return (
        _at(pod, "metadata", "labels", GROUP_LABEL)
        or _at(pod, "metadata", "annotations", GROUP_NAME)
        or _at(pod, "spec", "schedulingGroup", "podGroupName")
    )


def _at(value: Any, *path: str) -> Any:
    """None where the shape is wrong. Applying the manifest then names the field."""
    for key in path:
        if isinstance(value, list):
            value = {str(number): item for number, item in enumerate(value)}
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _with_requests(written: Spec, admitted: Spec) -> Spec:
    """A request that comes from a limit or a LimitRange is lowered by writing it down."""
    spec: Spec = msgspec.json.decode(msgspec.json.encode(written))
    owners = [(spec, admitted)]
    for key in ("containers", "initContainers"):
        # An operator may have added an init container at the end.
        owners += zip(filter(None, spec.get(key) or ()), admitted[key], strict=False)
    for owner, complete in owners:
        if requests := _at(complete, "resources", "requests"):
            owner["resources"] = (owner.get("resources") or {}) | {"requests": requests}
    return spec
