"""What must hold in every history. Where the docs leave the engine a choice, so do these."""

import math
from collections import Counter, defaultdict
from operator import attrgetter

from tests.histories.oracle import RESOURCES, Seat, all_fit, fits, free_at, seat, surely_fit, total

OVERFULL = "overfull"
LOST = "outside every queue"
LEFT_WAITING = "left waiting"
MISSED_WAKE_UP = "missed wake-up"
IDLE_NOMINATION = "nomination without a purpose"
NEEDLESS_EVICTION = "eviction that gains nothing"
LOOP = "loop"
LEAK = "leaked devices"
DELAY = "backfill that delays a reserved job"

_MOST_EVICTIONS = 4
"""Of one pod and its replacements, with nothing new from outside. Each preemptor may move it on."""
_STUCK_AFTER_SECONDS = 30
_is_leader = attrgetter("is_leader")


class CheckError(AssertionError):
    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


class Checks:
    """`run` has the model, the bindings and evictions on their way, and the engine's holds."""

    def __init__(self, run):
        self._run, self._model = run, run.model
        self._evictions = Counter()
        self._owed = {}
        """By job, the pods that have had others evicted since the last disturbance."""

    def disturbed(self):
        """Something came from outside, so earlier evictions may be in vain through no fault."""
        self._evictions.clear()
        self._owed.clear()

    # At any moment

    def nothing_overfull(self):
        model = self._model
        placed = [pod for pod in model.pods.values() if pod.occupies]
        for node in model.nodes.values():
            here = [pod for pod in placed if pod.node == node.name]
            for resource in RESOURCES:
                if total(here, resource) > getattr(node, resource):
                    raise CheckError(OVERFULL, f"{node.name} is over its {resource}")
        for limits in (*model.quotas.values(), *model.queues.values()):
            for resource, most in limits.max.items():
                if total((pod for pod in placed if pod.team in limits.teams), resource) > most:
                    raise CheckError(OVERFULL, f"team {limits.name} is over its max of {resource}")

    def backfill_delays_nobody(self, pod, node_name, holds):
        """A pod on its way to a node that is reserved for another job of at least its priority."""
        model, job = self._model, pod.job
        if job.minimum or pod.nominated or job.evictable or node_name not in model.nodes:
            return
        binding = [h for h in holds if h.reserved_for not in ("", pod.name) and self._binds(h, pod)]
        if pod.priority > 0 and not pod.queue:
            binding = [hold for hold in binding if hold.team not in model.queues]
        for owner in {hold.reserved_for for hold in binding if hold.node == node_name}:
            held, here = defaultdict(list), []
            for hold in holds:
                if hold.reserved_for == owner and hold.node in model.nodes:
                    held[hold.node].append(place := Seat(hold.node, hold.cpu, hold.gpus, "*"))
                    here += [place] if hold in binding and hold.node == node_name else []
            if fits(model, pod, model.nodes[node_name], self._seats() + here):
                continue
            start = max(self._free_at(name, seats) for name, seats in held.items())
            # Volumes and other holds can make a job wait for more pods than its size does.
            is_plain = not any(each.storage for each in model.jobs.values()) and all(
                hold.reserved_for == owner for hold in holds if hold.node in held
            )
            if not job.limit or (is_plain and model.now + job.limit + job.grace > start):
                raise CheckError(DELAY, f"{pod.name} takes the room of {owner}")

    def no_pod_lost(self, queued):
        for pod in self._pending():
            if pod.name not in queued:
                raise CheckError(LOST, f"{pod.name} is in no queue, and is not being bound")

    # When the engine evicts

    def no_eviction_loop(self, victims):
        for victim in victims:
            self._evictions[place := f"{victim.job.name}-{victim.slot}"] += 1
            if self._evictions[place] > _MOST_EVICTIONS:
                raise CheckError(LOOP, f"{place} is evicted again and again")

    def eviction_gains(self, preemptor, victims, holds, reclaims=False):
        """Call it once the step's nominations are written. `holds` are from before the step."""
        model, job = self._model, preemptor.job
        group, needed = self._company(preemptor)
        places = {pod: pod.nominated for pod in group if pod.nominated}
        leaving = [pod for pod in model.pods.values() if self._is_leaving(pod)]
        names = ", ".join(victim.name for victim in victims)
        if len(places) < needed:
            raise CheckError(NEEDLESS_EVICTION, f"{job.name} evicts with too few pods nominated")
        if not all_fit(model, places, self._seats([*leaving, *victims])):
            raise CheckError(NEEDLESS_EVICTION, f"{job.name} does not fit even without {names}")
        others = self._spoken_for(group, holds)
        for victim in victims:
            if all_fit(model, places, self._seats(set(victims) - {victim}) + others):
                raise CheckError(NEEDLESS_EVICTION, f"{job.name} fits beside {victim.name}")
        if reclaims and not job.minimum:  # Only a nominee's room is closed to a reclaim.
            others = self._spoken_for(group, [hold for hold in holds if not hold.reserved_for])
        if self._has_room(group, needed, self._seats() + others):
            raise CheckError(NEEDLESS_EVICTION, f"{job.name} evicts {names} beside idle room")
        self._owed[preemptor] = victims

    def room_goes_to(self, pod):
        """A preemptor may lose its room to a higher priority, or to a team's guarantee."""
        for other in list(self._owed):
            entitled = self._model.has_guarantee(pod.team) and pod.team != other.team
            # A gang's room is only as safe as that of its lowest member.
            outranks = pod.priority > min(each.priority for each in other.job.members) or entitled
            if pod.job is not other.job and outranks:
                del self._owed[other]

    # Once all is quiet

    def settled(self):
        self.every_pod_told()
        self.nominations_have_purpose()
        self.nothing_waits_that_fits()
        self.preemptors_have_started()

    def worth_retrying(self):
        """Not those whose greedy search can get lucky after a change that only takes room."""
        return {
            pod.name
            for pod in self._pending()
            if len(set(pod.job.members)) == 1 or self._missing(pod.job) <= 0
            if not self._may_inherit_guarantee(pod)
        }

    def every_pod_told(self):
        for pod in self._model.pods.values():
            if pod.name in self._run.binding:
                raise CheckError(LOST, f"the binding of {pod.name} never ends")
            if not (pod.node or pod.reason):
                raise CheckError(LOST, f"{pod.name} is pending, and has no condition")

    def nominations_have_purpose(self):
        model, holds = self._model, self._run.holds()
        leaving = [pod for pod in model.pods.values() if self._is_leaving(pod)]
        for pod in (pod for pod in self._pending() if pod.nominated):
            group, needed = self._company(pod)
            places = {each: each.nominated for each in group if each.nominated}
            awaited = [each for each in leaving if each.node in places.values()]
            if not (
                awaited and len(places) >= needed and all_fit(model, places, self._seats(leaving))
            ):
                raise CheckError(IDLE_NOMINATION, f"{pod.name} waits in vain for {pod.nominated}")
        nominees = {(pod.name, pod.nominated) for pod in self._pending() if pod.nominated}
        held = {(hold.pod_name, hold.node) for hold in holds if not hold.reserved_for}
        if held != nominees:
            raise CheckError(IDLE_NOMINATION, f"holds and status differ on {held ^ nominees}")
        short = {pod.job.name for pod in self._pending() if self._missing(pod.job) > 0}
        for hold in holds:
            if hold.reserved_for not in {"", *short, *(pod.name for pod in self._pending())}:
                raise CheckError(
                    IDLE_NOMINATION, f"{hold.reserved_for} needs no hold on {hold.node}"
                )

    def nothing_waits_that_fits(self):
        holds, judged = self._run.holds(), set()
        for pod in self._pending():
            if pod in judged:
                continue
            group, needed = self._company(pod)
            judged.update(group)
            others = self._spoken_for(group, holds)
            who = f"{needed} of gang {pod.job.name}" if len(group) > 1 else pod.name
            if self._has_room(group, needed, self._seats() + others):
                raise CheckError(LEFT_WAITING, f"there is room for {who}")
            if len(group) == needed == 1 and not pod.nominated and self._can_preempt(pod, others):
                raise CheckError(LEFT_WAITING, f"{who} could preempt")

    def preemptors_have_started(self):
        for pod, victims in self._owed.items():
            waits = pod.name in self._model.pods and not (pod.node or pod.nominated)
            in_vain = waits and not any(map(self._is_stuck, self._model.pods.values()))
            in_vain = in_vain and not self._lost_its_volume(pod, victims[0].node)
            if in_vain and (not pod.job.minimum or self._missing(pod.job) > 0):
                names = ", ".join(victim.name for victim in victims)
                raise CheckError(NEEDLESS_EVICTION, f"{pod.name} evicted {names} and still waits")

    def _lost_its_volume(self, pod, node_name):
        """As in kube-scheduler, a nomination holds no volume, so two nominees can count on one."""
        node, volumes = self._model.nodes.get(node_name), self._model.volumes.values()
        unclaimed = node and any(each.reaches(node) and not each.claim for each in volumes)
        return pod.job.storage == "local" and not pod.job.minimum and not unclaimed

    # The cluster as the engine should see it

    def _node_of(self, pod):
        return pod.node if pod.occupies else self._run.binding.get(pod.name, "")

    def _is_terminating(self, pod):
        return bool(self._node_of(pod)) and (
            pod.deleted is not None or pod.name in self._run.evicting
        )

    def _is_stuck(self, pod):
        if pod.deleted is None or not pod.occupies:
            return False
        return self._model.now >= int(pod.deleted + pod.job.grace) + _STUCK_AFTER_SECONDS

    def _is_leaving(self, pod):
        return self._is_terminating(pod) and not self._is_stuck(pod)

    def _pending(self):
        return [p for p in self._model.pods.values() if not (p.node or p.name in self._run.binding)]

    def _placed(self, job):
        pods = self._model.pods_of(job.name)
        return [pod for pod in pods if self._node_of(pod) and not self._is_terminating(pod)]

    def _missing(self, job):
        succeeded = sum(pod.phase == "Succeeded" for pod in self._model.pods_of(job.name))
        missing = job.minimum - len(self._placed(job)) - succeeded
        return max(missing, 1) if self._lacks_leader(job) else missing

    def _lacks_leader(self, job):
        done = [pod for pod in self._model.pods_of(job.name) if pod.phase == "Succeeded"]
        return job.has_leader and not any(pod.is_leader for pod in (*done, *self._placed(job)))

    def _free_at(self, node_name, held):
        def end_of(pod):
            if self._is_stuck(pod):
                return math.inf
            if self._is_terminating(pod):
                return (pod.deleted or self._model.now) + pod.job.grace
            return (pod.started or self._model.now) + (pod.job.limit or math.inf) + pod.job.grace

        pods = [pod for pod in self._model.pods.values() if self._node_of(pod) == node_name]
        return free_at(self._model.nodes[node_name], pods, held, end_of)

    def _binds(self, hold, pod):
        """A priority counts only within a Queue."""
        return hold.priority >= pod.priority or bool(pod.queue and hold.team != pod.team)

    def _company(self, pod):
        """The pods that are scheduled with this one, and how many of them must find a node."""
        if (missing := self._missing(pod.job)) > 0:
            return [each for each in self._pending() if each.job is pod.job], missing
        return [pod], 1

    def _seats(self, without=()):
        pods = (pod for pod in self._model.pods.values() if pod not in without)
        return [seat(pod, node) for pod in pods if (node := self._node_of(pod))]

    def _spoken_for(self, group, holds):
        """The held room that may be closed to the group."""
        model, job = self._model, group[0].job
        seats, lowest = [], min(group, key=lambda pod: pod.priority)
        for hold in holds:
            if hold.reserved_for:
                own = hold.reserved_for == (job.name if self._missing(job) > 0 else lowest.name)
                if self._binds(hold, lowest) and not own:
                    seats.append(Seat(hold.node, hold.cpu, hold.gpus, hold.team))
            # A guarantee keeps its room against every priority.
            elif self._binds(hold, lowest) or model.has_guarantee(hold.team):
                nominee = model.pods.get(hold.pod_name)
                if nominee and nominee not in group:
                    seats.append(seat(nominee, hold.node))
        return seats

    def _domains(self, job):
        nodes = self._model.nodes
        by_zone = defaultdict(list)
        for node in nodes.values():
            by_zone[node.zone if job.one_zone else ""].append(node)
        homes = [nodes.get(self._node_of(pod)) for pod in self._placed(job) if job.one_zone]
        return [
            members
            for zone, members in by_zone.items()
            if all(home.zone == zone for home in homes if home)
        ]

    def _has_room(self, group, needed, seats):
        job, leader = group[0].job, None
        if self._lacks_leader(job) and not (leader := next(filter(_is_leader, group), None)):
            return False
        domains = self._domains(job)
        return any(surely_fit(self._model, group, needed, n, seats, leader) for n in domains)

    def _may_inherit_guarantee(self, pod):
        """Such a pod can be allowed two guaranteed teammates as victims, and refused one."""
        for limits in self._model.limits_on(pod.team):
            team = [p for p in self._model.pods.values() if p.stays and p.team in limits.teams]
            within_min = any(total(team, r) <= least for r, least in limits.min.items())
            if within_min and sum(each.priority < pod.priority for each in team) > 1:
                return True
        return False

    def _can_preempt(self, pod, spoken_for):
        """Only by victims that nothing protects. The engine's own retry has to judge the rest."""
        model = self._model
        limited = {team for each in model.limits_on(pod.team) if each.max for team in each.teams}
        if any(each.team in limited for each in spoken_for):
            return False  # What its evictions freed of the quota would go to the waiting job.
        unprotected = [
            each
            for each in model.pods.values()
            if each.stays and each.priority < pod.priority and each.job is not pod.job
            if not (model.has_guarantee(each.team) or each.job.budgeted)
            if each.team == pod.team or not pod.queue
        ]
        nodes = (node for nodes in self._domains(pod.job) for node in nodes)
        return pod.job.may_preempt and any(
            fits(model, pod, node, self._seats(victims) + spoken_for)
            for node in nodes
            for victims in [[each for each in unprotected if each.node == node.name]]
        )
