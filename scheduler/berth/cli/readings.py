"""One reading of each source that plugins poll, for the commands that only look."""

from pathlib import Path

import numpy as np

from berth.engine.scheduler import Scheduler
from berth.kube.client import ApiClient, with_client
from berth.kube.reader import HttpReader
from berth.model.load import MeasuredLoad
from berth.planning.explain.answer import Skipped
from berth.planning.explain.choice import Choice
from berth.plugins.load.load_aware_scheduling import LoadAwareScheduling
from berth.runtime.polling import poll

_PATIENCE_SECONDS = 20


def reader_for(choice: Choice, client: ApiClient) -> HttpReader:
    """A configuration from the cluster must not have the user's files sent anywhere."""
    return HttpReader(client, reads_files=not choice.is_from_cluster)


async def take_readings(engine: Scheduler, choice: Choice, client: ApiClient) -> list[Skipped]:
    """Returns what could not be read."""
    plugins = dict.fromkeys(p for profile in engine.profiles.values() for p in profile.at["poll"])
    problems: dict[tuple[str, str], None] = {}
    async with reader_for(choice, client) as reader:
        for plugin in plugins:
            if problem := await poll(plugin, reader, _PATIENCE_SECONDS):
                problems[plugin.name, problem.rstrip(".")] = None
    return [Skipped(name=f"readings of {name}", why=why) for name, why in problems]


def reading_notes(
    engine: Scheduler, choice: Choice, kubeconfig: Path | None, context: str | None
) -> list[str]:
    """The same, for a command that has no client open."""
    if not any(profile.at["poll"] for profile in engine.profiles.values()):
        return []
    skipped = with_client(kubeconfig, context, lambda api: take_readings(engine, choice, api))
    return [f"Left out {each.name}: {each.why}." for each in skipped]


def loads_by_node(plugin: LoadAwareScheduling) -> dict[str, MeasuredLoad]:
    nodes, loads, now = plugin.context.all_nodes, plugin.loads, plugin.context.clock()
    shares = {r: loads.shares(nodes, r, as_read=True) for r in loads.resources}
    over = {resource: plugin.is_over(resource, each) for resource, each in shares.items()}
    found = {}
    for at, node in enumerate(nodes):
        if (reading := loads.nodes.get(node.name)) is None:
            found[node.name] = MeasuredLoad("missing")
            continue
        percent = {
            r: round(100 * float(s[at]), 1) for r, s in shares.items() if not np.isnan(s[at])
        }
        found[node.name] = MeasuredLoad(
            "fresh" if percent else "stale",
            round(now - reading.at),
            percent,
            [resource for resource in percent if over[resource][at]],
        )
    return found
