"""One reading of each source that plugins poll, for the commands that only look."""

from pathlib import Path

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
    """Of the nodes that have any of the measured resources."""
    nodes, loads, now = plugin.context.all_nodes, plugin.loads, plugin.context.clock()
    found: dict[str, MeasuredLoad] = {}
    for resource in loads.resources:
        shares, states = loads.shares(nodes, resource, "as read"), loads.states(nodes, resource)
        over = plugin.is_over(resource, shares)
        for at, node in enumerate(nodes):
            if not any(each[at] for each in states.values()):
                continue
            load = found.setdefault(node.name, MeasuredLoad("missing"))
            if not states["missing"][at]:
                load.state = "fresh" if states["fresh"][at] else "stale"
                load.age_seconds = round(now - loads.nodes[node.name].at)
            if states["fresh"][at]:
                load.percent[resource] = round(100 * float(shares[at]), 1)
                load.over_threshold += [resource] * bool(over[at])
    return found
