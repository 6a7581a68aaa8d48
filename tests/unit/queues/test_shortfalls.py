"""Which freed slots cost a waiting job an attempt."""

import pytest

from tests.support.engine import Harness
from tests.support.forecasts import running, waiting, waiting_gang
from tests.support.queues import queue
from tests.support.views import GPU, gpu_node


def attempts(harness):
    return sum(entry.attempts for entry in harness.scheduler.pending)


def held(harness):
    return sorted(hold.pod.node_name for hold in harness.cluster.holds.by_uid.values())


def on(name, limit, gpus=8, tag=""):
    return running(f"a-{name}{tag}", name, gpus, limit, since=900)


def started(*manifests):
    harness = Harness(queue("a"), queue("b"), *map(gpu_node, "nmo"), *manifests)
    harness.run()
    return harness


def test_a_slot_that_is_too_small_wakes_none_of_many_gangs():
    gangs = [each for n in range(20) for each in waiting_gang(f"b-{n}", 2, since=100 + n)]
    small = on("n", 200, 1, "-small")
    harness = started(small, on("n", 1000, 7), on("m", 1000), on("o", 5000), *gangs)
    before = attempts(harness)
    harness.delete(small).run(1)
    assert attempts(harness) == before


def test_held_room_is_named_once_and_then_wakes_no_pod():
    short = [on("n", 200, 1, f"-{n}") for n in range(3)]
    big = waiting_gang("b-big", 2, since=100)
    harness = started(*short, on("n", 1000, 5), on("m", 1000), on("o", 5000), *big)
    harness.apply(waiting("a-small", 1, since=1000)).run()
    harness.delete(short[0]).run(1)
    assert "room held for gang default/b-big" in harness.report("a-small").message
    before = attempts(harness)
    harness.delete(*short[1:]).run(1)
    assert attempts(harness) == before


@pytest.mark.parametrize("limit", [5000, None], ids=["by limits", "by what is left"])
@pytest.mark.parametrize(
    ("large", "nodes"),
    [([waiting("b-big", since=100)], 1), (waiting_gang("b-big", 2, since=100), 2)],
    ids=["pod", "gang"],
)
def test_a_reservation_moves_to_a_node_that_has_become_sooner(large, nodes, limit):
    last = on("o", limit and 9000, 7, "-last")
    others = [on("n", limit, 4), on("m", limit, 4), on("o", limit and 200, 1)]
    harness = started(last, *others, *large)
    assert len(set(held(harness)) - {"o"}) == nodes
    harness.delete(last).run(1)
    assert "o" in held(harness)


@pytest.mark.parametrize(("deserved", "starts"), [({}, "b-big"), ({GPU: 8}, "c-new")])
def test_a_job_that_no_limit_frees_room_for_has_first_pick_unless_another_is_owed(deserved, starts):
    rules = queue("c", deserved=deserved), queue("a", reclaimable=False)
    pods = [on("n", None), on("m", None), running("b-o", "o", since=900)]
    rules += (queue("b", reclaimable=False),)
    harness = started(*rules, *pods, waiting("b-big", since=100))
    harness.apply(waiting("c-new", since=1000)).run()
    other = next(each for each in pods[:2] if each["spec"]["nodeName"] not in held(harness))
    assert list(harness.delete(other).binds(1)) == [starts]
