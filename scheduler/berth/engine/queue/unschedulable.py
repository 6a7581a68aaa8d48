"""Rejected pods, and which of them a change in the cluster should wake."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from berth.engine.queue.heap import Heap
from berth.engine.queue.queued_pod import QueuedPod
from berth.framework.plugin import Plugin, Wakes
from berth.framework.verdicts import PluginError
from berth.model.pod import Pod

_TESTS_PER_SWEEP = 100
_MAX_PENDING_TESTS = 1000

Tests = dict[Plugin, list[Callable[[Pod], bool]]]
"""For the pods that each plugin rejected. One that passes any is woken."""


@dataclass(eq=False, slots=True)
class _AlikePods:
    """Pods that the same plugins rejected, and that those plugins cannot tell apart."""

    key: Hashable
    rejectors: tuple[Plugin, ...]
    members: Heap[QueuedPod] = field(default_factory=Heap)
    sort_key: Any = ()
    """The first member's, as of the last arrival. It orders the groups."""
    representative: QueuedPod | None = None
    """The pod being tried for the group. If it is rejected, the others would have been too."""


class UnschedulablePods:
    """One free slot costs two attempts, however many replicas wait for it."""

    def __init__(self, wake: Callable[[QueuedPod], None], listeners: Counter[Plugin]) -> None:
        """`listeners` is shared, and counts the groups that each plugin may wake."""
        self._wake = wake
        self._listeners = listeners
        self._groups: dict[Hashable, _AlikePods] = {}
        self._in_order: list[_AlikePods] | None = None
        self._group_of: dict[QueuedPod, _AlikePods] = {}
        self._pending: Tests = {}
        self._sweep: Iterator[bool] | None = None
        self._advancing: list[_AlikePods] = []
        """Groups whose representative found a node or is gone, so that the next pod should try."""

    @property
    def has_work(self) -> bool:
        return bool(self._pending or self._advancing) or self._sweep is not None

    def add(self, entry: QueuedPod, *, alone: bool) -> None:
        key = (entry, entry.rejectors) if alone else _likeness(entry, entry.rejectors)
        group = self._groups.get(key)
        if group is not None and group.representative is entry:
            group.representative = None
        else:
            self.dismiss(entry)
            group = self._groups.get(key) or self._open(key, entry.rejectors)
        group.members.push(entry, entry.sort_key)
        group.sort_key, self._in_order = group.members.first_key(), None
        self._group_of[entry] = group

    def alike(self, entry: QueuedPod) -> list[QueuedPod]:
        """The pods that wait with this one, and would have been told the same."""
        group = self._group_of.get(entry)
        return [each for each in group.members if each is not entry] if group else []

    def twin(self, entry: QueuedPod, rejectors: tuple[Plugin, ...]) -> QueuedPod | None:
        """A waiting pod that they cannot tell from this one, and that nothing could help yet."""
        group = None if self.has_work else self._groups.get(_likeness(entry, rejectors))
        return group.members.first() if group and group.representative is None else None

    def dismiss(self, entry: QueuedPod) -> bool:
        """Take a pod out of its group, if it has one. A representative's next pod is woken."""
        group = self._group_of.pop(entry, None)
        if group is None:
            return False
        group.members.discard(entry)
        if group.representative is entry:
            group.representative = None
            self._advancing.append(group)
        if not group.members and group.representative is None:
            self._close(group)
        return True

    def take_tests(self, tests: Tests) -> bool:
        """Returns whether it has any pods to test."""
        for plugin, each in tests.items() if self._groups else ():
            for test in each:
                add_test(self._pending, plugin, test)
        return bool(self._groups)

    def sweep(self) -> None:
        """Run a few of the plugins' wake-up tests. Few, so that new pods are not held up."""
        while self._advancing:
            self._send_representative(self._advancing.pop())
        if self._sweep is None and self._pending:
            self._sweep, self._pending = self._test_groups(self._pending), {}
        # It stops at the first pod that it wakes, since that may take the room before the next.
        for _ in range(_TESTS_PER_SWEEP if self._sweep else 0):
            if (woke := next(self._sweep or iter(()), None)) is None:
                self._sweep = None
            if woke is not False:
                break

    def drop_vain_tests(self) -> bool:
        """Returns whether it is left with no work. It wakes no pod, and runs only a few tests."""
        tests = self._pending
        is_few = len(self._groups) * sum(map(len, tests.values())) <= _TESTS_PER_SWEEP
        if not is_few or self._advancing or self._sweep is not None:
            return False
        if any(any(_verdicts(group, tests)) for group in self._groups.values()):
            return False
        self._pending = {}
        return True

    def _test_groups(self, tests: Tests) -> Iterator[bool]:
        """In queue order, since the first pods woken are tried before the sweep has ended."""
        if self._in_order is None:
            self._in_order = sorted(self._groups.values(), key=attrgetter("sort_key"))
        for group in self._in_order:
            for woke in _verdicts(group, tests):
                if woke:
                    self._send_representative(group)
                yield woke

    def _send_representative(self, group: _AlikePods) -> None:
        if group.members and group.representative is None:
            representative = group.representative = group.members.first()
            group.members.discard(representative)
            self._wake(representative)

    def _open(self, key: Hashable, rejectors: tuple[Plugin, ...]) -> _AlikePods:
        group = self._groups[key] = _AlikePods(key, rejectors)
        self._listeners.update(rejectors)
        return group

    def _close(self, group: _AlikePods) -> None:
        del self._groups[group.key]
        self._in_order = None
        for plugin in group.rejectors:
            self._listeners[plugin] -= 1
            if not self._listeners[plugin]:
                del self._listeners[plugin]


def _verdicts(group: _AlikePods, tests: Tests) -> Iterator[bool]:
    """Of each test for a group. The cluster can change between two."""
    muted = None
    for plugin in group.rejectors:
        for test in tests.get(plugin, ()):
            # A representative has yet to be tried, and so will see the change anyway.
            if group.representative is not None or not group.members:
                return
            first = group.members.first()
            # Whatever ends the shortfall brings tests of its own.
            muted = _muted(first) if muted is None else muted
            if plugin in muted:
                break
            yield passes(test, first.pod)
    if muted:
        yield False


def _muted(entry: QueuedPod) -> Collection[Plugin]:
    try:
        return entry.muted()
    except PluginError:
        return ()


def add_test(tests: Tests, plugin: Plugin, wakes: Wakes) -> None:
    own = tests.setdefault(plugin, [])
    if callable(wakes) and len(own) < _MAX_PENDING_TESTS:
        own.append(wakes)
    else:
        own[:] = [lambda _: True]


def _likeness(entry: QueuedPod, rejectors: tuple[Plugin, ...]) -> Hashable:
    pod = entry.pod
    try:
        views = tuple((plugin, plugin.likeness(pod)) for plugin in rejectors)
        hash(views)
    except Exception:
        return (entry, rejectors)
    return (pod.priority, pod.may_preempt, views)


def passes(test: Callable[[Pod], bool], pod: Pod) -> bool:
    """A faulty plugin wakes its pods: a needless attempt is cheaper than a stranded pod."""
    try:
        return bool(test(pod))
    except Exception:
        return True
