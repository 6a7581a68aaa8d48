"""Reads a cluster together with the configuration of the Berth that is installed in it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from berth.cli.inputs import take_snapshot
from berth.kube.client import ApiClient, with_client
from berth.kube.decoding import decode_object
from berth.kube.errors import DeniedError, NotFoundError
from berth.model.kinds import SERVICES
from berth.model.meta import ApiObject, Kind
from berth.planning.explain.choice import Choice, Flags, choose, likeliest_profile, without_install
from berth.planning.explain.installs import CONFIG_MAPS, INSTALL_LABELS, ConfigMap
from berth.planning.snapshot import Snapshot, kinds_read

_USUAL_NAMESPACES = ("berth-system", "berth", "kube-system")
_SERVICE_LABELS = "app.kubernetes.io/name=berth,app.kubernetes.io/component=scheduler"

T = TypeVar("T", bound=ApiObject)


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
    everywhere = await _listed(client, CONFIG_MAPS, "", INSTALL_LABELS)
    if everywhere is not None:
        return everywhere
    found = await _beside_services(client)
    for namespace in _USUAL_NAMESPACES:
        found += await _listed(client, CONFIG_MAPS, namespace, INSTALL_LABELS) or ()
    return [*{each.metadata.uid: each for each in found}.values()] or None


async def _beside_services(client: ApiClient) -> list[ConfigMap]:
    """A reader may list Services, and the chart gives its Service and its ConfigMap one name."""
    found = []
    for service in await _listed(client, SERVICES, "", _SERVICE_LABELS) or ():
        meta = service.metadata
        with suppress(DeniedError, NotFoundError):
            found.append(await client.get(CONFIG_MAPS, meta.namespace, meta.name))
    return found


async def _listed(client: ApiClient, kind: Kind[T], namespace: str, labels: str) -> list[T] | None:
    try:
        pages = [page async for page in client.pages(kind, namespace, labels)]
    except DeniedError:
        return None
    return [decode_object(kind, raw) for page in pages for raw in page.items or ()]
