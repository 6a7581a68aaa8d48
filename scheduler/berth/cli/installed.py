"""Reads a cluster together with the configuration of the Berth that is installed in it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from berth.cli.inputs import take_snapshot
from berth.kube.client import ApiClient, with_client
from berth.kube.decoding import decode_object
from berth.kube.errors import DeniedError
from berth.model.meta import Kind
from berth.planning.explain.choice import Choice, Flags, choose, likeliest_profile, without_install
from berth.planning.explain.installs import CONFIG_MAPS, INSTALL_LABELS, ConfigMap
from berth.planning.snapshot import Snapshot, kinds_read

_USUAL_NAMESPACES = ("berth-system", "berth", "kube-system")


class Installed(NamedTuple):
    choices: dict[str, Choice]
    """By preset: the one in use, and then those to compare it with."""
    snapshot: Snapshot

    @property
    def choice(self) -> Choice:
        return next(iter(self.choices.values()))


def read_installed(
    flags: Flags,
    kubeconfig: Path | None,
    context: str | None,
    *,
    kinds: Iterable[Kind[Any]] = (),
    named: Iterable[str] = (),
    compare: Sequence[str] = (),
) -> Installed:
    """The snapshot holds what the configuration reads, and `kinds`.

    `named` are the scheduler names that the user has in mind, in case there are several installs.
    """
    for preset in (flags.preset, *compare):
        without_install(replace(flags, preset=preset), "")  # Before the cluster is called.

    async def read(client: ApiClient) -> Installed:
        installs = await find_installs(client)
        name = likeliest_profile(flags, installs, named)
        chosen = [
            choose(replace(flags, preset=p), installs, name) for p in (flags.preset, *compare)
        ]
        needed = kinds_read(*(each.settings for each in chosen))
        snapshot = await take_snapshot(client, (*needed, *kinds))
        return Installed({each.preset: each for each in chosen}, snapshot)

    return with_client(kubeconfig, context, read)


async def find_installs(client: ApiClient) -> list[ConfigMap] | None:
    """Berth's ConfigMaps, or None if none was found but the user may not list them all."""
    everywhere = await _installs_in(client, "")
    if everywhere is not None:
        return everywhere
    found = [await _installs_in(client, namespace) for namespace in _USUAL_NAMESPACES]
    return [each for visible in found for each in visible or ()] or None


async def _installs_in(client: ApiClient, namespace: str) -> list[ConfigMap] | None:
    try:
        pages = [page async for page in client.pages(CONFIG_MAPS, namespace, INSTALL_LABELS)]
    except DeniedError:
        return None
    return [decode_object(CONFIG_MAPS, raw) for page in pages for raw in page.items or ()]
