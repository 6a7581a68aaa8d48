"""An extender as a plugin, which works at the points for which it has a verb."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import numpy as np

from berth import (
    PODS,
    Candidate,
    Change,
    ClusterApi,
    Context,
    Ints,
    Nodes,
    Plugin,
    Pod,
    Rejection,
    RequestError,
    Wakes,
)
from berth.plugins.explaining import mask_of
from berth.plugins.extenders import messages
from berth.plugins.extenders.settings import ExtenderSettings

log = logging.getLogger(__name__)

_POINTS_PER_SCORE = 10
_MOST_REASONS = 16
"""Some extenders word the reason differently for each node."""
_OK = 200
_HAMI_BOOKING = "hami.io/vgpu-node"


class Extender(Plugin):
    args: ExtenderSettings
    # HAMi takes no lock between reading what is free and booking it.
    concurrent_calls = 1

    def __init__(self, args: ExtenderSettings, context: Context) -> None:
        super().__init__(args, context)
        self.endpoint = args.endpoint()
        self._managed = {resource.name for resource in args.managed_resources}

    def applies_to(self, pod: Pod) -> bool:
        # The API server copies an extended resource's limit to its request.
        asked = (each.resources.requests for each in chain(*pod.container_specs) if each.resources)
        return not self._managed or not all(map(self._managed.isdisjoint, asked))

    def wakes(self, change: Change) -> Wakes:
        """There is no telling what it reads."""
        return True

    async def _post_nodes(self, verb: str, pod: Pod, nodes: Nodes, api: ClusterApi) -> bytes:
        whole = None if self.args.node_cache_capable else (await _manifests(nodes, api)).values()
        body = messages.nodes_request(await _manifest(pod, api), [n.name for n in nodes], whole)
        return await api.call(self.endpoint, verb, body=body)

    @contextmanager
    def _skipped_if_ignorable(self, pod: Pod) -> Iterator[None]:
        try:
            yield
        except (RequestError, ValueError) as error:
            if not self.args.ignorable:
                raise
            self._log_skip(pod, error)

    def _log_skip(self, pod: Pod, error: Exception) -> None:
        log.warning("Skipping %s for %s: %s", self.name, pod.key, error, extra={"topic": self.name})


class _Filtering(Extender):
    async def filter(  # type: ignore[override]
        self, pod: Pod, nodes: Nodes, api: ClusterApi
    ) -> list[Rejection]:
        with self._skipped_if_ignorable(pod):
            reply = await self._post_nodes(self.args.filter_verb, pod, nodes, api)
            offered, by_name = {node.name for node in nodes}, self.args.node_cache_capable
            return self._rejections(nodes, messages.read_filtered(reply, offered, by_name=by_name))
        return []

    async def cancel_booking(self, pod: Pod, api: ClusterApi) -> None:
        """The protocol has no verb for it, but HAMi drops a pod's booking when offered no node."""
        manifest = (await api.manifests([pod])).get(pod.uid)
        if manifest is not None:
            if not messages.is_pending_with(manifest, _HAMI_BOOKING):
                return
            # HAMi would book it again from this annotation. The status needs no further right.
            changes = {"metadata": {"uid": pod.uid, "annotations": {_HAMI_BOOKING: None}}}
            await api.patch(PODS, pod.namespace, pod.name, changes, subresource="status")
            body = messages.nodes_request(await _manifest(pod, api), [], None)
            await api.call(self.endpoint, self.args.filter_verb, body=body)
        self.context.wake()

    def _rejections(self, nodes: Nodes, found: messages.Filtered) -> list[Rejection]:
        positions: dict[tuple[str, bool], list[int]] = defaultdict(list)
        for at, name in enumerate(node.name for node in nodes):
            if name not in found.accepted:
                final = name in found.unresolvable or name not in found.failed
                reason = (found.unresolvable if final else found.failed).get(name)
                if not reason or (
                    (reason, final) not in positions and len(positions) >= _MOST_REASONS
                ):
                    reason = f"node(s) were turned down by {self.name}"
                positions[reason, final].append(at)
        return [Rejection(why, mask_of(nodes, at), final) for (why, final), at in positions.items()]


class _Prioritizing(Extender):
    async def score(  # type: ignore[override]
        self, pod: Pod, nodes: Nodes, api: ClusterApi
    ) -> Ints | int:
        with self._skipped_if_ignorable(pod):
            try:
                reply = await self._post_nodes(self.args.prioritize_verb, pod, nodes, api)
            except RequestError as error:
                if error.status == _OK:
                    raise
                self._log_skip(pod, error)  # kube-scheduler too does without the scores.
                return 0
            scores = messages.read_scores(reply, {node.name for node in nodes})
            return np.array([scores.get(n.name, 0) for n in nodes], np.int64) * _POINTS_PER_SCORE
        return 0


class _Preempting(Extender):
    async def review_candidates(
        self, pod: Pod, candidates: Sequence[Candidate], api: ClusterApi
    ) -> Sequence[Candidate]:
        with self._skipped_if_ignorable(pod):
            victims = [victim for each in candidates for victim in each.victims]
            whole = None if self.args.node_cache_capable else await _manifests(victims, api)
            body = messages.preempt_request(await _manifest(pod, api), candidates, whole)
            reply = await api.call(self.endpoint, self.args.preempt_verb, body=body)
            offered = {each.node_name: each.victims for each in candidates}
            return [
                Candidate(name, self._victims(name, uids, offered[name]), broken_budgets)
                for name, (uids, broken_budgets) in messages.read_victims(reply, offered).items()
            ]
        return candidates

    def _victims(self, node_name: str, uids: list[str], offered: Sequence[Pod]) -> tuple[Pod, ...]:
        known = {pod.uid: pod for pod in (*offered, *self.context.pods_on(node_name))}
        if unknown := [uid for uid in uids if uid not in known]:
            raise ValueError(
                f"its reply names a victim {unknown[0][:80]!r} that is not on {node_name}"
            )
        return tuple(known[uid] for uid in uids)


class _Binder(Extender):
    async def bind(self, pod: Pod, node_name: str, api: ClusterApi) -> bool:
        if self.applies_to(pod):
            with self._skipped_if_ignorable(pod):
                body = messages.bind_request(pod.namespace, pod.name, pod.uid, node_name)
                messages.read_bound(await api.call(self.endpoint, self.args.bind_verb, body=body))
                return True
        return False


def extender_plugin(name: str, settings: ExtenderSettings) -> type[Plugin]:
    verbs = {
        _Filtering: settings.filter_verb,
        _Prioritizing: settings.prioritize_verb,
        _Preempting: settings.preempt_verb,
        _Binder: settings.bind_verb,
    }
    parts = tuple(part for part, verb in verbs.items() if verb)
    return type("Extender", parts, {"name": name, "__module__": __name__})


async def _manifests(objects: Sequence[Pod] | Nodes, api: ClusterApi) -> dict[str, bytes]:
    try:
        return await api.manifests(objects)
    except RequestError as error:  # It is no fault of the extender's, so that must not be skipped.
        raise LookupError(str(error)) from error


async def _manifest(pod: Pod, api: ClusterApi) -> bytes:
    if (found := (await _manifests([pod], api)).get(pod.uid)) is None:
        raise LookupError("the pod is gone")
    return found
