"""Leader election on a Lease, by the same rules as client-go."""

import asyncio
import logging
import math
import random
import socket
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import msgspec

from berth.framework.settings import LeaderElectionSettings
from berth.kube.backoff import Backoff
from berth.kube.client import ApiClient, Observer
from berth.kube.credentials import CredentialSource
from berth.kube.errors import ApiError, ConflictError, DeniedError, NotFoundError
from berth.kube.handover import ANNOTATION, Versions, decode_handover, encode_handover
from berth.kube.informer import SILENCE_SECONDS, WATCH_SECONDS
from berth.kube.times import micro_time
from berth.model.meta import ApiObject, InputError, Kind, Wire

log = logging.getLogger(__name__)

RELEASE_SECONDS = 5


class _LeaseSpec(Wire, frozen=True, omit_defaults=True):
    holder_identity: str | None = None
    lease_duration_seconds: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class _Lease(ApiObject, frozen=True):
    spec: _LeaseSpec = _LeaseSpec()


LEASE = Kind("Lease", "coordination.k8s.io/v1", "leases", _Lease)


class Elector:
    """Contends for the Lease on its own thread, so that a long decision cannot lose it.

    It takes and renews the Lease only while `fit_to_lead()`.
    """

    def __init__(
        self,
        source: CredentialSource,
        settings: LeaderElectionSettings,
        fit_to_lead: Callable[[], bool],
        observer: Observer | None = None,
    ) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self.looked: Future[None] = Future()
        """Done once the Lease has been read for the first time."""
        self.finished: Future[None] = Future()
        """Done when the thread ends; it holds an InputError if the first attempts were denied."""
        self.vacant_since = math.inf
        """The monotonic time since which no other replica can have led."""
        self.handover: Versions = {}
        """What the last leader said as it released the Lease. It changes before `vacant_since`."""
        self._source = source
        self._settings = settings
        self._namespace = settings.lease_namespace or source.current().own_namespace
        self.lease = f"{self._namespace}/{settings.lease_name}"
        self._fit_to_lead = fit_to_lead
        self._observer = observer
        self._term = (0, -math.inf)
        self._announced = 0
        self._alarm: asyncio.TimerHandle | None = None
        self._seen: _Lease | None = None
        self._seen_at = 0.0
        self._starting = True
        self._stopping = False
        self._parting: tuple[int, Versions | None] = (0, None)
        self._nudge: Callable[[], object] = lambda: None
        for future in (self.looked, self.finished):
            future.set_running_or_notify_cancel()

    def term(self) -> int:
        """The current term of leadership, or 0. It expires on time even if renewal is stuck."""
        return 0 if self._stopping else self._unexpired_term()

    def start(self, on_change: Callable[[], object]) -> None:
        """`on_change` is called on the thread when a term has begun or ended."""
        threading.Thread(target=self._run, args=(on_change,), name="lease", daemon=True).start()

    def try_now(self) -> None:
        """Skip the rest of the current pause."""
        with suppress(RuntimeError):  # The thread's loop has closed.
            self._nudge()

    def stop(self, handover: Versions | None = None, term: int = 0) -> None:
        """End the term at once. `finished` is done when the Lease has been released.

        The successor gets `handover`, provided that `term` was this replica's last.
        """
        self._parting = (term, handover)
        self._stopping = True
        self.try_now()

    def _unexpired_term(self) -> int:
        number, valid_until = self._term
        return number if time.monotonic() < valid_until else 0

    def _run(self, on_change: Callable[[], object]) -> None:
        try:
            asyncio.run(self._contend(on_change))
        except Exception as error:
            self.finished.set_exception(error)
        else:
            self.finished.set_result(None)

    async def _contend(self, on_change: Callable[[], object]) -> None:
        loop, nudged = asyncio.get_running_loop(), asyncio.Event()
        self._nudge = lambda: loop.call_soon_threadsafe(nudged.set)
        async with ApiClient(self._source, self._observer) as client:
            watching = asyncio.create_task(self._watch(client, nudged))
            while not self._stopping:
                nudged.clear()
                pause = await self._round(client)
                self._announce(on_change)
                with suppress(TimeoutError):
                    await asyncio.wait_for(nudged.wait(), pause)
            watching.cancel()
            self._announce(on_change)
            await self._release(client)

    async def _watch(self, client: ApiClient, nudged: asyncio.Event) -> None:
        """Have a standby read the Lease as soon as it changes. Polling goes on regardless."""
        query = {
            "fieldSelector": f"metadata.name={self._settings.lease_name}",
            "resourceVersion": "0",
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        backoff = Backoff()
        while True:
            began, retry_after = time.monotonic(), 0.0
            try:
                async with client.watch(LEASE, query, SILENCE_SECONDS, self._namespace) as chunks:
                    async for _ in chunks:
                        if not self.term():
                            nudged.set()
            except ApiError as error:
                if error.status == 403:
                    log.info("Only polling the Lease, so a takeover is slower. %s", error)
                    return
                retry_after = error.retry_after
            if time.monotonic() - began > WATCH_SECONDS / 2:
                backoff.reset()
            await backoff.wait(retry_after)

    def _announce(self, on_change: Callable[[], object]) -> None:
        """Tell of a change of term, and look again when the term is due to lapse."""
        if self._alarm is not None:
            self._alarm.cancel()
        term, before = self._unexpired_term(), self._announced
        if term and not self._stopping:
            left = self._term[1] - time.monotonic()
            self._alarm = asyncio.get_running_loop().call_later(left, self._announce, on_change)
        if term == before:
            return
        self._announced = term
        if before:
            log.warning("Lost the Lease %s. Standing by.", self.lease)
        if term:
            log.info("Took the Lease %s", self.lease)
        on_change()

    async def _round(self, client: ApiClient) -> float:
        """Make one attempt, and return the seconds to pause before the next."""
        period = self._settings.retry_seconds
        try:
            # Half the deadline, so that one hung request leaves time for another.
            async with asyncio.timeout(self._settings.renew_deadline_seconds / 2):
                if await self._attempt(client):
                    return period
        except TimeoutError:
            log.warning("No reply in time about the Lease", extra={"topic": "lease"})
        except ConflictError:
            log.debug("Another replica wrote the Lease first")
        except ApiError as error:
            if isinstance(error, DeniedError | NotFoundError) and self._starting:
                raise InputError(
                    f"{error} Berth needs get, create and update on the Lease {self.lease}; "
                    "a single replica can do without it by --no-leader-elect."
                ) from error
            error.report(log)
        return period * random.uniform(0.25, 0.5)

    async def _attempt(self, client: ApiClient) -> bool:
        began = time.monotonic()
        metadata = await self._look(client)
        if not self.looked.done():
            self.looked.set_result(None)
        if self._held_by_another():
            self._starting = False
            return False
        if not self._fit_to_lead():
            return False
        await self._write(client, metadata, self._claim())
        self._starting = False
        self.vacant_since = min(self.vacant_since, time.monotonic())
        number, valid_until = self._term
        if time.monotonic() >= valid_until:
            number += 1
        self._term = (number, began + self._settings.renew_deadline_seconds)
        return True

    async def _look(self, client: ApiClient) -> dict[str, Any] | None:
        """Read the Lease. Return its metadata, which a write must carry back, or None if absent."""
        try:
            lease = await client.get(LEASE, self._namespace, self._settings.lease_name)
        except NotFoundError:
            # The holder may not know that the Lease was deleted, so honour the last one seen.
            self.handover = {}
            if self._seen is not None:
                self.vacant_since = math.inf  # Another replica may have led since the last read.
            if not self._held_by_another():
                self.vacant_since = min(self.vacant_since, time.monotonic())
            return None
        meta = lease.metadata
        annotations = dict(meta.annotations)
        parting_words = annotations.pop(ANNOTATION, "")
        if self._seen is None or lease.spec != self._seen.spec:
            self._seen_at = time.monotonic()
            if lease.spec.holder_identity != self.identity:
                self._term = (self._term[0], -math.inf)
                held = lease.spec.holder_identity
                self.handover = (
                    {} if held else decode_handover(parting_words, lease.spec.renew_time)
                )
                self.vacant_since = math.inf if held else self._seen_at
        self._seen = lease
        return {
            "resourceVersion": meta.resource_version,
            "labels": meta.labels,
            "annotations": annotations,
            "ownerReferences": meta.owner_references,
        }

    def _held_by_another(self) -> bool:
        """Judged by when the record last changed on our clock, never by the holder's times."""
        if self._seen is None or self._seen.spec.holder_identity in (None, "", self.identity):
            return False
        return time.monotonic() < self._seen_at + self._seen.spec.lease_duration_seconds

    def _claim(self) -> _LeaseSpec:
        now = micro_time(time.time())
        duration = math.ceil(self._settings.lease_seconds)
        if self._seen is None:
            return _LeaseSpec(self.identity, duration, now, now)
        before = self._seen.spec
        if before.holder_identity == self.identity:
            return msgspec.structs.replace(before, lease_duration_seconds=duration, renew_time=now)
        return _LeaseSpec(self.identity, duration, now, now, before.lease_transitions + 1)

    async def _write(
        self, client: ApiClient, metadata: dict[str, Any] | None, spec: _LeaseSpec
    ) -> None:
        namespace, name = self._namespace, self._settings.lease_name
        body = {"metadata": {"name": name, **(metadata or {})}, "spec": spec}
        verb, target = ("create", "") if metadata is None else ("update", name)
        reply = await client.write(verb, LEASE, namespace, target, body)
        self._seen = msgspec.json.decode(reply, type=_Lease)

    async def _release(self, client: ApiClient) -> None:
        if not self._term[0] and self.vacant_since == math.inf:
            return
        try:
            async with asyncio.timeout(RELEASE_SECONDS):
                metadata = await self._look(client)
                if metadata and self._seen and self._seen.spec.holder_identity == self.identity:
                    now = micro_time(time.time())
                    vacant = _LeaseSpec("", 1, now, now, self._seen.spec.lease_transitions)
                    term, handover = self._parting
                    if handover and term == self._term[0]:
                        metadata["annotations"][ANNOTATION] = encode_handover(handover, now)
                    await self._write(client, metadata, vacant)
                    log.info("Released the Lease")
        except (ApiError, TimeoutError) as error:
            log.warning("The Lease was not released, and will expire. %s", error)
