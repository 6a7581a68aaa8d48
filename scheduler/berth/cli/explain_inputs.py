"""Reads what `berth explain` needs from the cluster and from files. It writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from berth.cli.inputs import read_manifests, take_snapshot
from berth.kube.client import ApiClient, with_client
from berth.kube.decoding import decode_object
from berth.kube.errors import DeniedError, NotFoundError
from berth.model.documents import Document
from berth.model.meta import ApiObject, InputError, Kind
from berth.model.pod_object import PodObject
from berth.planning.explain.answer import Explanation
from berth.planning.explain.choice import Flags, choose, without_install
from berth.planning.explain.explanation import explain
from berth.planning.explain.installs import CONFIG_MAPS, INSTALL_LABELS, ConfigMap
from berth.planning.explain.subject import Subject
from berth.planning.explain.unapplied import POD_MAKERS, Unapplied
from berth.planning.manifests.apply import MANIFEST_KINDS
from berth.planning.snapshot import OfflineScheduler, kinds_read

_USUAL_NAMESPACES = ("berth-system", "berth", "kube-system")


class _WholePod(ApiObject, frozen=True):
    spec: dict[str, Any] = msgspec.field(default_factory=dict)
    status: dict[str, Any] = msgspec.field(default_factory=dict)


_WHOLE_PODS = Kind("Pod", "v1", "pods", _WholePod)


@dataclass(frozen=True)
class Question:
    name: str
    namespace: str
    """Empty for the context's."""
    documents: Sequence[Document] | None
    """None to ask about a pod of the cluster."""
    kind: str = ""
    """In lower case, if it was given."""


def read_question(pod: str | None, namespace: str | None, files: Sequence[str]) -> Question:
    """Also takes `KIND/NAME`, as kubectl prints it, and `NAMESPACE/NAME`, as Berth does."""
    prefix, _, name = (pod or "").strip().rpartition("/")
    if not (name or files):
        raise InputError("Name a pod, or give a manifest with -f.")
    kind = prefix.lower().partition(".")[0].removesuffix("s")
    if kind not in (map(str.lower, POD_MAKERS) if files else ("pod",)):
        kind = ""
    if prefix and not kind:
        if namespace not in (None, prefix):
            raise InputError(
                f"{pod} names the namespace {prefix}, but -n says {namespace}. "
                "Give the name of one pod, and its namespace once."
            )
        namespace = prefix
    return Question(name, namespace or "", read_manifests(files) if files else None, kind)


def answer(
    question: Question, flags: Flags, kubeconfig: Path | None, context: str | None
) -> Explanation:
    without_install(flags, "")  # A bad flag is refused before the cluster is called.
    return with_client(kubeconfig, context, lambda client: _answer(client, question, flags))


async def _answer(client: ApiClient, question: Question, flags: Flags) -> Explanation:
    namespace = question.namespace or client.source.current().default_namespace
    installs = await find_installs(client)
    if question.documents is None:
        subject = await _existing(client, namespace, question.name)
        choice = choose(flags, installs, subject.wire.spec.scheduler_name)
        snapshot = await take_snapshot(client, kinds_read(choice.settings))
    else:
        files = Unapplied(question.documents, question.name, namespace, question.kind)
        choice = choose(flags, installs, files.scheduler_name)
        kinds = kinds_read(choice.settings)
        cluster = await take_snapshot(client, (*kinds, *MANIFEST_KINDS))
        snapshot, pod, new = files.applied_to(cluster, kinds)
        subject = new or await _existing(client, pod.metadata.namespace, pod.metadata.name)
    engine = OfflineScheduler(snapshot, choice.settings, pool=choice.pool)
    explanation = explain(engine, subject, snapshot.unreadable_kinds)
    explanation.configuration = choice.description
    explanation.notes += snapshot.notes
    explanation.not_evaluated += choice.skipped
    return explanation


async def _existing(client: ApiClient, namespace: str, name: str) -> Subject:
    try:
        whole = await client.get(_WHOLE_PODS, namespace, name)
        return Subject(msgspec.convert(msgspec.to_builtins(whole), PodObject), whole.spec)
    except NotFoundError as error:
        raise InputError(
            f"There is no pod {name} in the namespace {namespace}. Name another namespace "
            "with -n, or explain a manifest with -f."
        ) from error
    except msgspec.ValidationError as error:
        raise InputError(f"Cannot read pod {namespace}/{name}: {error}.") from error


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
