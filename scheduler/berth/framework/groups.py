"""Who belongs to which gang, for the engine, the filters and the choice of victims alike."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from berth.cache.cluster import ClusterCache
from berth.cache.index import Counts, Index
from berth.framework.verdicts import PluginError
from berth.model.groups import GroupSpec
from berth.model.pod import Pod

if TYPE_CHECKING:
    from berth.framework.plugin import Plugin
    from berth.framework.profile import Profile

GroupKey = tuple[str, str]
"""A namespace and a name."""


class Membership(NamedTuple):
    name: str
    """Of the pod's gang, within its namespace."""
    settings: Hashable = None
    """What the pod says about the gang, for `group_spec`."""


class Group:
    """Every pod of one gang that the API server has, whether pending, placed or finished."""

    def __init__(self, key: GroupKey, plugin: "Plugin", placed: Counts[GroupKey]) -> None:
        self.key = key
        self.name = "/".join(key)
        self.plugin = plugin
        self.members: dict[str, Pod] = {}
        self.able: set[str] = set()
        """Those that run or could: not finished, terminating, gated or unreadable."""
        self.succeeded: set[str] = set()
        self.finished_and_gone = 0
        """How many members are taken to have succeeded, though their pods have been deleted."""
        self.broken_at: float | None = None
        """When Berth's evictions took it below its minimum, if it has not recovered since."""
        self._placed = placed
        self._settings_of: dict[str, Hashable] = {}
        self._settings: Counter[Hashable] = Counter()
        self._spec: GroupSpec | str | None = None

    @property
    def spec(self) -> GroupSpec | str:
        """What the gang asks for, or else why that is not known."""
        if self._spec is None:
            try:
                self._spec = self.plugin.group_spec(*self.key, list(self._settings))
            except ValueError as error:
                self._spec = str(error)
            except Exception as error:
                self._spec = str(PluginError("group", self.plugin.name, error))
        return self._spec

    @property
    def missing(self) -> int:
        """How many more members must be placed. Negative if some could be spared."""
        return self.minimum - self.placed_count - self.done

    @property
    def minimum(self) -> int:
        return self.spec.min_member if isinstance(self.spec, GroupSpec) else 0

    @property
    def absent(self) -> int:
        """How many more members would have to exist for its minimum."""
        return max(self.minimum - len(self.able) - len(self.succeeded), 0)

    @property
    def done(self) -> int:
        """A deleted member counts only until a new pod takes its place, as in a restart."""
        return len(self.succeeded) + min(self.finished_and_gone, self.absent)

    @property
    def at_work(self) -> bool:
        """Whether its placed members are getting anywhere, rather than waiting for the rest."""
        return self.broken_at is None and (self.missing <= 0 or len(self.able) <= self.placed_count)

    @property
    def placed_count(self) -> int:
        return self._placed.by_row(self.key).total

    @property
    def stranded(self) -> bool:
        """Whether the gang has begun and is below its minimum."""
        return self.missing > 0 and bool(self.placed_count or self.done)

    def placed(self) -> Iterator[Pod]:
        """The members that are bound or assumed, and not terminating. It follows trials."""
        return self._placed.members(self.key)

    def pending(self) -> list[Pod]:
        """The members that could run and have no node. It follows trials."""
        return [self.members[uid] for uid in self.able - {pod.uid for pod in self.placed()}]

    def plugin_in(self, profile: "Profile | None") -> "Plugin | None":
        """None if that profile would schedule the members one by one."""
        plugins = profile.at["group"] if profile else ()
        return next((each for each in plugins if each.name == self.plugin.name), None)

    def reread_spec(self) -> None:
        self._spec = None

    def add(self, pod: Pod, settings: Hashable) -> None:
        self.members[pod.uid] = pod
        # A pod that is deleted, and exits with 0 when told to stop, has not done its work.
        if pod.phase == "Succeeded" and not pod.terminating:
            self.succeeded.add(pod.uid)
        elif not (pod.finished or pod.terminating or pod.gates or pod.unreadable):
            self.able.add(pod.uid)
        # A pod that has ended has no say, so that replacing it corrects a mistaken setting.
        if not (pod.finished or pod.terminating):
            self._settings_of[pod.uid] = settings
            self._count_settings(settings, 1)

    def remove(self, uid: str) -> None:
        self.able.discard(uid)
        self.succeeded.discard(uid)
        del self.members[uid]
        if uid in self._settings_of:
            self._count_settings(self._settings_of.pop(uid), -1)

    def _count_settings(self, settings: Hashable, sign: int) -> None:
        self._settings[settings] += sign
        if self._settings[settings] == (sign > 0):  # The first pod to say so, or the last.
            self._settings, self._spec = +self._settings, None


class Groups:
    def __init__(self, cluster: ClusterCache) -> None:
        self.by_key: dict[GroupKey, Group] = {}
        self.by_member: dict[str, Group] = {}
        """Both are kept by the engine."""
        self.expendable: Group | None = None
        """A gang that the plan being tried would rather break than any other."""
        self.placed = cluster.counts(Index(self._placed_keys))
        self._plugins: dict[str, Plugin] = {}

    def follow(self, profile: "Profile") -> None:
        """Have the profile's plugins say which pods are in gangs."""
        for plugin in profile.at["group"]:
            self._plugins.setdefault(plugin.name, plugin)

    def membership(self, pod: Pod) -> "tuple[Plugin, Membership] | None":
        """The first plugin's that gives one. Raises PluginError."""
        for plugin in self._plugins.values():
            try:
                if membership := plugin.group_membership(pod):
                    return plugin, membership
            except Exception as error:
                raise PluginError("group", plugin.name, error) from error
        return None

    def key_of(self, pod: Pod) -> GroupKey | None:
        try:
            found = self.membership(pod)
        except PluginError:
            return None  # The pod's own attempt reports it.
        return (pod.namespace, found[1].name) if found else None

    def of(self, pod: Pod) -> Group | None:
        """It asks the plugins, and so also knows the copies that stand for members in trials."""
        return self.by_key.get(key) if self.by_key and (key := self.key_of(pod)) else None

    def broken_by(self, leaving: Iterable[Pod]) -> set[Group]:
        """The gangs that are at work now, and would be below their minimum without these pods."""
        if not self.by_key:
            return set()
        losses = Counter(self.by_member.get(pod.uid) for pod in leaving if not pod.terminating)
        return {
            group
            for group, lost in losses.items()
            if group and group is not self.expendable and group.at_work and lost > -group.missing
        }

    def _placed_keys(self, pod: Pod) -> list[GroupKey]:
        return [key] if not pod.terminating and (key := self.key_of(pod)) else []
