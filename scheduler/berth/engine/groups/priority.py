"""A gang's own priority, which replaces that of its members."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from berth.model.groups import GroupSpec
from berth.model.pod import Pod


@dataclass(slots=True)
class GangPriority:
    priority: int | None = None
    may_preempt: bool = True
    _replaced: dict[str, tuple[int, bool]] = field(default_factory=dict)
    """By UID, the members' own."""

    def follow(self, spec: GroupSpec | str) -> bool:
        """Returns whether it has changed. While the spec is faulty, the last one stands."""
        before = self.priority, self.may_preempt
        if isinstance(spec, GroupSpec):
            self.priority, self.may_preempt = spec.priority, spec.may_preempt
        return (self.priority, self.may_preempt) != before

    def imposed_on(self, pod: Pod) -> Pod:
        if self.priority is None and self.may_preempt:
            return pod
        self._replaced[pod.uid] = (pod.priority, pod.may_preempt)
        priority = pod.priority if self.priority is None else self.priority
        return replace(pod, priority=priority, may_preempt=pod.may_preempt and self.may_preempt)

    def lifted_from(self, pod: Pod) -> Pod:
        priority, may_preempt = self._replaced.pop(pod.uid, (pod.priority, pod.may_preempt))
        return replace(pod, priority=priority, may_preempt=may_preempt)

    def forget(self, uid: str) -> None:
        self._replaced.pop(uid, None)
