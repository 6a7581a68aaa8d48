"""The queue and the namespace in which each team of a trace submits its jobs."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from berth.model.kinds import ELASTIC_QUOTAS, QUEUES
from berth.model.quotas import ALLOWED_NAMESPACES
from berth.model.volcano import DEFAULT_QUEUE
from berth.model.wording import some
from berth.planning.manifests.draft import Draft
from berth.planning.snapshot import Snapshot


class Team(NamedTuple):
    namespace: str
    queue: str
    """Empty if the namespace's ElasticQuota is the queue."""


def with_teams(snapshot: Snapshot, names: Iterable[str]) -> tuple[Snapshot, dict[str, Team]]:
    """A team that is neither a Queue nor the namespace of an ElasticQuota gets a new Queue."""
    draft, teams, added = Draft(snapshot), {}, []
    with_quota = {quota.metadata.namespace for quota in snapshot.of(ELASTIC_QUOTAS)}
    known = {queue.metadata.name for queue in snapshot.of(QUEUES)} | with_quota | {DEFAULT_QUEUE}
    for number, written in enumerate(names := dict.fromkeys(names)):
        # An object's name cannot have capitals, and a team's can.
        name = written.lower() if written.lower() in known - names.keys() else written
        if name not in known:
            draft.put(QUEUES, QUEUES.wire_type(draft.new_metadata(name)))
            added.append(name)
        is_quota = name in with_quota and draft.get(QUEUES, name) is None
        teams[written] = Team(name, "") if is_quota else Team(f"trace-{number}", name)
    for queue in snapshot.of(QUEUES):  # A trace has no namespaces to admit.
        annotations = {
            k: v for k, v in queue.metadata.annotations.items() if k != ALLOWED_NAMESPACES
        }
        draft.put(QUEUES, replace(queue, metadata=replace(queue.metadata, annotations=annotations)))
    if added:
        draft.notes.append(f"These teams have no Queue, and get one of weight 1: {some(added)}.")
    return draft.snapshot(), teams
