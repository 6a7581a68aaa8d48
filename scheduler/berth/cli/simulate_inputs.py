"""Reads what `berth simulate` starts from: files, a cluster, and the configuration to use."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from berth.cli.inputs import read_manifests
from berth.planning.explain.blind_spots import unasked_notes
from berth.planning.explain.choice import Choice, Flags, without_install
from berth.planning.manifests.apply import MANIFEST_KINDS, apply_manifests
from berth.planning.snapshot import Snapshot, kinds_read


class ClusterAccess(NamedTuple):
    kubeconfig: Path | None
    context: str | None


def read_start(
    paths: Sequence[str],
    namespace: str | None,
    cluster: ClusterAccess | None,
    flags: Flags,
    compare: Sequence[str],
) -> tuple[dict[str, Choice], Snapshot]:
    """A configuration for each preset, the main one first, and the files laid over the cluster."""
    presets = (flags.preset or "default", *compare)
    choices = {each: without_install(replace(flags, preset=each), "") for each in presets}
    documents = read_manifests(paths)
    snapshot = Snapshot(time.time())
    if cluster is not None:
        from berth.cli.installed import read_installed

        named = _scheduler_names([each.content for each in documents])
        choices, snapshot = read_installed(
            flags, *cluster, kinds=MANIFEST_KINDS, named=named, compare=compare
        )
    kinds = kinds_read(*(each.settings for each in choices.values()))
    namespace = namespace or snapshot.default_namespace
    snapshot = apply_manifests(snapshot, documents, kinds, namespace)
    unasked = unasked_notes(next(iter(choices.values())).settings)
    return choices, replace(snapshot, notes=[*unasked, *snapshot.notes])


def _scheduler_names(written: Any) -> Iterator[str]:
    """At any depth, since each kind of workload has its own place for them."""
    if isinstance(written, dict):
        for key in ("schedulerName", "batchScheduler"):
            if isinstance(written.get(key), str):
                yield written[key]
        written = list(written.values())
    for each in written if isinstance(written, list) else ():
        yield from _scheduler_names(each)
