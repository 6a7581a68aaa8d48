"""Fills the cluster again and again while things go wrong, and checks it each time it is full."""

import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from random import Random
from statistics import median

from urllib3.exceptions import HTTPError

from berth.sandbox.api import SandboxApiError
from tests.chaos import workload
from tests.chaos.faults import API_FAULTS, silence_leader
from tests.chaos.replicas import LEASE_SECONDS, RENEW_SECONDS, RETRY_SECONDS
from tests.support import allocations
from tests.support.validity import violations
from tests.support.waiting import wait_for

_PATIENCE_SECONDS = 120
_AIMS = {
    "SIGTERM to Lease taken": RETRY_SECONDS,
    "Lease released to Lease taken": RETRY_SECONDS,
    "crash to Lease taken": LEASE_SECONDS + 2 * RETRY_SECONDS,
}


class Run:
    """The seed fixes the pods and the faults. Their timing is the machine's."""

    def __init__(self, pair, witness, size, seed):
        self.pair = pair
        self.witness = witness
        self.seconds = defaultdict(list)
        self.faults = Counter()
        self.bound = set()
        self.created = 0
        self._api = pair.control_plane.api
        self._size = size
        self._seed = seed
        self._dice = Random(seed)
        self._placed = []
        self._began = time.monotonic()

    def play(self, upsets):
        """One burst for each upset, and every API fault during each burst."""
        for number, upset in enumerate(self._dice.sample(upsets, len(upsets))):
            self.pair.wait_until_ready()
            self.pair.issue_token()
            units = workload.burst(number, len(upsets) - 1, self._size, self._dice)
            struck = self._burst(units, upset)
            self._check()
            self.faults.update([upset.__name__, *(name for name, met in struck if met())])
            for proxy in self.pair.proxies:
                proxy.heal()
                proxy.requests.clear()
            elapsed = time.monotonic() - self._began
            print(f"{elapsed:4.0f} s  {len(self.bound):6} pods bound  {upset.__name__}", flush=True)
        self.pair.wait_until_ready()
        assert len(self.bound) == self.created
        for replica in self.pair.replicas:
            assert not [log for log in replica.logs if "Traceback" in log.read_text()]

    def wait_until_placed(self):
        """Wait for every pod so far, except those that may be waiting for quota."""

        def pending():
            return self._api.list("Pod", "default", fieldSelector="spec.nodeName=", limit="1")

        wait_for(lambda: not pending(), "pods to be bound", _PATIENCE_SECONDS)

    def summary(self):
        lines = [
            f"Seed {self._seed}, {self._size} nodes, {time.monotonic() - self._began:.0f} s. "
            f"Lease {LEASE_SECONDS} s, renew deadline {RENEW_SECONDS} s, retry {RETRY_SECONDS} s.",
            f"{len(self.bound)} of {self.created} pods bound, and {len(self.witness.allocated)} "
            f"claims allocated, through {self.faults.total()} faults:",
            *(f"{count:5} {name}" for name, count in self.faults.most_common()),
            f"{'Seconds from':32}count   least  median    most  within the aim",
        ]
        for span, times in sorted(self.seconds.items()):
            line = f"{span:32}{len(times):5}{min(times):8.1f}{median(times):8.1f}{max(times):8.1f}"
            if aim := _AIMS.get(span):
                line += f"  {sum(each <= aim for each in times)} within {aim} s"
            lines.append(line)
        return "\n".join(lines)

    def _burst(self, units, upset):
        """Send the pods in parts, each after a new API fault, and the last after the upset."""
        faults = self._dice.sample(API_FAULTS, len(API_FAULTS))
        parts = [units[i :: len(faults) + 1] for i in range(len(faults) + 1)]
        moment = self._dice.randrange(1, len(faults) - 1)
        if upset is silence_leader:
            moment = len(faults) - 1  # A later fault would break the watches, and so end it.
        struck = []
        with ThreadPoolExecutor(1) as background:
            for step, fault in enumerate(faults):
                struck.append((fault.__name__, fault(self.pair, self._dice)))
                if step == 0:
                    self._each(self._delete, self._placed)
                self._create(parts[step])
                if step == moment:
                    upsetting = background.submit(upset, self)
            upsetting.result()
        self._create(parts[-1])
        return struck

    def _check(self):
        def wrong():
            objects = allocations.stored(self._api)
            nodes, pods = ([o for o in objects if o["kind"] == kind] for kind in ("Node", "Pod"))
            self._placed = [pod for pod in pods if pod["spec"].get("nodeName")]
            placements = violations(nodes, pods, self._api.list("ElasticQuota"))
            return [*placements, *allocations.faults(objects), *allocations.leaks(objects)]

        try:
            self.wait_until_placed()
            wait_for(lambda: not wrong(), "a valid cluster", _PATIENCE_SECONDS / 2)
        except AssertionError as error:
            raise AssertionError(f"Seed {self._seed}: {wrong()[:20]}") from error
        assert not self.witness.faults
        self.bound |= {pod["metadata"]["uid"] for pod in self._placed}

    def _create(self, units):
        manifests = [each for unit in units for each in unit]
        self._each(self._api.create, manifests)
        self.created += sum(each["kind"] == "Pod" for each in manifests)

    def _delete(self, pod):
        self._api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])

    def _each(self, write, pods):
        """Write until it has worked, since the API server may be restarting."""

        def done(pod):
            try:
                write(pod)
            except SandboxApiError as error:
                return error.status == 409
            except HTTPError:
                return False
            return True

        def insist(pod):
            wait_for(lambda: done(pod), f"a write of {pod['metadata']['name']}", _PATIENCE_SECONDS)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(insist, pods))
