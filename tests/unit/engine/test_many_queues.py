"""With more queues than one step ranks or tests, the turns are still in order."""

from random import Random

from berth.engine.instructions import Report
from berth.model import volcano
from tests.support.engine import Harness
from tests.support.manifests import manifest, node, pod

QUEUES = 300


def queue(number, priority):
    return manifest(volcano.API_VERSION, "Queue", f"q{number}", spec={"priority": priority})


def test_each_freed_slot_goes_to_the_first_queue_in_turn_and_wakes_few_others():
    priorities = Random(0).sample(range(QUEUES), QUEUES)
    running = [pod(f"running-{i}", cpu=1, nodeName="a") for i in range(3)]
    waiting = (
        pod(f"p{i}", cpu=1, annotations={volcano.QUEUE_NAME: f"q{i}"}) for i in range(QUEUES)
    )
    harness = Harness(node("a", cpu=3), *map(queue, range(QUEUES), priorities), *running, *waiting)
    assert harness.binds() == {}

    for each, priority in zip(running, (QUEUES - 1, QUEUES - 2), strict=False):
        harness.delete(each)
        before = len(harness.instructions)
        assert list(harness.binds(11)) == [f"p{priorities.index(priority)}"]
        assert sum(isinstance(each, Report) for each in harness.instructions[before:]) <= 1

    harness.apply(queue(last := priorities.index(0), QUEUES))
    harness.delete(running[2])
    assert list(harness.binds(2)) == [f"p{last}"]
