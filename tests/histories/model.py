"""Plays the API server, the controllers, a provisioner and the kubelets. It knows no scheduler."""

import heapq
from collections import Counter, defaultdict
from itertools import count

from tests.histories.objects import (
    Budget,
    Claim,
    Node,
    Pod,
    PodGroup,
    Queue,
    Quota,
    StorageClass,
    Volume,
)
from tests.support.storage import DRIVER, NO_PROVISIONER, SELECTED_NODE

START = 1_800_000_000.0


class RefusedError(Exception):
    """The API server did not take a write."""


class Model:
    def __init__(self, dice):
        self.now = START
        self.changed_at = START
        self.log = []
        self.watcher = lambda manifest, exists: None
        self.on_surprise = lambda: None
        self.process = 0
        """Counts the scheduler's starts. A new one sees nothing of the old one's watches."""
        self.jobs = {}
        self._dice = dice
        self._objects = defaultdict(dict)
        self.nodes, self.pods = self._objects[Node], self._objects[Pod]
        self.claims, self.volumes = self._objects[Claim], self._objects[Volume]
        self.quotas, self.budgets = self._objects[Quota], self._objects[Budget]
        self.queues = self._objects[Queue]
        self._agenda, self._serial = [], count()
        self._refusals, self._made = Counter(), Counter()
        self._put(StorageClass("disks", DRIVER))
        self._put(StorageClass("local", NO_PROVISIONER))

    def manifests(self):
        return [each.manifest() for kind in self._objects.values() for each in kind.values()]

    def has_stranded_devices(self, binding):
        """Whether a waiting pod's claim has devices, as far as a scheduler can know."""
        return False

    def check_for_leaks(self):
        """Only devices can leak."""

    def pods_of(self, job_name):
        return [pod for pod in self.pods.values() if pod.job.name == job_name]

    def limits_on(self, team):
        """The ElasticQuotas and Queues that count the team's pods."""
        return [q for q in (*self.quotas.values(), *self.queues.values()) if team in q.teams]

    def has_guarantee(self, team):
        return team in self.quotas or any(each.min for each in self.limits_on(team))

    def note(self, text):
        self.log.append(f"{self.now - START:8.2f}  {text}")

    # Time

    def after(self, seconds, action, *args):
        heapq.heappush(self._agenda, (self.now + seconds, next(self._serial), action, args))

    def next_due(self):
        return self._agenda[0][0] if self._agenda else None

    def do_what_is_due(self):
        while self._agenda and self._agenda[0][0] <= self.now:
            *_, action, args = heapq.heappop(self._agenda)
            action(*args)

    # What a history does. An event whose subject is not there does nothing.

    def add_node(self, name, cpu, gpus=0, zone="east", volumes=0):
        self._put(Node(name, cpu, gpus, zone))
        for index in range(volumes):
            self._put(Volume(f"{name}-disk{index}", node=name))

    def remove_node(self, name):
        if node := self.nodes.get(name):
            self._drop(node)
            self.after(self._dice.choice([0, 40]), self._collect_orphans, name)

    def toggle_cordon(self, name):
        if node := self.nodes.get(name):
            self._put(node, cordoned=not node.cordoned)

    def set_quota(self, team, least, most):
        self._put(Quota(team, least, most))

    def set_parent(self, teams, least, most):
        self._put(Queue("parent", least, most, teams))

    def set_queue(self, team, least, most, weight=1):
        parent = "parent" if any(q.name == "parent" for q in self.limits_on(team)) else "root"
        self._put(Queue(team, least, most, (team,), weight, parent))

    def set_budget(self, team, min_available):
        self._put(Budget(team, min_available))
        self._count_budgets()

    def submit(self, job):
        self.jobs[job.name] = job
        for slot in range(len(job.members)):
            if job.storage:
                self._put(Claim(f"{job.name}-{slot}", job))
            self._make_pod(job, slot)
        if job.pod_group:
            self.after(self._dice.choice([0, 2]), self._put, PodGroup(job.name, job, self.now))

    def finish(self, job_name):
        for pod in self.pods_of(job_name):
            self.end_pod(job_name, pod.slot, "Succeeded")

    def end_pod(self, job_name, slot, phase):
        for pod in self.pods_of(job_name):
            if pod.slot == slot and pod.stays:
                self._put(pod, phase=phase)
                if phase == "Failed":
                    self.after(1, self._delete, pod)

    def delete_pod(self, job_name, slot):
        for pod in self.pods_of(job_name):
            if pod.slot == slot and pod.phase != "Succeeded":
                self._delete(pod)

    def delete_job(self, job_name):
        self.jobs.pop(job_name, None)
        for pod in self.pods_of(job_name):
            self._delete(pod)

    def force_deletions(self):
        for pod in [pod for pod in self.pods.values() if pod.deleted is not None]:
            self._remove(pod)

    def refuse(self, what, times):
        """Fail the next so many of `binding`, `eviction` or `provisioning`."""
        self._refusals[what] += times

    # What a scheduler writes

    def bind(self, name, node_name):
        pod = self.pods.get(name)
        if pod is None or pod.node or self._refuses("binding", name):
            raise RefusedError(f"{name} cannot be bound")
        self.note(f"  {name} is bound to {node_name}")
        self._put(pod, node=node_name, nominated="", reason="", message="")
        self.after(0.5, self._start, pod)

    def evict(self, name, message):
        if pod := self.pods.get(name):
            if self._refuses("eviction", name):
                raise RefusedError(f"{name} cannot be deleted")
            self._put(pod, disruption=message)
            self._delete(pod)

    def set_status(self, name, **fields):
        pod = self.pods.get(name)
        if pod and not pod.node and any(getattr(pod, key) != fields[key] for key in fields):
            changed_at, nominated = self.changed_at, pod.nominated
            self._put(pod, **fields)
            if pod.nominated == nominated:  # New words alone do not keep the cluster from rest.
                self.changed_at = changed_at
            where = f", nominated to {pod.nominated}" if pod.nominated else ""
            self.note(f"  {name} is {pod.reason}{where}: {pod.message}")

    def patch_storage(self, name, changes):
        item, meta = self.claims.get(name) or self.volumes.get(name), changes["metadata"]
        if item is None or meta["resourceVersion"] != str(item.version):
            raise RefusedError(f"{name} has changed")
        if isinstance(item, Claim):
            self._put(item, selected_node=meta["annotations"][SELECTED_NODE])
            self.after(self._dice.choice([1, 15]), self._provision, item)
        else:
            self._put(item, claim=self.claims.get(changes["spec"]["claimRef"]["name"]))
            self.after(1, self._complete_binding, item)
        return str(item.version)

    # The API server

    def _put(self, item, **changes):
        vars(item).update(changes)
        if isinstance(item, Claim | Volume):
            item.version += 1
        self._objects[type(item)][item.name] = item
        self._announce(item, exists=True)

    def _drop(self, item):
        del self._objects[type(item)][item.name]
        self._announce(item, exists=False)

    def _shown(self, item):
        return [item.manifest()]

    def _announce(self, item, exists):
        self.changed_at = self.now
        for each in self._shown(item):
            self.watcher(each, exists)
        if isinstance(item, Pod) and item.job.budgeted:
            self.after(1, self._count_budgets)

    def _refuses(self, what, name):
        if not self._refusals[what]:
            return False
        self._refusals[what] -= 1
        self.note(f"  the {what} of {name} fails")
        self.on_surprise()
        return True

    def _delete(self, pod):
        if pod.name not in self.pods or pod.deleted is not None:
            return
        if not pod.occupies:
            self._remove(pod)
            return
        self.note(f"  {pod.name} is terminating")
        self._put(pod, deleted=self.now)
        if not pod.job.hangs:
            self.after(pod.job.grace, self._remove, pod)
        self.after(0.05, self._reconcile, pod.job)

    def _remove(self, pod):
        if pod.name in self.pods:
            self.note(f"  {pod.name} is gone")
            self._drop(pod)
            self.after(0.05, self._reconcile, pod.job)

    # Controllers and kubelets

    def _make_pod(self, job, slot):
        place = f"{job.name}-{slot}"
        name = f"{place}.{self._made[place]}" if self._made[place] else place
        self._made[place] += 1
        queue = job.team if job.team in self.queues else ""
        self._put(Pod(name, job, slot, self.claims.get(place), self.now, queue=queue))

    def _reconcile(self, job):
        pods = self.pods_of(job.name)
        if job.name not in self.jobs:
            if not pods:
                self._clear_up_after(job)
            return
        filled = {pod.slot for pod in pods if pod.deleted is None or job.remade == "when gone"}
        empty = [slot for slot in range(len(job.members)) if slot not in filled]
        if job.remade == "with the rest" and empty and pods:
            for pod in pods:
                self._delete(pod)
        elif job.remade != "never":
            for slot in empty:
                self._make_pod(job, slot)

    def _clear_up_after(self, job):
        for claim in [claim for claim in self.claims.values() if claim.job is job]:
            self._drop(claim)
        for volume in [v for v in self.volumes.values() if v.claim and v.claim.job is job]:
            if volume.node:
                self._put(volume, claim=None)
            else:
                self._drop(volume)

    def _start(self, pod):
        if pod.name in self.pods and pod.stays:
            self._put(pod, phase="Running", started=self.now)
            if pod.job.limit:
                self.after(pod.job.limit, self._reach_limit, pod)

    def _reach_limit(self, pod):
        if pod.name in self.pods and pod.stays:
            self.note(f"  {pod.name} reaches its limit")
            self.on_surprise()
            self._put(pod, phase="Succeeded")

    def _collect_orphans(self, node_name):
        for pod in [pod for pod in self.pods.values() if pod.occupies and pod.node == node_name]:
            self._remove(pod)

    def _count_budgets(self):
        for team, budget in self.budgets.items():
            covered = [pod for pod in self.pods.values() if pod.team == team and pod.job.budgeted]
            healthy = sum(pod.stays and pod.phase == "Running" for pod in covered)
            if (allowed := max(healthy - budget.min_available, 0)) != budget.allowed:
                self._put(budget, allowed=allowed)

    def _provision(self, claim):
        if claim.name not in self.claims:
            return
        node = self.nodes.get(claim.selected_node)
        if node is None or self._refuses("provisioning", claim.name):
            self._put(claim, selected_node="")
        else:
            self._put(volume := Volume(f"pv-{claim.name}", zone=node.zone, claim=claim))
            self._complete_binding(volume)

    def _complete_binding(self, volume):
        if volume.claim and volume.claim.name in self.claims:
            self.note(f"  claim {volume.claim.name} is bound in {volume.node or volume.zone}")
            self._put(volume.claim, volume=volume)
            self._put(volume)
