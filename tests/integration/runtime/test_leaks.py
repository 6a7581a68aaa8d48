"""Whatever the runtime keeps for a pod, it lets go of when the pod is deleted."""

import asyncio
import gc
import random
import time
from types import FunctionType, ModuleType

import aiohttp

from berth.config.presets import load_settings
from berth.engine.scheduler import Scheduler
from berth.kube.client import ApiClient
from berth.kube.credentials import CredentialSource
from berth.kube.writer import MOST_IN_FLIGHT, Writer
from berth.runtime.dispatcher import Dispatcher
from berth.runtime.loop import SchedulingLoop, SoleReplica
from berth.runtime.metrics import Metrics
from tests.support.manifests import node, pod
from tests.support.waiting import wait_for

ROUNDS, PODS_A_ROUND = 6, 200
NOT_STATE = (type, ModuleType, FunctionType, asyncio.AbstractEventLoop, asyncio.Future, ApiClient)


def churn(api, round_number):
    names = [f"p{round_number}-{i}" for i in range(PODS_A_ROUND)]
    api.create_all(
        pod(name, cpu="1m" if i % 4 else "100", labels={name: name}) for i, name in enumerate(names)
    )
    wait_for(lambda: all(p["status"].get("conditions") for p in api.list("Pod")), "verdicts")
    api.request("DELETE", "/api/v1/namespaces/default/pods", {"gracePeriodSeconds": 0})


def references_from(root):
    """A measure of memory that, unlike the size of the process, does not depend on timing."""
    seen, pending, count = {id(root)}, [root], 0
    while pending:
        for child in gc.get_referents(pending.pop()):
            count += 1
            if id(child) not in seen and not isinstance(child, NOT_STATE):
                seen.add(id(child))
                pending.append(child)
    return count


async def test_memory_and_sockets_level_off(api, control_plane, monkeypatch):
    connections = []
    connect = aiohttp.TCPConnector._create_connection

    async def counted(*args):
        connections.append(await connect(*args))
        return connections[-1]

    monkeypatch.setattr(aiohttp.TCPConnector, "_create_connection", counted)
    api.create(node("n1", pods=PODS_A_ROUND))
    async with ApiClient(CredentialSource(control_plane.kubeconfig)) as client:
        scheduler, sole = (
            Scheduler(load_settings(), time.monotonic, random.Random(0)),
            SoleReplica(),
        )
        metrics = Metrics()
        dispatcher = Dispatcher(scheduler, Writer(client, sole.term), None, metrics)
        informers = dispatcher.informers.by_kind.values()
        tasks = [asyncio.create_task(part.run()) for part in (dispatcher, *informers)]
        await dispatcher.informers.until_synced()
        loop = SchedulingLoop(scheduler, dispatcher, sole, metrics)
        tasks.append(asyncio.create_task(loop.run()))

        sizes = []
        for round_number in range(ROUNDS):
            await asyncio.to_thread(churn, api, round_number)
            if round_number in (ROUNDS // 2, ROUNDS - 1):
                await dispatcher.informers.catch_up(time.monotonic())
                await dispatcher.flush()
                sizes.append(references_from(dispatcher))
        still_open = sum(connection.is_connected() for connection in connections)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    assert sizes[1] - sizes[0] < PODS_A_ROUND / 2, sizes
    assert still_open <= 2 * (MOST_IN_FLIGHT + len(informers))
