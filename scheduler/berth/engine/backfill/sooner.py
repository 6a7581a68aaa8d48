"""Whether a pod that leaves can bring a reserved job's start forward, without planning again."""

import math
from functools import partial

from berth.engine.backfill.free_times import FreeTimes
from berth.engine.backfill.line import WaitingJob
from berth.engine.backfill.terms import end_for, latest_end
from berth.framework.profile import Profile
from berth.model.pod import Pod


def frees_sooner(profile: Profile, job: WaitingJob, leaving: Pod) -> bool:
    """For a plain room. A needless yes costs a plan."""
    table, room, end_of = profile.cluster.table, job.room, partial(end_for, profile, job.seniority)
    if leaving.started is None or any(pod.node_name not in table.row_of for pod in room.pods):
        return True
    # Unless stuck, it was counted as gone by then, and no earlier time has more room than its end.
    if not leaving.stuck and latest_end(profile, leaving) < room.free_at < math.inf:
        return False
    if (row := table.row_of.get(leaving.node_name)) is None:
        return False
    held = [table.row_of[pod.node_name] for pod in room.pods]
    needs = profile.needs(room.pods[0]) | {"pods": 1}
    if FreeTimes.of(profile.cluster).on_row(row, needs, end_of) < room.free_at:
        return True

    def lacking(row: int) -> float:
        free = {r: int(table.allocatable(r)[row] - table.requested(r)[row]) for r in needs}
        return sum(max(n - free[r], 0) / n for r, n in needs.items())

    # Where no limit says, the nodes on which least has to end are the soonest.
    return room.free_at == math.inf and row not in held and lacking(row) < max(map(lacking, held))
