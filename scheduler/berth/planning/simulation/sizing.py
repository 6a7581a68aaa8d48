"""The search for how many copies of a node the pods need."""

from collections.abc import Callable
from itertools import chain

from berth.planning.simulation.outcome import Simulation
from berth.planning.simulation.what_ifs import MAX_COPIES


def fewest_copies(run: Callable[[int], Simulation]) -> tuple[int, Simulation]:
    """The number at which more copies stop helping: with one fewer, more pods go without.

    It doubles and then bisects. A gang may gain nothing until the last node that it needs, so
    the doubling ends only when every pod could have a new node to itself.
    """
    best, outcome = 0, run(0)
    most = min(len(outcome.placed) + outcome.unplaced, MAX_COPIES)
    too_few = previous = 0
    for copies in chain((1 << power for power in range(most.bit_length())), (most,)):
        if not outcome.unplaced:
            break
        if copies > previous and (tried := run(copies)).unplaced < outcome.unplaced:
            too_few, best, outcome = previous, copies, tried
        previous = copies
    while best - too_few > 1:
        middle = (too_few + best) // 2
        if (tried := run(middle)).unplaced <= outcome.unplaced:
            best, outcome = middle, tried
        else:
            too_few = middle
    return best, outcome
