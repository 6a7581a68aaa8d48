"""Reads the cluster for the offline commands: from an API server, files, or both."""

import sys
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from berth.model.documents import Document, parse_documents, read_documents
from berth.model.kinds import NODES, PODS
from berth.model.meta import InputError, Kind
from berth.planning.manifests.apply import apply_manifests
from berth.planning.snapshot import Snapshot, Undecodable

if TYPE_CHECKING:
    from berth.kube.client import ApiClient
    from berth.kube.decoding import Page

MAX_FILE_BYTES = 1 << 30
_SUFFIXES = (".yaml", ".yml", ".json")


def read_cluster(
    kinds: Iterable[Kind[Any]], kubeconfig: Path | None, context: str | None
) -> Snapshot:
    from berth.kube.client import with_client

    return with_client(kubeconfig, context, lambda client: take_snapshot(client, kinds))


async def take_snapshot(client: "ApiClient", kinds: Iterable[Kind[Any]]) -> Snapshot:
    """List with the user's own rights. Only nodes and pods are indispensable."""
    from berth.kube.errors import DeniedError

    snapshot = Snapshot(time.time(), default_namespace=client.source.current().default_namespace)
    wanted: list[Kind[Any]] = [NODES, PODS, *kinds]
    for kind in dict.fromkeys(wanted):
        try:
            if served := await client.served(kind) if kind.optional else kind:
                await _list_into(snapshot, kind, client.pages(served))
        except DeniedError:
            if kind in (NODES, PODS):
                raise
            snapshot.unreadable_kinds.append(kind)
    return snapshot


async def _list_into(snapshot: Snapshot, kind: Kind[Any], pages: AsyncIterator["Page"]) -> None:
    from berth.kube.decoding import DECODE_ERRORS

    decode = msgspec.json.Decoder(kind.wire_type).decode
    items = []
    async for page in pages:
        for raw in page.items or ():
            try:
                items.append(decode(raw))
            except DECODE_ERRORS as error:
                snapshot.undecodable.append(Undecodable(kind, bytes(raw), str(error)))
    snapshot.objects[kind] = items


def read_files(paths: Sequence[str], kinds: Iterable[Kind[Any]]) -> Snapshot:
    """The cluster that the files describe."""
    return apply_manifests(Snapshot(time.time()), read_manifests(paths), kinds)


def read_manifests(paths: Sequence[str]) -> list[Document]:
    """The documents in files, in folders at any depth, and on standard input for `-`."""
    documents = []
    for path in dict.fromkeys(paths):
        if path == "-":
            documents += parse_documents(sys.stdin.buffer, "standard input", MAX_FILE_BYTES)
        else:
            for file in files_at(Path(path)):
                documents += read_documents(file, MAX_FILE_BYTES)
    if paths and all(each.content is None for each in documents):
        # A failed `helm template` prints nothing, and that must not pass for "it all fits".
        names = ", ".join("standard input" if path == "-" else path for path in paths)
        raise InputError(f"There is no manifest in {names}. Check the command that wrote it.")
    return documents


def files_at(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in _SUFFIXES
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise InputError(f"The folder {path} holds no .yaml, .yml or .json file.")
    yield from found
