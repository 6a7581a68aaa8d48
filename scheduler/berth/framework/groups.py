"""Who belongs to which gang, for the engine, the filters and the choice of victims alike."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from berth.cache.cluster import ClusterCache
from berth.cache.index import Counts, Index
from berth.framework.verdicts import PluginError
from berth.model.groups import GroupSpec
from berth.model.meta import Kind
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
    role: str = ""
    """Which of `GroupSpec.min_roles` it counts towards."""


class Group:
    """Every pod of one gang that the API server has, whether pending, placed or finished."""

    def __init__(self, key: GroupKey, plugin: "Plugin", placed: Counts[tuple[str, ...]]) -> None:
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
        self.role_of: dict[str, str] = {}
        """By UID, of the members that have one."""
        self._able_roles: Counter[str] = Counter()
        self._succeeded_roles: Counter[str] = Counter()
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
        missing = self.minimum - self.placed_count - self.done
        return max(missing, for_roles) if (for_roles := self._missing_for_roles()) else missing

    @property
    def missing_roles(self) -> Counter[str]:
        """How many of each role `missing` must include. A deleted member's role is not known."""
        return Counter() if self.done > len(self.succeeded) else self._short_roles()

    @property
    def absent_roles(self) -> Counter[str]:
        """How many more members of each role would have to exist."""
        if not self._min_roles:
            return Counter()
        return Counter(self._min_roles) - self._able_roles - self._succeeded_roles

    def can_spare(self, uids: Collection[str]) -> bool:
        """Whether it would still have its minimum without these placed members."""
        if len(uids) > -self.missing:
            return False
        return not (self._min_roles and self._missing_for_roles(uids))

    @property
    def minimum(self) -> int:
        return self.spec.min_member if isinstance(self.spec, GroupSpec) else 0

    @property
    def absent(self) -> int:
        """How many more members would have to exist for its minimum."""
        absent = self.minimum - len(self.able) - len(self.succeeded)
        return max(absent, self.absent_roles.total() if self._min_roles else 0)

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

    def add(self, pod: Pod, membership: Membership) -> None:
        self.members[pod.uid], settings = pod, membership.settings
        # A pod that is deleted, and exits with 0 when told to stop, has not done its work.
        if pod.phase == "Succeeded" and not pod.terminating:
            self.succeeded.add(pod.uid)
        elif not (pod.finished or pod.terminating or pod.gates or pod.unreadable):
            self.able.add(pod.uid)
        if membership.role:
            self.role_of[pod.uid] = membership.role
            self._count_role(pod.uid, 1)
        # A pod that has ended has no say, so that replacing it corrects a mistaken setting.
        if not (pod.finished or pod.terminating):
            self._settings_of[pod.uid] = settings
            self._count_settings(settings, 1)

    def remove(self, uid: str) -> None:
        if uid in self.role_of:
            self._count_role(uid, -1)
            del self.role_of[uid]
        self.able.discard(uid)
        self.succeeded.discard(uid)
        del self.members[uid]
        if uid in self._settings_of:
            self._count_settings(self._settings_of.pop(uid), -1)

    @property
    def _min_roles(self) -> Mapping[str, int]:
        return spec.min_roles if isinstance(spec := self.spec, GroupSpec) else {}

    def _short_roles(self, without: Iterable[str] = ()) -> Counter[str]:
        short = Counter(self.role_of.get(uid, "") for uid in without)
        for role, least in self._min_roles.items():
            placed = self._placed.by_row((*self.key, role)).total
            short[role] += least - placed - self._succeeded_roles[role]
        return Counter({role: short[role] for role in self._min_roles if short[role] > 0})

    def _missing_for_roles(self, without: Iterable[str] = ()) -> int:
        if not self._min_roles:
            return 0
        return max(self._short_roles(without).total() - (self.done - len(self.succeeded)), 0)

    def _count_role(self, uid: str, sign: int) -> None:
        self._able_roles[self.role_of[uid]] += sign * (uid in self.able)
        self._succeeded_roles[self.role_of[uid]] += sign * (uid in self.succeeded)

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

    def reads(self, kind: Kind[Any]) -> bool:
        return any(kind in plugin.watches for plugin in self._plugins.values())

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
        found = self._membership_if_known(pod)
        return (pod.namespace, found.name) if found else None

    def of(self, pod: Pod) -> Group | None:
        """It asks the plugins, and so also knows the copies that stand for members in trials."""
        return self.by_key.get(key) if self.by_key and (key := self.key_of(pod)) else None

    def broken_by(self, leaving: Iterable[Pod]) -> set[Group]:
        """The gangs that are at work now, and would be below their minimum without these pods."""
        if not self.by_key:
            return set()
        losses = defaultdict(list)
        for pod in leaving:
            if not pod.terminating and (group := self.by_member.get(pod.uid)):
                losses[group].append(pod.uid)
        return {
            group
            for group, lost in losses.items()
            if group is not self.expendable and group.at_work and not group.can_spare(lost)
        }

    def _placed_keys(self, pod: Pod) -> list[tuple[str, ...]]:
        if pod.terminating or not (found := self._membership_if_known(pod)):
            return []
        key = (pod.namespace, found.name)
        return [key, (*key, found.role)] if found.role else [key]

    def _membership_if_known(self, pod: Pod) -> Membership | None:
        try:
            found = self.membership(pod)
        except PluginError:
            return None  # The pod's own attempt reports it.
        return found and found[1]
