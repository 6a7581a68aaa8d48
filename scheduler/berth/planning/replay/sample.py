"""Which of a trace's waiting jobs get a forecast, since each one costs two runs of the engine."""

from random import Random

_LEAST_SHARE_WAITING = 0.25
"""Assumed of the jobs to come. A cluster that starts empty has had none wait."""


class Sample:
    """It draws moments of submission by lot, spread over the trace without seeing ahead."""

    def __init__(self, size: int, jobs: int, seed: int) -> None:
        self._wanted = size
        self._jobs = jobs
        self._submitted = self._waited = 0
        self._random = Random(seed)

    def takes(self, submitted: int, waiting: int) -> bool:
        """Whether to forecast for the `waiting` of the jobs that have just been `submitted`."""
        self._submitted += submitted
        self._waited += waiting
        if not waiting:
            return False
        share = max(self._waited / self._submitted, _LEAST_SHARE_WAITING)
        expected = (self._jobs - self._submitted) * share + 1
        if is_taken := self._random.random() * expected < self._wanted:
            self._wanted -= waiting
        return is_taken
