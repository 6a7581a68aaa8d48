"""A plugin that misbehaves as each pod's labels ask."""

import time

from berth import Plugin, Rejection, Wait
from berth.model.kinds import NAMESPACES, PODS
from berth.runtime import health

health.HUNG_SECONDS = 2


class Awkward(Plugin):
    watches = (NAMESPACES,)

    def pre_filter(self, pod):
        if "hang" in pod.labels:
            time.sleep(600)

    def filter(self, pod, nodes):
        if (signal := pod.labels.get("slow-until")) and not self.context.get(NAMESPACES, signal):
            time.sleep(0.3)
        yield Rejection("node(s) were closed", nodes.matching({"closed": "yes"}))

    def permit(self, pod, node_name):
        return Wait(600) if "unpermitted" in pod.labels else None

    async def pre_bind(self, pod, node_name, api):
        if "raise" in pod.labels:
            raise RuntimeError("first line\n\x1b[31mforged line")
        if signal := pod.labels.get("await-namespace"):
            await self._mark(pod, api, "waiting")
            await api.until(lambda: self.context.get(NAMESPACES, signal), 600)

    async def post_bind(self, pod, node_name, api):
        await self._mark(pod, api, "bound")

    async def _mark(self, pod, api, stage):
        changes = {"metadata": {"annotations": {stage: "yes"}}}
        await api.patch(PODS, pod.namespace, pod.name, changes)
