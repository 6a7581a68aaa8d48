"""Sets nominatedNodeName on pods that wait long in permit or preBind, as kube-scheduler 1.35 does.

Autoscalers then keep the node, and a restarted scheduler returns to it.
"""

import asyncio
from collections.abc import Callable, Collection

from berth.engine.placements import Placement
from berth.engine.scheduler import Scheduler
from berth.kube.status import StatusWriter

_PERIOD_SECONDS = 0.5


class WaitNominator:
    """Nominates the pods that it finds waiting twice in a row, so quick ones cost nothing.

    `preparing` gives the UIDs of the pods in preBind, or waiting for their gang's.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        status: StatusWriter,
        term: Callable[[], int],
        preparing: Callable[[], Collection[str]],
    ) -> None:
        self._scheduler = scheduler
        self._status = status
        self._term = term
        self._preparing = preparing
        self._waiting: set[Placement] = set()
        self._nominated: dict[str, Placement] = {}

    async def run(self) -> None:
        last_term = 0
        while True:
            await asyncio.sleep(_PERIOD_SECONDS)
            if (term := self._term()) != last_term:
                # Our writes may have been dropped, or overwritten by another leader.
                self._nominated.clear()
                last_term = term
            if term:
                self._withdraw_from_turned_back()
                self._nominate_waiting()

    def _withdraw_from_turned_back(self) -> None:
        assumed, holds = self._scheduler.placements.assumed, self._scheduler.cluster.holds
        for uid, placement in list(self._nominated.items()):
            if assumed.get(uid) is not placement:
                del self._nominated[uid]
                if self._status.is_pending(uid):
                    # It may have preempted since, and that nomination stays.
                    self._status.nominate(placement.entry.pod, holds.node_of(uid))

    def _nominate_waiting(self) -> None:
        assumed, preparing = self._scheduler.placements.assumed, self._preparing()
        waiting = {each for uid, each in assumed.items() if each.waits or uid in preparing}
        for placement in waiting & self._waiting:
            if (pod := placement.entry.pod).uid not in self._nominated:
                self._nominated[pod.uid] = placement
                self._status.nominate(pod, placement.node_name)
        self._waiting = waiting
