"""Jobs that could never start are told so, by `berth queue` and in their conditions."""

import pytest

from berth.model.outlook import read_outlook
from berth.planning.forecast.hopeless import GANG_TOO_LARGE, NO_NODE_FITS, OVER_LIMIT
from berth.planning.forecast.run_times import RunTimes
from berth.planning.forecast.starts import NO_HISTORY
from berth.runtime.forecaster import Forecaster
from tests.support.engine import Harness
from tests.support.forecasts import NOW, running, starts_of, waiting, waiting_gang
from tests.support.queues import queue
from tests.support.quotas import quota
from tests.support.views import GPU, gpu_node

CLUSTER = [
    *(gpu_node(name) for name in "nm"),
    queue("a"),
    queue("lab", capability={GPU: 12}),
    queue("b", parent="lab"),
    queue("small", capability={GPU: 4}),
    quota("ops", {GPU: 0}, {GPU: 6}),
]

CASES = {
    "over its queue's capability": ([waiting("small-w", 5)], OVER_LIMIT),
    "over its quota's max": ([waiting("w", 7, namespace="ops")], OVER_LIMIT),
    "a gang over a parent's capability": (waiting_gang("b-w", 2), OVER_LIMIT),
    "over the capability only beside a running job": ([waiting("b-w")], NO_HISTORY),
    "larger than any node": ([waiting("a-w", 9)], NO_NODE_FITS),
    "a gang larger than the cluster": (waiting_gang("a-w", 3), GANG_TOO_LARGE),
    "a gang as large as the cluster": (waiting_gang("a-w", 2), NO_HISTORY),
}


@pytest.mark.parametrize("limit", [None, 600], ids=["no known end", "a known end"])
@pytest.mark.parametrize(("job", "why"), CASES.values(), ids=CASES)
def test_the_real_reason_is_given(job, why, limit):
    manifests = [*CLUSTER, running("b-r", "n", limit=limit), *job]
    assert [likely for likely, _ in starts_of(*manifests).values()] == [why]
    harness = Harness(*manifests)
    harness.run()
    harness.now += NOW
    rewrites = Forecaster(harness.scheduler, RunTimes(), None, None).rewrites(lambda: None)
    assert {read_outlook(text).why_no_likely for _, text in rewrites} == {why}
