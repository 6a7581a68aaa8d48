import json

import numpy as np
import pytest

from berth.planning.usage.accounts import Account, Span
from berth.planning.usage.ledger import DAY, HOUR, MOST_PERIODS, Ledger
from berth.runtime.usage.ledger_record import (
    MOST_LEDGER_BYTES,
    OTHERS,
    decode_ledger,
    encode_ledger,
    fitted,
)
from berth.runtime.usage.record import NewerFormatError
from tests.support.views import GPU

T = 2900 * 7 * DAY
TEAM = Account("team", GPU, "H100")
ALWAYS = [Span(TEAM, 2, 0, 2 * T)]
STORED = {
    "format": 1,
    "covered": [[T + 1800.0, T + 5400.0]],
    "buckets": [T, T + HOUR],
    "gpuSeconds": {"team": {f"{GPU}@H100": [3600, 3600]}},
}


def counted(*periods, spans=ALWAYS):
    ledger = Ledger()
    for start, end in periods:
        ledger = decode_ledger(encode_ledger(ledger.extended(spans, T + start, T + end)))
    return ledger


CASES = {
    "all of it": ([(0, 60), (60, 7200)], 0, 14_400),
    "time that is offered twice": ([(0, 100), (50, 150)], 0, 300),
    "a successor whose clock is behind": ([(0, 100), (20, 60)], 0, 200),
    "a gap": ([(0, 100), (2 * DAY, 2 * DAY + 50)], 0, 300),
    "part of a bucket": ([(0, 7200)], 900, 12_600),
    "part of a bucket with a gap": ([(0, 100), (3000, 3100)], 2000, 200),
    "after its end": ([(0, 100)], 200, 0),
}


@pytest.mark.parametrize(("periods", "since", "seconds"), CASES.values(), ids=CASES)
def test_gpu_seconds_since(periods, since, seconds):
    assert counted(*periods).between(T + since, 2 * T) == {TEAM: pytest.approx(seconds)}


def test_each_hour_gets_its_own_part_of_a_span():
    spans = [Span(TEAM, 8, T + HOUR - 10, T + HOUR + 5), Span(TEAM, 1, 0, T + 1)]
    assert counted((0, 3 * HOUR), spans=spans).seconds.tolist() == [[81, 40, 0]]


def test_the_stored_form():
    assert json.loads(encode_ledger(counted((1800, 5400)))) == STORED
    assert decode_ledger(json.dumps(STORED | {"added": 1})).until == T + 5400


def test_buckets_widen_with_age_and_then_go():
    ledger = counted(*((day * DAY, (day + 10) * DAY) for day in range(0, 500, 10)))
    widths, ages = ledger.ends - ledger.starts, (ledger.until - ledger.ends) / DAY
    assert set(widths[ages < 8]) == {HOUR}
    assert set(widths[(ages >= 8) & (ages < 70)]) == {DAY}
    assert set(widths[ages > 77]) == {7 * DAY}
    assert 393 <= ages[0] < 400
    assert ledger.covered == [(ledger.starts[0], ledger.until)]
    assert (ledger.seconds[0] == 2 * widths).all()


def test_a_queue_that_has_long_used_nothing_is_dropped():
    old = counted((0, HOUR))
    assert old.extended([], old.until, T + 500 * DAY).accounts == []


def test_the_periods_are_bounded():
    ledger = counted(*((100 * i, 100 * i + 10) for i in range(MOST_PERIODS + 5)))
    assert (len(ledger.covered), ledger.covered[0]) == (MOST_PERIODS, (T, T + 510))


@pytest.mark.parametrize(
    ("queues", "name", "lumped"), [(1000, "team-", False), (900, "q" * 250, True)]
)
def test_many_queues_fit_and_lose_no_time(queues, name, lumped):
    models = ("NVIDIA-H100-80GB-HBM3", "NVIDIA-A100-SXM4-80GB")
    accounts = [Account(f"{name}{i}", GPU, model) for i in range(queues) for model in models]
    spans = [Span(each, 1 + i // 30, 0, 2 * T) for i, each in enumerate(accounts)]
    ledger, end = Ledger(), T
    for hours in (24 * 20, 30, 1, 1):
        start, end = end, end + hours * HOUR
        text = encode_ledger(fitted(ledger.extended(spans, start, end)))
        ledger = decode_ledger(text)
        assert len(text) <= MOST_LEDGER_BYTES
    assert ledger.seconds.sum() == sum(span.gpus for span in spans) * (end - T)
    assert (OTHERS in ledger.accounts, accounts[0] in ledger.accounts) == (lumped, not lumped)
    assert ledger.between(end - 7 * DAY, end)[accounts[-1]] == pytest.approx(
        spans[-1].gpus * 7 * DAY
    )
    assert np.diff(ledger.starts)[-1] <= 2 * HOUR < np.diff(ledger.starts)[0]


BROKEN = {
    "not JSON": "{",
    "nested": "[" * 100_000,
    "no buckets": STORED | {"buckets": [], "gpuSeconds": {}},
    "a short row": STORED | {"gpuSeconds": {"team": {GPU: [1]}}},
    "a negative figure": STORED | {"gpuSeconds": {"team": {GPU: [1, -1]}}},
    "buckets out of order": STORED | {"buckets": [T, T - HOUR]},
    "periods that overlap": STORED | {"covered": [[T, T + 5000], [T + 10, T + 5400]]},
    "an older format": STORED | {"format": 0},
}


@pytest.mark.parametrize("stored", BROKEN.values(), ids=BROKEN)
def test_a_broken_ledger_is_refused_and_not_taken_for_a_newer_one(stored):
    with pytest.raises(ValueError, match=r"\w") as raised:
        decode_ledger(stored if isinstance(stored, str) else json.dumps(stored))
    assert not isinstance(raised.value, NewerFormatError)
