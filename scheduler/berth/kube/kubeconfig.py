"""Finds the cluster and user that kubectl would use."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from berth.model.documents import read_documents
from berth.model.meta import InputError

MAX_BYTES = 16 * 2**20
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class KubeContext:
    """One context, with its cluster and user as the kubeconfig spells them."""

    name: str
    cluster: dict[str, Any]
    user: dict[str, Any]
    namespace: str


class _NamedEntry(msgspec.Struct):
    name: str
    cluster: dict[str, Any] | None = None
    user: dict[str, Any] | None = None
    context: dict[str, Any] | None = None


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[_NamedEntry] | None = None
    users: list[_NamedEntry] | None = None
    contexts: list[_NamedEntry] | None = None


def find_files(explicit: Path | None) -> list[Path]:
    if explicit is not None:
        return [explicit.expanduser()]
    listed = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    paths = [Path(os.path.expanduser(name)) for name in listed if name]
    return [path for path in paths if os.path.exists(path)]


def read_context(paths: list[Path], name: str | None) -> KubeContext:
    """Merge the files as kubectl does: the first to define something wins."""
    clusters: dict[str, dict[str, Any]] = {}
    users: dict[str, dict[str, Any]] = {}
    contexts: dict[str, dict[str, Any]] = {}
    for path in paths:
        file = _read(path)
        name = name or file.current_context
        for entry in file.clusters or ():
            clusters.setdefault(entry.name, _anchored(entry.cluster or {}, path))
        for entry in file.users or ():
            users.setdefault(entry.name, _anchored(entry.user or {}, path))
        for entry in file.contexts or ():
            contexts.setdefault(entry.name, entry.context or {})

    where = "The kubeconfig " + os.pathsep.join(map(str, paths))
    if not name or name not in contexts:
        problem = f"has no context named {name!r}" if name else "sets no current-context"
        choices = ", ".join(contexts) or "it defines none"
        raise InputError(f"{where} {problem}. Choose one with --context ({choices}).")
    context = contexts[name]
    cluster = clusters.get(str(context.get("cluster")), {})
    if not _is_url(str(cluster.get("server"))):
        raise InputError(
            f"{where} gives no server for the context {name!r}. "
            "Set its cluster's server to a URL that starts with https://."
        )
    # Even the text "false" would count as true, and turn verification off.
    if not isinstance(cluster.get("insecure-skip-tls-verify", False), bool):
        raise InputError(
            f"{where} has a bad insecure-skip-tls-verify for the context {name!r}. "
            "Write true or false, without quotes."
        )
    user = users.get(str(context.get("user")), {})
    if "as" in user:
        raise InputError(
            f"{where} impersonates another user in the context {name!r}, which Berth does not "
            "support. Choose a context that logs in as that user."
        )
    return KubeContext(name, cluster, user, str(context.get("namespace") or "default"))


def _read(path: Path) -> _File:
    documents = read_documents(path, MAX_BYTES)
    try:
        return msgspec.convert(documents[0].content if documents else {}, _File)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{path} is not a kubeconfig: {error}. Correct it, or pass another with --kubeconfig."
        ) from error


def _anchored(section: dict[str, Any], path: Path) -> dict[str, Any]:
    """Make paths absolute: they are relative to the file that holds them."""
    folder = path.absolute().parent
    anchored = {key: value for key, value in section.items() if value not in (None, "")}
    for field in _PATH_FIELDS:
        if field in anchored:
            anchored[field] = str(folder / str(anchored[field]))
    plugin = anchored.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        anchored["exec"] = {**plugin, "command": str(folder / str(plugin["command"]))}
    return anchored


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return text.startswith(("https://", "http://")) and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
