"""What each queue has used over time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from berth.model.quantity import Amounts

Averages = dict[str, dict[str, float]]
"""By queue and resource."""

_FORGOTTEN_BELOW = 1e-9


@dataclass(slots=True)
class PastUse:
    at: float
    current: Amounts = field(default_factory=dict)
    """What it has held since then."""
    average: dict[str, float] = field(default_factory=dict)
    """What it held until then, each moment weighed by how recent it was."""
    seconds: dict[str, float] = field(default_factory=dict)
    """The sum of amount times seconds, since this process began to count."""


class History:
    def __init__(self, half_life_seconds: float) -> None:
        self.by_queue: dict[str, PastUse] = {}
        self._rate = math.log(2) / half_life_seconds

    def record(self, name: str, held: Amounts, now: float) -> PastUse:
        """Bring a queue up to date, and note what it holds from now on."""
        past = self.by_queue.get(name) or self.by_queue.setdefault(name, PastUse(now))
        if (seconds := now - past.at) > 0:
            gained = -math.expm1(-self._rate * seconds)
            average = past.average = {r: n * (1 - gained) for r, n in past.average.items()}
            for resource, amount in past.current.items():
                average[resource] = average.get(resource, 0.0) + amount * gained
                past.seconds[resource] = past.seconds.get(resource, 0.0) + amount * seconds
            past.at = now
        past.current = dict(held)
        return past

    def averages(self) -> Averages:
        kept = {
            name: {r: amount for r, amount in past.average.items() if amount > _FORGOTTEN_BELOW}
            for name, past in self.by_queue.items()
        }
        return {name: amounts for name, amounts in kept.items() if amounts}

    def restore(self, averages: Mapping[str, Mapping[str, float]], at: float, now: float) -> None:
        """Replace the averages with those of an earlier time.

        What a queue holds now stands for what it held meanwhile, for one half-life at most.
        """
        gap = max(now - at, 0.0)
        kept, assumed = math.exp(-self._rate * gap), min(-math.expm1(-self._rate * gap), 0.5)
        for name in {*self.by_queue, *averages}:
            past = self.record(name, self.by_queue.get(name, PastUse(now)).current, now)
            old = averages.get(name, {})
            past.average = {
                r: old.get(r, 0.0) * kept + past.current.get(r, 0) * assumed
                for r in {*old, *past.current}
            }
