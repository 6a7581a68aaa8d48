"""The stored form of how long finished jobs ran."""

from typing import Annotated

import msgspec

from berth.planning.forecast.run_times import JobKind, RunTimes
from berth.runtime.usage.record import Versioned, decode_versioned

RUN_TIMES_KEY = "run-times.json"
MOST_RUN_TIMES_BYTES = 96 * 1024
_FORMAT = 1

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Seconds = Annotated[int, msgspec.Meta(ge=0, le=2**31)]


class _Runs(msgspec.Struct, array_like=True):
    queue: str
    limit: _Count
    devices: _Count
    pods: _Count
    seconds: list[_Seconds]


class _RunTimesRecord(Versioned):
    at: float
    runs: list[_Runs]


def encode_run_times(run_times: RunTimes, at: float) -> str:
    """The kinds that finished longest ago are left out if it would be too large."""
    runs, size = [], 0
    for kind, seconds in reversed(run_times.by_kind.items()):
        each = _Runs(*kind, list(seconds))
        if (size := size + len(msgspec.json.encode(each)) + 1) > MOST_RUN_TIMES_BYTES:
            break
        runs.append(each)
    return msgspec.json.encode(_RunTimesRecord(_FORMAT, at, runs[::-1])).decode()


def decode_run_times(text: str) -> tuple[RunTimes, float]:
    """With the time at which they were stored. Raises ValueError."""
    record = decode_versioned(text, _RunTimesRecord, _FORMAT)
    runs = ((JobKind(r.queue, r.limit, r.devices, r.pods), r.seconds) for r in record.runs)
    return RunTimes(runs), record.at
