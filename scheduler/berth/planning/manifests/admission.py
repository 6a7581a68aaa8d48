"""What the API server's default admission plugins add to a pod from other objects."""

from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from berth.model.kinds import PODS, PRIORITY_CLASSES
from berth.model.meta import Kind
from berth.model.quantity import Quantity
from berth.model.taints import Toleration
from berth.model.workloads import PriorityClass
from berth.planning.manifests.defaults import with_defaults
from berth.planning.manifests.draft import Draft
from berth.planning.manifests.reading import ManifestError
from berth.planning.manifests.schema import (
    LIMIT_RANGES,
    RUNTIME_CLASSES,
    WrittenContainer,
    WrittenPod,
    WrittenSpec,
)

_SYSTEM_CLASSES = {
    "system-cluster-critical": PriorityClass(value=2_000_000_000),
    "system-node-critical": PriorityClass(value=2_000_001_000),
}
DEFAULT_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{condition}", "Exists", effect="NoExecute")
    for condition in ("not-ready", "unreachable")
)


class Admission:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        # A dump often holds pods and not their classes, but each pod shows its class's value.
        self._classes = {
            spec.priority_class_name: PriorityClass(
                value=spec.priority, preemption_policy=spec.preemption_policy
            )
            for spec in (pod.spec for pod in draft.of(PODS) if isinstance(pod, WrittenPod))
            if spec.priority_class_name and spec.priority
        }
        self._classes |= _SYSTEM_CLASSES
        self._classes |= {each.metadata.name: each for each in draft.of(PRIORITY_CLASSES)}
        defaults = [each for each in self._classes.values() if each.global_default]
        self._classes[""] = min(defaults, key=lambda each: each.value, default=PriorityClass())
        self._default_requests: dict[str, dict[str, Quantity]] = defaultdict(dict)
        for limit_range in draft.of(LIMIT_RANGES):
            namespace = limit_range.metadata.namespace
            for limit in limit_range.spec.limits:
                if limit.type == "Container":
                    requests = limit.min | limit.max | limit.default | limit.default_request
                    self._default_requests[namespace] = requests | self._default_requests[namespace]

    def admit(self, spec: WrittenSpec, namespace: str) -> WrittenSpec:
        """Raises ManifestError, with a field of the spec, where the API server would refuse."""
        try:
            spec = with_defaults(spec)
        except ValueError as error:
            raise ManifestError("containers", str(error)) from error
        if requests := self._default_requests.get(namespace):
            spec = replace(
                spec,
                containers=_with_requests(spec.containers, requests),
                init_containers=_with_requests(spec.init_containers, requests),
            )
        return self._with_runtime(self._with_priority(_with_default_tolerations(spec)))

    def _with_priority(self, spec: WrittenSpec) -> WrittenSpec:
        found = self._classes.get(spec.priority_class_name)
        if found is None:
            raise self._missing("priorityClassName", PRIORITY_CLASSES, spec.priority_class_name)
        return replace(
            spec,
            priority=spec.priority or found.value,
            preemption_policy=spec.preemption_policy or found.preemption_policy,
        )

    def _with_runtime(self, spec: WrittenSpec) -> WrittenSpec:
        name = spec.runtime_class_name
        if not name:
            return spec
        runtime = self._draft.get(RUNTIME_CLASSES, name)
        if runtime is None:
            raise self._missing("runtimeClassName", RUNTIME_CLASSES, name)
        for key, value in runtime.scheduling.node_selector.items():
            if spec.node_selector.get(key, value) != value:
                raise ManifestError(f"nodeSelector.{key}", f"RuntimeClass {name} needs {value!r}")
        return replace(
            spec,
            overhead=runtime.overhead.pod_fixed or spec.overhead,
            node_selector=spec.node_selector | runtime.scheduling.node_selector,
            tolerations=tuple(dict.fromkeys(spec.tolerations + runtime.scheduling.tolerations)),
        )

    def _missing(self, field: str, kind: Kind[Any], name: str) -> ManifestError:
        if kind in self._draft.unreadable_kinds:
            problem = f"you may not list {kind.plural}, so {name!r} is unknown"
        else:
            problem = f"there is no {kind.name} {name!r}"
        return ManifestError(field, f"{problem}. Add its manifest to the files")


def _with_requests(
    containers: tuple[WrittenContainer, ...], defaults: dict[str, Quantity]
) -> tuple[WrittenContainer, ...]:
    return tuple(
        replace(c, resources=replace(c.resources, requests=defaults | c.resources.requests))
        for c in containers
    )


def _with_default_tolerations(spec: WrittenSpec) -> WrittenSpec:
    covered = {each.key for each in spec.tolerations if each.effect in ("", "NoExecute")}
    missing = tuple(each for each in DEFAULT_TOLERATIONS if not covered & {"", each.key})
    return replace(spec, tolerations=spec.tolerations + missing)
