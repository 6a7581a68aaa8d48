"""What a cluster would hold after `kubectl apply`, before any pod is scheduled."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from berth.model.documents import Document
from berth.model.kinds import (
    NAMESPACES,
    NODES,
    PODS,
    PRIORITY_CLASSES,
    REPLICATION_CONTROLLERS,
    RESOURCE_CLAIM_TEMPLATES,
)
from berth.model.meta import ApiObject, Kind, ObjectMeta
from berth.planning.manifests.admission import Admission
from berth.planning.manifests.claims import add_ephemeral_claims, bind_new_claims
from berth.planning.manifests.defaults import with_label_keys
from berth.planning.manifests.draft import Draft
from berth.planning.manifests.operators.kinds import RECIPES
from berth.planning.manifests.operators.making import Operators
from berth.planning.manifests.operators.recipe import Recipe
from berth.planning.manifests.pods import check_room
from berth.planning.manifests.reading import blaming, manifests_in, within
from berth.planning.manifests.resource_claims import settle_resource_claims
from berth.planning.manifests.schema import (
    DAEMON_SETS,
    DEPLOYMENTS,
    LIMIT_RANGES,
    RUNTIME_CLASSES,
    WHOLE_CONTROLLERS,
    WHOLE_JOBS,
    WHOLE_REPLICA_SETS,
    WHOLE_STATEFUL_SETS,
    WORKLOADS,
    Workload,
    WrittenPod,
)
from berth.planning.manifests.store import ObjectKey, Store
from berth.planning.manifests.workloads import Controllers, count_field, wanted_count
from berth.planning.snapshot import Snapshot

MANIFEST_KINDS: tuple[Kind[Any], ...] = (
    PRIORITY_CLASSES,
    RUNTIME_CLASSES,
    LIMIT_RANGES,
    RESOURCE_CLAIM_TEMPLATES,
    DEPLOYMENTS,
    DAEMON_SETS,
    WHOLE_JOBS,
    WHOLE_STATEFUL_SETS,
)
"""The kinds that `apply_manifests` looks up in the cluster."""

_NAME_LABEL = "kubernetes.io/metadata.name"
SUSPENDED = "it is suspended, so its pods are not simulated"


def apply_manifests(
    cluster: Snapshot,
    documents: Iterable[Document],
    kinds: Iterable[Kind[Any]],
    namespace: str = "default",
) -> Snapshot:
    """`kinds` are those that the scheduler reads. Others are ignored unless they make pods."""
    draft = Draft(cluster)
    store = Store(draft, (NODES, PODS, NAMESPACES, *kinds, *MANIFEST_KINDS, *WORKLOADS), namespace)
    for manifest in manifests_in(documents):
        with blaming(manifest.place):
            store.put(manifest)
    workloads = _leading_workloads(draft, store)
    recipes = _recipes(draft, store)
    _refuse_too_many(workloads, recipes, store)
    admission = Admission(draft)
    controllers = Controllers(draft, admission)
    operators = Operators(draft, admission)
    dumped = {key: each for key, each in recipes.items() if each[0].resource_version}
    for key, place in store.places.items():
        kind, namespace, name = key
        with blaming(place):
            if key in workloads:
                controllers.settle(kind, workloads[key], store.previous.get(key))
                if kind is WHOLE_JOBS and workloads[key].spec.suspend:
                    draft.leave_out(place, kind.name, f"{namespace}/{name}", SUSPENDED)
            elif key in recipes and key not in dumped:
                operators.settle(kind, *recipes[key])
            elif kind is PODS and (pod := draft.get(kind, name, namespace)):
                _admit(draft, admission, pod)
    # A dump may also hold the Jobs, StatefulSets or RayCluster that make a resource's pods.
    for has_parent in (True, False) if dumped else ():
        operators = Operators(draft, admission)
        for key, (meta, recipe) in dumped.items():
            if bool(meta.controller) == has_parent:
                with blaming(store.places[key]):
                    operators.settle(key[0], meta, recipe)
    bind_new_claims(draft)
    settle_resource_claims(draft)
    _default_selectors(draft)
    _label_namespaces(draft)
    return draft.snapshot()


def _leading_workloads(draft: Draft, store: Store) -> dict[ObjectKey, Workload]:
    """The workloads in the files, but for the ReplicaSets that belong to a Deployment."""
    workloads = {}
    for key in store.places:
        kind, namespace, name = key
        if kind in WORKLOADS and (workload := draft.get(kind, name, namespace)):
            parent = workload.metadata.controller
            if not (kind is WHOLE_REPLICA_SETS and parent and parent.kind == "Deployment"):
                workloads[key] = workload
    return workloads


def _recipes(draft: Draft, store: Store) -> dict[ObjectKey, tuple[ObjectMeta, Recipe]]:
    """Of the operators' resources in the files that would have pods now."""
    recipes = {}
    for key, place in store.places.items():
        kind, namespace, name = key
        if kind in RECIPES and (item := draft.get(kind, name, namespace)):
            with blaming(place):
                recipe = RECIPES[kind](item)
            if recipe.suspended:
                draft.leave_out(place, kind.name, f"{namespace}/{name}", SUSPENDED)
            elif not recipe.finished:
                recipes[key] = item.metadata, recipe
                if recipe.note and not item.metadata.resource_version:
                    draft.notes.append(f"{place}: {recipe.note}.")
    return recipes


def _refuse_too_many(
    workloads: dict[ObjectKey, Workload],
    recipes: dict[ObjectKey, tuple[ObjectMeta, Recipe]],
    store: Store,
) -> None:
    counts = [(k, wanted_count(k[0], each), count_field(k[0])) for k, each in workloads.items()]
    for key, (_, recipe) in recipes.items():
        counts += [(key, each.count, each.count_field) for each in recipe.pod_sets]
    total = 0
    for key, count, field in counts:
        total += count
        with blaming(store.places[key]):
            check_room(total, field)


def _admit(draft: Draft, admission: Admission, pod: Any) -> None:
    meta = pod.metadata
    if meta.resource_version:
        return  # It comes from a cluster, which has admitted it.
    with within("spec"):
        spec = with_label_keys(admission.admit(pod.spec, meta.namespace), meta.labels)
    if not spec.node_name and not meta.creation_timestamp:
        meta = replace(meta, creation_timestamp=draft.now)
    # Put last, so that pods and workloads are queued in the order in which they were written.
    draft.remove(PODS, pod)
    draft.put(PODS, WrittenPod(meta, spec, pod.status))
    if not spec.node_name:
        add_ephemeral_claims(draft, pod)


def _default_selectors(draft: Draft) -> None:
    for whole in draft.of(WHOLE_CONTROLLERS):
        meta = whole.metadata
        seen = draft.get(REPLICATION_CONTROLLERS, meta.name, meta.namespace)
        if seen and not seen.spec.selector:
            spec = replace(seen.spec, selector=whole.spec.template.metadata.labels)
            draft.put(REPLICATION_CONTROLLERS, replace(seen, spec=spec))


def _label_namespaces(draft: Draft) -> None:
    """Every namespace in use is taken to exist."""
    names = [pod.metadata.namespace for pod in draft.of(PODS)]
    for name in dict.fromkeys(names + [each.metadata.name for each in draft.of(NAMESPACES)]):
        found = draft.get(NAMESPACES, name)
        meta = found.metadata if found else draft.new_metadata(name)
        draft.put(NAMESPACES, ApiObject(replace(meta, labels=meta.labels | {_NAME_LABEL: name})))
