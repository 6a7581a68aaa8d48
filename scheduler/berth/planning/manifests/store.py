"""Puts manifests in a draft as the API server would store them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from berth.model.kinds import CLAIMS, NODES, PODS, QUEUES, VOLCANO_GROUPS
from berth.model.meta import ApiObject, Kind, ObjectMeta, Wire
from berth.model.volcano import QueueSpec, VolcanoGroupSpec
from berth.planning.manifests.device_manifests import DEVICE_KINDS, decode_device_object
from berth.planning.manifests.draft import Draft
from berth.planning.manifests.operators.fields import read_strictly
from berth.planning.manifests.operators.kinds import RECIPES, operator_kind
from berth.planning.manifests.reading import Manifest, ManifestError, decode, within
from berth.planning.manifests.schema import (
    WHOLE_CONTROLLERS,
    Workload,
    WrittenNode,
    WrittenPod,
)
from berth.planning.manifests.validation import validate

ObjectKey = tuple[Kind[Any], str, str]
"""Kind, namespace and name."""

_WRITTEN_TYPES: dict[Kind[Any], type[ApiObject]] = {PODS: WrittenPod, NODES: WrittenNode}
_SPEC_TYPES: dict[Kind[Any], type[Wire]] = {QUEUES: QueueSpec, VOLCANO_GROUPS: VolcanoGroupSpec}
"""Of kinds whose spec is kept undecoded, and checked by their definition in a cluster."""

_BUILT_IN = frozenset(
    {"admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization"}
    | {"certificates", "coordination", "discovery", "events", "flowcontrol.apiserver", "networking"}
    | {"node", "rbac.authorization", "resource", "scheduling", "storage", "storagemigration"}
)
"""Kubernetes' own API groups under k8s.io. The others there belong to custom resources."""


class _Generating(Wire, frozen=True):
    generate_name: str = ""


class Store:
    def __init__(self, draft: Draft, kinds: Iterable[Kind[Any]], namespace: str) -> None:
        self.places: dict[ObjectKey, str] = {}
        """Where each object was last written."""
        self.previous: dict[ObjectKey, Workload] = {}
        """The first version of each workload that a manifest replaced."""
        self._draft = draft
        self._namespace = namespace
        self._kinds: dict[str, list[Kind[Any]]] = defaultdict(list)
        for kind in dict.fromkeys(kinds):
            self._kinds[kind.name.lower()].append(kind)

    def put(self, manifest: Manifest) -> None:
        """Raises ManifestError."""
        kinds = [k for k in self._kinds.get(manifest.kind.lower(), ()) if _is_a(k, manifest)]
        if (operated := operator_kind(manifest)) and _is_a(operated, manifest):
            kinds.append(operated)
        if not kinds:
            self._pass_over(manifest)
        identity = None
        for kind in kinds:
            item = _decoded(kind, manifest)
            identity = identity or self._identity(kind, item.metadata, manifest)
            key = (kind, identity.namespace, identity.name)
            item = replace(item, metadata=identity)
            if old := self._draft.get(kind, identity.name, identity.namespace):
                item = self._over(key, old, item, manifest)
            self._draft.put(kind, item)
            self.places[key] = manifest.place

    def _pass_over(self, manifest: Manifest) -> None:
        if _makes_pods(manifest):
            why = "its pods are not simulated"
        elif "." in manifest.group and manifest.group.removesuffix(".k8s.io") not in _BUILT_IN:
            why = "Berth does not know this kind, so any pods that it makes are not simulated"
        else:
            return
        meta = manifest.content.get("metadata")
        meta = meta if isinstance(meta, dict) else {}
        parts = meta.get("namespace"), meta.get("name") or meta.get("generateName")
        name = "/".join(map(str, filter(None, parts)))
        self._draft.leave_out(manifest.place, manifest.kind, name, why)

    def _identity(self, kind: Kind[Any], meta: ObjectMeta, manifest: Manifest) -> ObjectMeta:
        draft = self._draft
        name, namespace = meta.name, (meta.namespace or self._namespace) if kind.namespaced else ""
        if not name:
            prefix = decode(manifest.content.get("metadata") or {}, _Generating).generate_name
            if not prefix:
                raise ManifestError("metadata.name", "missing")
            name = draft.unused_name(kind, prefix, namespace)
        old = draft.get(kind, name, namespace)
        # A pod's spec cannot be edited, so a manifest stands for a new pod in the old one's place.
        uid = old.metadata.uid if old and kind is not PODS else draft.unused_uid(meta.uid)
        return replace(meta, name=name, namespace=namespace, uid=uid)

    def _over(self, key: ObjectKey, old: Any, new: Any, manifest: Manifest) -> Any:
        """The new version, with what `kubectl apply` would leave of the old."""
        kind = key[0]
        if kind is CLAIMS and old.is_bound and not new.is_bound:
            return old
        if key in self.places and kind in (PODS, NODES) and _body(old) != _body(new):
            self._draft.notes.append(f"{manifest.place}: replaces the one in {self.places[key]}.")
        if kind is not PODS and hasattr(old, "status") and not manifest.content.get("status"):
            new = replace(new, status=old.status)
        if isinstance(new, Workload):
            self.previous.setdefault(key, old)
            if new.spec.replicas is None:
                new = replace(new, spec=replace(new.spec, replicas=old.spec.replicas))
        return new


def _body(item: ApiObject) -> ApiObject:
    return replace(item, metadata=ObjectMeta(labels=item.metadata.labels))


def _is_a(kind: Kind[Any], manifest: Manifest) -> bool:
    """False for another project's kind of the same name, such as Knative's Service."""
    group, own_group = manifest.group, kind.group
    if group != own_group and "." in group:
        return False
    if group != own_group or not manifest.api_version:
        raise ManifestError("apiVersion", f"a {kind.name} needs {kind.api_version}")
    if manifest.kind != kind.name:
        raise ManifestError("kind", f"write it as {kind.name}")
    return True


def _makes_pods(manifest: Manifest) -> bool:
    """Whether a pod template lies somewhere in the spec of an unknown kind."""
    level = [manifest.content.get("spec")]
    while level:
        mappings = [each for each in level if isinstance(each, dict)]
        if any(isinstance(each.get("containers"), list) for each in mappings):
            return True
        level = [child for each in mappings for child in each.values()] + [
            child for each in level if isinstance(each, list) for child in each
        ]
    return False


def _decoded(kind: Kind[Any], manifest: Manifest) -> ApiObject:
    content = manifest.content
    if kind in DEVICE_KINDS:
        return decode_device_object(kind, content, manifest.api_version)
    if kind in RECIPES:
        operated: ApiObject = read_strictly(content, kind.wire_type)
        return operated
    spec = content.get("spec")
    if kind is WHOLE_CONTROLLERS and isinstance(spec, dict) and spec.get("selector"):
        content = content | {"spec": spec | {"selector": {"matchLabels": spec["selector"]}}}
    item = decode(content, _WRITTEN_TYPES.get(kind, kind.wire_type))
    validate(item, content)
    if kind in _SPEC_TYPES:
        with within("spec"):
            decode(spec or {}, _SPEC_TYPES[kind])
    if isinstance(item, WrittenNode) and not item.status.allocatable:
        return replace(item, status=replace(item.status, allocatable=item.status.capacity))
    return item
