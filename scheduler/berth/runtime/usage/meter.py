"""Notes when each bound pod takes and frees GPUs. A standby does too, to fill in after a crash."""

import asyncio
import math
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from berth.engine.scheduler import Scheduler
from berth.framework.verdicts import Change
from berth.model.kinds import PODS
from berth.model.pod import Pod
from berth.planning.gpu_devices import GpuDevices
from berth.planning.usage.accounts import Account, Span, charges

_PODS_PER_SLICE = 250


@dataclass(slots=True)
class _Tenure:
    uid: str
    gpus: dict[Account, float]
    start: float
    end: float = math.inf


class GpuMeter:
    """Make it before the first pod is listed, and `start` it once every kind is."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.complete_since = math.inf
        """It knows of every pod that has ended since then."""
        self.has_seen_gpus = False
        self._scheduler = scheduler
        self._devices = GpuDevices(scheduler.cluster)
        self._running: dict[str, _Tenure] = {}
        """Those that ask for any device: their node's labels may yet show it to be a GPU."""
        self._ended: deque[_Tenure] = deque()
        scheduler.on_change(self._notice)

    async def start(self) -> None:
        """Pods may have been listed before their nodes and queues."""
        self.complete_since = self._scheduler.clock()
        async for tenure in _in_slices([*self._running.values()]):
            self._charge_again(tenure)

    async def spans(self, start: float, end: float) -> list[Span]:
        """What was held between the two times. Pods that share an account and times are summed."""
        held: dict[tuple[Account, float, float], float] = defaultdict(float)
        async for tenure in _in_slices([*self._running.values(), *self._ended]):
            self._charge_again(tenure)
            if (began := max(tenure.start, start)) < (ended := min(tenure.end, end)):
                for account, gpus in tenure.gpus.items():
                    held[account, began, ended] += gpus
        return [Span(account, n, began, ended) for (account, began, ended), n in held.items()]

    def forget_before(self, time: float) -> None:
        self.complete_since = max(self.complete_since, time)
        while self._ended and self._ended[0].end < time:
            self._ended.popleft()

    def _notice(self, change: Change) -> None:
        if change.kind is not PODS:
            self._devices.notice(change)
            return
        uid, scheduler = (change.new or change.old).uid, self._scheduler
        # The end of a hold comes as a pod's removal too, so the cache has the last word.
        if (pod := scheduler.cluster.pods.get(uid)) is None:
            if (tenure := self._running.pop(uid, None)) and tenure.gpus:
                tenure.end = scheduler.clock()
                self._ended.append(tenure)
        elif tenure := self._running.get(uid):
            tenure.start = min(tenure.start, pod.started or math.inf)
        elif uid not in scheduler.placements.assumed and _asks_for_devices(pod):
            if self.complete_since == math.inf:  # The first list. `start` charges its pods.
                self._running[uid] = _Tenure(uid, {}, pod.started or pod.created)
            else:
                self._running[uid] = _Tenure(uid, {}, pod.started or scheduler.clock())
                self._charge_again(self._running[uid])

    def _charge_again(self, tenure: _Tenure) -> None:
        """A pod follows its queue and its node's labels, and keeps its model if the node goes."""
        cluster = self._scheduler.cluster
        pod = cluster.pods.get(tenure.uid)
        if pod is not None and (cluster.node(pod.node_name) or not tenure.gpus):
            # Its claims can be seen to go before it is seen to end.
            gpus = charges(self._scheduler, self._devices, pod)
            tenure.gpus = gpus or (tenure.gpus if pod.resource_claims else {})
            self.has_seen_gpus |= bool(tenure.gpus)


def _asks_for_devices(pod: Pod) -> bool:
    return bool(pod.resource_claims) or any("/" in resource for resource in pod.requests)


async def _in_slices(tenures: Sequence[_Tenure]) -> AsyncIterator[_Tenure]:
    for count, tenure in enumerate(tenures, 1):
        yield tenure
        if not count % _PODS_PER_SLICE:
            await asyncio.sleep(0)
