"""Random histories. They are plain data, so one can be printed, cut down and pasted into a test."""

from random import Random
from typing import NamedTuple

TEAMS = ("a", "b", "c")
ZONES = ("east", "west")


class Member(NamedTuple):
    cpu: int
    gpus: int = 0
    priority: int = 0


class Job(NamedTuple):
    name: str
    team: str
    members: tuple
    minimum: int = 0
    """0 if the pods are no gang."""
    pod_group: bool = False
    one_zone: bool = False
    may_preempt: bool = True
    budgeted: bool = False
    storage: str = ""
    """The class of each member's claim: `disks` are made in a zone, `local` ones exist on nodes."""
    grace: int = 0
    hangs: bool = False
    """Whether its pods stay in Terminating until they are deleted by force."""
    remade: str = "when gone"
    """A lost pod is made again `at once`, `when gone`, `with the rest` of the job, or `never`."""
    limit: int = 0
    """The activeDeadlineSeconds of its pods, which run for just that long."""
    evictable: bool = False
    """Whether it has opted in to being evicted as backfill."""
    has_leader: bool = False
    """Whether its minimum must include its last member. It then has Volcano's PodGroup."""

    def __repr__(self):
        given = list(self._asdict().items())[3:]
        unusual = [f"{key}={value!r}" for key, value in given if value != self._field_defaults[key]]
        return f"Job({', '.join([*map(repr, self[:3]), *unusual])})"


class History(NamedTuple):
    events: list
    """Each is `restart`, `wait`, `settle` or a method of the model, followed by its arguments."""
    seed: int = 0
    strict_budgets: bool = False
    sliced: bool = False
    """Whether every search pauses as often as it can, and time passes while it does."""
    devices: str = ""
    """If GPUs come through claims, whether they are `whole` or `shareable` devices."""


def generate(seed):
    author = _Author(Random(seed))
    events = _with_backfill(Random(-seed), author.events())
    if seed % 5 < 2:
        events = _with_queues(Random(f"queues {seed}"), author.teams, events)
    devices = Random(f"devices {seed}").choice(["", "", "whole", "shareable"]) * any(author.gpus)
    return History(list(events), seed, author.dice.random() < 0.3, seed % 3 == 0, devices)


def _with_backfill(dice, events):
    limited, evictable = dice.choice([0, 0, 0.5, 0.9]), dice.choice([0, 0, 0.4])
    for event in events:
        if event[0] == "submit":
            job = event[1]._replace(
                limit=dice.choice([200, 700, 2500]) if dice.random() < limited else 0,
                evictable=dice.random() < evictable,
                has_leader=event[1].pod_group and dice.random() < 0.5,
            )
            event = ("submit", job)
        yield event


def _with_queues(dice, teams, events):
    """Some teams have a Queue in place of an ElasticQuota, and some of those share a parent."""
    queued = teams[: dice.choice([2, 3, 3])]
    children = queued[: dice.choice([0, 0, 1, 2, 2])]
    if children:
        least, most = dice.choice([{}, {"cpu": 4}, {"cpu": 8}]), dice.choice([{}, {}, {"cpu": 8}])
        yield ("set_parent", children, least, most)
    for team in queued:
        yield ("set_queue", team, {}, {}, dice.choice([1, 1, 3]))
    for event in events:
        is_queue = event[0] == "set_quota" and event[1] in queued
        yield ("set_queue", *event[1:]) if is_queue else event


class _Author:
    def __init__(self, dice):
        self.dice = dice
        self.nodes, self.jobs, self.live, self.most = [], [], [], {}
        # Each history leaves some features out, so that they cannot hide the faults of the rest.
        self.gang_share = dice.choice([0, 0, 0.3, 0.4, 0.7])
        self.storage_share = dice.choice([0, 0, 0.4])
        self.budget_share = dice.choice([0, 0, 0.6])
        self.hanging_share = dice.choice([0, 0, 0.3])
        self.gpus = dice.choice([[0], [0, 0, 1, 2]])
        self.node_share = dice.choice([0.3, 1])
        self.priorities = dice.choice([[0, 0, 5], [0, 5, 10], [0, 5, 10], [0, 10, 5, 5]])
        self.teams = TEAMS[: dice.choice([2, 2, 3])]
        self.quota_teams = self.teams[: dice.choice([0, 1, 2, 2, 3, 3])]

    def events(self):
        dice = self.dice
        for _ in range(dice.choice([1, 1, 2, 2, 3])):
            yield self.add_node()
        yield from map(self.set_quota, self.quota_teams)
        for team in self.teams if self.budget_share else ():
            yield ("set_budget", team, dice.randint(0, 3))
        if self.storage_share:
            yield ("refuse", "provisioning", dice.randint(0, 2))
        for _ in range(3):
            yield self.submit()
            yield ("wait", 1)
        # Planning gangs takes most of the time, so a history without them can afford more events.
        for _ in range(dice.randint(7, 13) * (1 if self.gang_share else 2)):
            yield self.submit() if dice.random() < 0.45 else self.upset()
            # The shortest waits end while bindings and evictions are on their way.
            pause = dice.choice([0, 0.1, 0.1, 1, 20, 70, None, None, None])
            if pause is None:
                yield ("settle",)
            elif pause:
                yield ("wait", pause)
        yield ("settle",)

    def upset(self):
        dice = self.dice
        job, node = dice.choice(self.live or self.jobs), dice.choice(self.nodes)
        slot = dice.randrange(len(job.members))
        choices = [
            (4, lambda: self.end("finish", job)),
            (3, lambda: self.end("delete_job", job)),
            (2, lambda: ("end_pod", job.name, slot, "Succeeded")),
            (1, lambda: ("end_pod", job.name, slot, "Failed")),
            (1, lambda: ("delete_pod", job.name, slot)),
            (2 * self.node_share, self.add_node),
            (self.node_share, lambda: ("remove_node", node)),
            (self.node_share, lambda: ("toggle_cordon", node)),
            (2, lambda: ("restart",)),
            (2, lambda: ("refuse", "binding", dice.randint(1, 3))),
            (1, lambda: ("refuse", "eviction", dice.randint(1, 2))),
            (bool(self.hanging_share), lambda: ("force_deletions",)),
            (bool(self.quota_teams), lambda: self.set_quota(dice.choice(self.quota_teams))),
            (bool(self.budget_share), lambda: ("set_budget", job.team, dice.randint(0, 3))),
        ]
        weights, makers = zip(*choices, strict=True)
        return dice.choices(makers, weights)[0]()

    def end(self, how, job):
        self.live = [each for each in self.live if each is not job]
        return (how, job.name)

    def add_node(self):
        dice = self.dice
        self.nodes.append(name := f"n{len(self.nodes)}")
        volumes = dice.randint(0, 2) if self.storage_share else 0
        size = dice.choice([(4, 0), (4, 2), (6, 2), (8, 4)])
        return ("add_node", name, *size, dice.choice(ZONES), volumes)

    def set_quota(self, team):
        """A max only rises, so a team that is over it is always the scheduler's fault."""
        dice = self.dice
        least = {"cpu": dice.randint(0, 6), "gpus": dice.randint(0, 3)}
        named = dice.choice([["cpu"], ["gpus"], ["cpu", "gpus"]]) if any(self.gpus) else ["cpu"]
        least = {name: least[name] for name in named}
        most = max(least.get("cpu", 0), dice.choice([4, 4, 5, 6, 20, 20]), self.most.get(team, 0))
        self.most[team] = most
        return ("set_quota", team, least, {"cpu": most})

    def submit(self):
        dice = self.dice
        # Low priorities come first, so that there is something to preempt.
        priority = dice.choice(self.priorities[: 2 if len(self.jobs) < 3 else None])
        is_gang = dice.random() < self.gang_share
        size = dice.randint(2, 4) if is_gang else dice.choice([1, 1, 1, 2, 3])
        members = [self.member(priority)] * size
        if is_gang and dice.random() < 0.6:
            members = [self.member(priority) for _ in members]
        if is_gang and dice.random() < 0.1:
            members[0] = self.member(dice.choice(self.priorities))
        minimum = dice.choice([size, size, size - 1]) if is_gang else 0
        # Restarting pods that could have run on would make loops that no scheduler can foresee.
        whole = "with the rest" if minimum == size else "when gone"
        job = Job(
            f"j{len(self.jobs)}",
            dice.choice(self.teams),
            tuple(members),
            minimum=minimum,
            pod_group=is_gang and dice.random() < 0.3,
            one_zone=is_gang and dice.random() < 0.15,
            may_preempt=dice.random() < 0.9,
            budgeted=dice.random() < self.budget_share,
            storage=dice.choice(["disks", "local"]) if dice.random() < self.storage_share else "",
            grace=dice.choice([0, 3, 30]),
            hangs=dice.random() < self.hanging_share,
            remade=dice.choice(["at once", "at once", "when gone", whole, "never"]),
        )
        self.jobs.append(job)
        self.live.append(job)
        return ("submit", job)

    def member(self, priority):
        dice = self.dice
        return Member(dice.choice([1, 1, 2, 2, 3, 3, 4, 4]), dice.choice(self.gpus), priority)
