"""Reads what the leader has stored of the queues' use. A command can do without it."""

from collections.abc import Callable
from typing import TypeVar

from berth.cli.installed import find_installs
from berth.framework.settings import Settings
from berth.kube.client import ApiClient
from berth.kube.errors import DeniedError
from berth.model.meta import InputError
from berth.planning.explain.installs import read_install
from berth.runtime.usage.home import UsageHome

T = TypeVar("T")


async def read_stored(
    client: ApiClient, settings: Settings, key: str, decode: Callable[[str], T]
) -> tuple[T | None, str]:
    """The decoded key and where it was found, or None and a clause that says why."""
    why = ""
    for home in await _homes(client, settings):
        try:
            if (text := await home.read(client, key)) is not None:
                return decode(text), str(home)
            why = why or f"there is no {key} in {home}"
        except DeniedError:
            why = why or f"you may not get {home}"
        except ValueError as error:
            return None, f"{key} in {home} cannot be used: {error}"
    return None, why


async def _homes(client: ApiClient, settings: Settings) -> list[UsageHome]:
    """A file given with --config seldom names the Lease, which the chart names after itself."""
    homes = []
    ours = [profile.scheduler_name for profile in settings.profiles]
    is_named = settings.leader_election.lease_namespace
    for each in () if is_named else await find_installs(client) or ():
        try:
            names = read_install(each).scheduler_names
        except InputError:
            continue
        if any(name in ours for name in names):
            homes.append(UsageHome(each.metadata.namespace, each.metadata.name))
    return [*homes, UsageHome.beside(settings.leader_election, client)]
