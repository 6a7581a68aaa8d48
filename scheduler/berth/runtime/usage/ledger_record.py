"""The stored form of the ledger of GPU time, and what keeps it small."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import Annotated

import msgspec
import numpy as np

from berth.cache.arrays import Floats
from berth.model.quotas import MODEL_SIGN
from berth.planning.usage.accounts import Account
from berth.planning.usage.ledger import HOUR, Ledger
from berth.runtime.usage.record import Versioned, decode_versioned

LEDGER_KEY = "gpu-time.json"
MOST_LEDGER_BYTES = 384 * 1024
"""With fair share's record at its own limit, an eighth of the ConfigMap is still free."""
OTHERS = Account("(others)", "", "")
_MOST_ACCOUNT_BYTES = MOST_LEDGER_BYTES * 2 // 3
_LONGEST_NUMBER = 20
_ENVELOPE_BYTES = 16 * 1024
"""For the periods and the buckets' starts."""
_FORMAT = 1

_Time = Annotated[float, msgspec.Meta(ge=0, le=1e11)]
_MOST_SECONDS = 1e18
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=_MOST_SECONDS)]


class _LedgerRecord(Versioned, rename="camel"):
    covered: list[tuple[_Time, _Time]]
    buckets: list[_Time]
    gpu_seconds: dict[str, dict[str, list[_Seconds]]]


def encode_ledger(ledger: Ledger) -> str:
    by_queue: dict[str, dict[str, list[float]]] = defaultdict(dict)
    rows = ledger.seconds.clip(max=_MOST_SECONDS).round().astype(np.int64)
    for account, row in zip(ledger.accounts, rows, strict=True):
        by_queue[account.queue][f"{account.resource}{MODEL_SIGN}{account.model}"] = row.tolist()
    starts = ledger.starts.astype(np.int64).tolist()
    return msgspec.json.encode(_LedgerRecord(_FORMAT, [*ledger.covered], starts, by_queue)).decode()


def decode_ledger(text: str) -> Ledger:
    """Raises ValueError."""
    record = decode_versioned(text, _LedgerRecord, _FORMAT)
    rows = {
        Account(queue, *key.partition(MODEL_SIGN)[::2]): row
        for queue, by_model in record.gpu_seconds.items()
        for key, row in by_model.items()
    }
    starts, times = record.buckets, [time for period in record.covered for time in period]
    if not (starts and times) or any(len(row) != len(starts) for row in rows.values()):
        raise ValueError("its figures do not match its buckets")
    for series in ([starts[0], *times], [*starts, times[-1]]):
        if any(earlier > later for earlier, later in pairwise(series)):
            raise ValueError("its times are out of order")
    seconds = np.array([*rows.values()], dtype=np.float64).reshape(-1, len(starts))
    return Ledger(record.covered, np.array(starts), [*rows], seconds)


def fitted(ledger: Ledger) -> Ledger:
    """Small enough to store. Every GPU-second is kept, but less may be known of when or whose."""
    ledger = _without_smallest_accounts(ledger)
    room = MOST_LEDGER_BYTES - _ENVELOPE_BYTES - sum(map(_name_bytes, ledger.accounts))
    firsts, columns = list(range(len(ledger.starts))), list(ledger.seconds.T)
    sizes = list(map(_column_bytes, columns))
    while sum(sizes) > room and len(firsts) > 1:
        # Join the two neighbours that are the narrowest for their age.
        edges = np.append(ledger.starts[firsts], ledger.until)
        at = int(np.argmin((edges[2:] - edges[:-2]) / (ledger.until - edges[2:] + HOUR)))
        columns[at] = columns[at] + columns.pop(at + 1)
        sizes[at : at + 2] = [_column_bytes(columns[at])]
        del firsts[at + 1]
    return ledger.merged(firsts) if len(firsts) < len(ledger.starts) else ledger


def _without_smallest_accounts(ledger: Ledger) -> Ledger:
    """Those that are kept leave room for a few buckets."""
    sizes = np.array([_name_bytes(each) + _LONGEST_NUMBER for each in ledger.accounts])
    if sizes.sum() <= _MOST_ACCOUNT_BYTES:
        return ledger
    ranked = np.argsort(-ledger.seconds.sum(axis=1), kind="stable")
    fitting = ranked[sizes[ranked].cumsum() <= _MOST_ACCOUNT_BYTES].tolist()
    kept = [row for row in fitting if ledger.accounts[row] != OTHERS]
    rest = np.delete(ledger.seconds, kept, axis=0).sum(axis=0)
    accounts = [*(ledger.accounts[row] for row in kept), OTHERS]
    return replace(ledger, accounts=accounts, seconds=np.vstack([ledger.seconds[kept], rest]))


def _name_bytes(account: Account) -> int:
    return len(msgspec.json.encode(account)) + 2


def _column_bytes(column: Floats) -> int:
    """Each figure's digits, and a comma."""
    return int((np.log10(column.round().clip(min=1)).astype(np.int64) + 2).sum())
