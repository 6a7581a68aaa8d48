"""The queue and the namespace in which each team of a trace submits its jobs."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from berth.model.kinds import ELASTIC_QUOTAS, QUEUES
from berth.model.quotas import ALLOWED_NAMESPACES, PARENT_QUEUE
from berth.model.volcano import DEFAULT_QUEUE, ROOT_QUEUE
from berth.model.wording import some
from berth.planning.manifests.draft import Draft
from berth.planning.snapshot import Snapshot


class Team(NamedTuple):
    namespace: str
    queue: str
    """Empty if the namespace's ElasticQuota is the queue."""


def with_teams(snapshot: Snapshot, names: Iterable[str]) -> tuple[Snapshot, dict[str, Team]]:
    """A team that is neither a Queue nor the namespace of an ElasticQuota gets a new Queue."""
    draft, teams, added, nested = Draft(snapshot), {}, list[str](), list[str]()
    with_quota = {quota.metadata.namespace for quota in snapshot.of(ELASTIC_QUOTAS)}
    known = {queue.metadata.name for queue in snapshot.of(QUEUES)} | with_quota | {DEFAULT_QUEUE}
    parents = {str(queue.spec.get("parent")) for queue in snapshot.of(QUEUES)}
    parents |= {q.metadata.annotations.get(PARENT_QUEUE, "") for q in snapshot.of(ELASTIC_QUOTAS)}
    for number, written in enumerate(names := dict.fromkeys(names)):
        # An object's name cannot have capitals, and a team's can.
        name = written.lower() if written.lower() in known - names.keys() else written
        if name == ROOT_QUEUE or (name in parents and draft.get(QUEUES, name)):
            parent, name = name, draft.unused_name(QUEUES, f"{name}-trace-")
            draft.put(QUEUES, QUEUES.wire_type(draft.new_metadata(name), {"parent": parent}))
            (added if parent == ROOT_QUEUE else nested).append(written)
        elif name not in known:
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
    if nested:
        draft.notes.append(
            "Only leaves take jobs, so these teams get one of weight 1 below their Queue: "
            f"{some(nested)}."
        )
    return draft.snapshot(), teams
