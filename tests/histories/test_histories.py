"""Random histories of a small cluster, each of which must pass every check.

BERTH_HISTORIES says how many to play, and BERTH_HISTORIES_FIRST_SEED where to begin.
"""

import os

import pytest

from tests.histories.failures import describe, failure_of
from tests.histories.generator import generate

_FIRST = int(os.environ.get("BERTH_HISTORIES_FIRST_SEED", "0"))
_SEEDS = range(_FIRST, _FIRST + int(os.environ.get("BERTH_HISTORIES", "120")))
# pytest-xdist starts on the files with most tests, and this one must not be left for last.
_SIZE = max(len(_SEEDS) // 400, 1)
_BATCHES = [_SEEDS[start : start + _SIZE] for start in range(0, len(_SEEDS), _SIZE)]


@pytest.mark.parametrize("seeds", _BATCHES, ids=lambda seeds: f"{seeds[0]}-{seeds[-1]}")
def test_histories_pass_every_check(seeds):
    failures = {seed: failure[0] for seed in seeds if (failure := failure_of(generate(seed)))}
    if failures:
        seed, error = next(iter(failures.items()))
        summary = "\n".join(f"Seed {seed}: {error}" for seed, error in failures.items())
        hint = (
            f"Play it alone: PYTHONHASHSEED=1 BERTH_HISTORIES=1 BERTH_HISTORIES_FIRST_SEED={seed}"
        )
        pytest.fail(f"{summary}\n{hint}\n\n{describe(generate(seed), error.kind)}", pytrace=False)
