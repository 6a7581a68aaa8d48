"""The pod that manifests would make, if they were applied."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from berth.framework.explaining import Spec
from berth.model.documents import Document
from berth.model.groups import GROUP_LABEL
from berth.model.kinds import PODS
from berth.model.meta import InputError, Kind
from berth.model.pod_object import PodObject, containers_of
from berth.model.volcano import GROUP_NAME
from berth.model.wording import listed, some
from berth.planning.explain.subject import Origin, Subject
from berth.planning.manifests.apply import apply_manifests
from berth.planning.manifests.draft import Draft
from berth.planning.manifests.pods import is_finished, workload_of
from berth.planning.manifests.reading import Manifest, manifests_in
from berth.planning.manifests.schema import WORKLOADS, WrittenPod
from berth.planning.snapshot import Snapshot

POD_MAKERS = [kind.name for kind in (PODS, *WORKLOADS)]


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
        self._manifest = _chosen(manifests_in(documents), name, namespace, kind)
        path = ("spec",) if self._manifest.kind == "Pod" else ("spec", "template", "spec")
        self._spec: Spec = _at(self._manifest.content, *path) or {}

    @property
    def scheduler_name(self) -> str:
        return str(_at(self._spec, "schedulerName") or "default-scheduler")

    def applied_to(self, cluster: Snapshot, kinds: Iterable[Kind[Any]]) -> Applied:
        snapshot = apply_manifests(cluster, self._documents, kinds, self._default_namespace)
        kind, name = self._manifest.kind, _name(self._manifest)
        pods = sorted(self._pods(snapshot), key=lambda p: (not _is_new(p), bool(p.spec.node_name)))
        if not pods:
            raise InputError(f"{self._manifest.place}: it would run no pod, so none is explained.")
        pod = pods[0]
        if not _is_new(pod):
            snapshot.notes.append(f"{kind} {name} would get no new pod. This is one that it has.")
            return Applied(snapshot, pod, None)
        if (new := sum(map(_is_new, pods))) > 1:
            snapshot.notes.append(
                f"This is the first of {new:,} new pods of {kind} {name}. "
                "`berth simulate` places them all."
            )
        spec = msgspec.to_builtins(pod.spec)
        origin = Origin(kind, name, _with_requests(self._spec, spec))
        return Applied(snapshot, pod, Subject(pod, spec, origin))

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


def _chosen(manifests: Iterable[Manifest], name: str, namespace: str, kind: str) -> Manifest:
    """Among those of one name, the namespace decides."""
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
    if name:
        matching = [key for key in matching if key[2] == namespace] or matching
    if len(matching) == 1:
        return makers[matching[0]]
    present = some(["{0} {2}/{1}".format(*key) for key in matching or makers])
    if not matching:
        raise InputError(f"The files hold no {kind or 'pod or workload'} {name}, only {present}.")
    kind, name, namespace = matching[0]
    raise InputError(
        f"The files hold {present}. Name one, as in "
        f"`berth explain {kind.lower()}/{name} -n {namespace} -f ...`, "
        "or place them all with `berth simulate`."
    )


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
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _with_requests(written: Spec, admitted: Spec) -> Spec:
    """A request that comes from a limit or a LimitRange is lowered by writing it down."""
    spec: Spec = msgspec.json.decode(msgspec.json.encode(written))
    owners = zip([spec, *containers_of(spec)], [admitted, *containers_of(admitted)], strict=True)
    for owner, complete in owners:
        if requests := _at(complete, "resources", "requests"):
            owner["resources"] = (owner.get("resources") or {}) | {"requests": requests}
    return spec
