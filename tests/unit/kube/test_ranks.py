import asyncio
import time

from berth.kube.backlog import Backlog
from berth.kube.errors import NotLeadingError
from berth.kube.writer import MOST_IN_FLIGHT, Rank, Writer
from berth.model.kinds import PODS


class SlowClient:
    def __init__(self):
        self.sent = []
        self.in_flight = self.peak = 0

    async def write(self, verb, kind, namespace, name, body, *, subresource, guard):
        guard()
        self.sent.append(body)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        await asyncio.sleep(0)
        self.in_flight -= 1
        return b"{}"


def send_all(writer, ranks):
    writes = (writer.send(rank, 1, "create", PODS, "", "", rank) for rank in ranks)
    return asyncio.gather(*writes, return_exceptions=True)


async def test_a_binding_overtakes_a_crowd_of_lower_writes():
    client = SlowClient()
    await send_all(Writer(client, lambda: 1), [Rank.STATUS, Rank.EVENT] * 500 + [Rank.BINDING])
    assert client.sent.index(Rank.BINDING) == client.peak == MOST_IN_FLIGHT


async def test_a_crowd_of_bindings_starves_nobody():
    client = SlowClient()
    await send_all(Writer(client, lambda: 1), [Rank.BINDING] * 500 + [Rank.STATUS, Rank.EVENT])
    assert set(client.sent[: MOST_IN_FLIGHT + 16]) == set(Rank)


async def test_qps_spaces_out_what_exceeds_the_burst():
    client, began = SlowClient(), time.monotonic()
    await send_all(Writer(client, lambda: 1, qps=100, burst=5), [Rank.BINDING] * 15)
    assert len(client.sent) == 15
    assert time.monotonic() - began >= 0.099


async def test_queued_writes_are_dropped_when_the_term_ends():
    client = SlowClient()
    writer = Writer(client, term=lambda: 1 if len(client.sent) < 40 else 2)
    results = await send_all(writer, [Rank.BINDING] * 100)
    assert len(client.sent) == 40
    assert sum(isinstance(result, NotLeadingError) for result in results) == 60


async def test_a_backlog_merges_by_key_and_drops_the_oldest_past_its_limit():
    sent = []

    async def send(item):
        sent.append(item)

    backlog = Backlog(send, merge=lambda older, newer: older + newer, workers=2, limit=3)
    for key, item in [("a", "a"), ("b", "b"), ("c", "c"), ("b", "B"), ("d", "d")]:
        backlog.add(key, item)
    backlog.discard("c")
    serving = asyncio.create_task(backlog.run())
    await backlog.idle.wait()
    serving.cancel()
    assert sent == ["bB", "d"]
