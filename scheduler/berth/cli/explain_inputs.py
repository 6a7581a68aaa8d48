"""Reads what `berth explain` needs from the cluster and from files. It writes nothing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from berth.cli.explain_evictions import NoEvictionError, disruption_notes, explain_gone
from berth.cli.explain_members import OWNERS, NoOwnerError, telling_pod
from berth.cli.inputs import read_manifests, take_snapshot
from berth.cli.installed import find_installs
from berth.cli.readings import loads_by_node, take_readings
from berth.kube.client import ApiClient, with_client
from berth.kube.decoding import decode_object
from berth.kube.errors import NotFoundError
from berth.model.documents import Document
from berth.model.meta import ApiObject, InputError, Kind
from berth.model.pod_object import PodObject
from berth.planning.explain.answer import Explanation
from berth.planning.explain.choice import Flags, choose, without_install
from berth.planning.explain.explanation import explain
from berth.planning.explain.subject import Subject
from berth.planning.explain.unapplied import POD_MAKERS, Unapplied
from berth.planning.manifests.apply import MANIFEST_KINDS
from berth.planning.snapshot import OfflineScheduler, kinds_read
from berth.plugins.load.load_aware_scheduling import LoadAwareScheduling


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
    or_namespace: str = ""
    """Set if the kind can also be read as a pod's namespace, as in `job/NAME`."""


def read_question(pod: str | None, namespace: str | None, files: Sequence[str]) -> Question:
    """Also takes `KIND/NAME`, as kubectl prints it, and `NAMESPACE/NAME`, as Berth does."""
    prefix, _, name = (pod or "").strip().rpartition("/")
    if not (name or files):
        raise InputError("Name a pod, or give a manifest with -f.")
    kind = prefix.lower().partition(".")[0].removesuffix("s")
    if kind not in ("pod", *OWNERS, *map(str.lower, POD_MAKERS if files else ())):
        kind = ""
    if prefix and not kind:
        if namespace not in (None, prefix):
            raise InputError(
                f"{pod} names the namespace {prefix}, but -n says {namespace}. "
                "Give the name of one pod, and its namespace once."
            )
        namespace = prefix
    documents = read_manifests(files) if files else None
    ambiguous = prefix.removesuffix("s") in OWNERS and namespace in (None, prefix)
    return Question(name, namespace or "", documents, kind, prefix if ambiguous else "")


def answer(
    question: Question, flags: Flags, kubeconfig: Path | None, context: str | None
) -> Explanation:
    without_install(flags, "")  # A bad flag is refused before the cluster is called.
    return with_client(kubeconfig, context, lambda client: _answer(client, question, flags))


async def _answer(client: ApiClient, question: Question, flags: Flags) -> Explanation:
    namespace = question.namespace or client.source.current().default_namespace
    notes: list[str] = []
    if question.documents is None:
        found, notes = await _look_up(client, question, namespace)
        if isinstance(found, Explanation):
            return found
        subject = found
        choice = choose(flags, await find_installs(client), subject.wire.spec.scheduler_name)
        snapshot = await take_snapshot(client, kinds_read(choice.settings))
    else:
        files = Unapplied(question.documents, question.name, namespace, question.kind)
        choice = choose(flags, await find_installs(client), files.scheduler_name)
        kinds = kinds_read(choice.settings)
        cluster = await take_snapshot(client, (*kinds, *MANIFEST_KINDS))
        snapshot, pod, new = files.applied_to(cluster, kinds)
        found = new or await _pod(client, pod.metadata.namespace, pod.metadata.name)
        if isinstance(found, Explanation):
            return found
        subject = found
    engine = OfflineScheduler(snapshot, choice.settings, pool=choice.pool)
    unread = await take_readings(engine, choice, client)
    explanation = explain(engine, subject, snapshot.unreadable_kinds)
    if plugin := engine.profile_for(subject.pod).guard.context.plugin(LoadAwareScheduling):
        loads = loads_by_node(plugin)
        for node in explanation.nodes:
            node.load = loads.get(node.name, msgspec.UNSET)
    explanation.configuration = choice.description
    explanation.notes += [*disruption_notes(subject.wire), *notes, *snapshot.notes]
    explanation.not_evaluated += [*unread, *choice.skipped]
    return explanation


async def _look_up(
    client: ApiClient, question: Question, namespace: str
) -> tuple[Subject | Explanation, list[str]]:
    """The pod that is meant, with a note if it was chosen among several."""
    if question.kind not in OWNERS:
        return await _pod(client, namespace, question.name), []
    try:
        raw, note = await telling_pod(client, question.kind, namespace, question.name)
    except NoOwnerError as error:
        if not question.or_namespace:
            raise InputError(f"{error} Name another namespace with -n.") from error
        return await _pod(client, question.or_namespace, question.name, f"{error} "), []
    return _subject(decode_object(_WHOLE_PODS, raw)), [note]


async def _pod(
    client: ApiClient, namespace: str, name: str, preface: str = ""
) -> Subject | Explanation:
    """For a pod that was evicted and is gone, the whole answer. `preface` begins the error."""
    with suppress(NotFoundError):
        return _subject(await client.get(_WHOLE_PODS, namespace, name))
    try:
        return await explain_gone(client, namespace, name)
    except NoEvictionError as error:
        raise InputError(
            f"{preface}There is no pod {name} in the namespace {namespace}. Name another "
            f"namespace with -n, or explain a manifest with -f. {error}"
        ) from error


def _subject(whole: _WholePod) -> Subject:
    try:
        return Subject(msgspec.convert(msgspec.to_builtins(whole), PodObject), whole.spec)
    except msgspec.ValidationError as error:
        meta = whole.metadata
        raise InputError(f"Cannot read pod {meta.namespace}/{meta.name}: {error}.") from error
