"""Follows one kind of object: list, watch, and list again when the watch cannot resume."""

import asyncio
import logging
import math
import random
import time
from collections.abc import AsyncIterator, Callable, Collection
from typing import Any, Generic, Protocol

import msgspec

from berth.kube.backoff import Backoff
from berth.kube.client import ApiClient
from berth.kube.decoding import DECODE_ERRORS, Page, decode_event, decode_identity, garbled, trimmed
from berth.kube.errors import (
    ApiError,
    ApiStatus,
    Call,
    DeniedError,
    ExpiredError,
    NotFoundError,
    error_from_status,
)
from berth.model.meta import ApiObject, InputError, Kind, ObjectMeta, T

log = logging.getLogger(__name__)

# The server ends each watch within WATCH_SECONDS, so a longer silence means a dead connection.
WATCH_SECONDS = 20
SILENCE_SECONDS = 25.0
_BRIEF_WATCH_SECONDS = 1.0
_DISCOVERY_SECONDS = 2.0
_FORBIDDEN_SECONDS = 10.0
_HUNG_SECONDS = 300.0
_SLOW_SYNC_SECONDS = 60.0
_OBJECTS_PER_TURN = 64
_SETTLE_SECONDS = 0.2
_MOST_SETTLE_ROUNDS = 10
_STUCK_SECONDS = 1.0
_POLL_SECONDS = 0.005


class Sink(Protocol):
    """Receives an informer's changes. A name is always deleted before a new UID takes it."""

    def update(self, kind: Kind[Any], item: ApiObject) -> None: ...

    def delete(self, kind: Kind[Any], meta: ObjectMeta) -> None: ...

    def unreadable(self, kind: Kind[Any], meta: ObjectMeta, raw: bytes, error: Exception) -> None:
        """The object exists, but it could not be decoded."""


class Informer(Generic[T]):
    """Until `manifests` is called it keeps only UIDs and versions, to see what a relist changed."""

    def __init__(
        self, client: ApiClient, kind: Kind[T], sink: Sink, if_forbidden: str = ""
    ) -> None:
        """Given `if_forbidden`, which says what is lost, a forbidden kind counts as absent."""
        self.kind = kind
        self.synced = asyncio.Event()
        """Set once the first list has been delivered and a watch has opened."""
        self.fresh = asyncio.Event()
        """Clear while the sink's view is known to be behind."""
        self.newest_change = 0
        """The highest version of an object seen. A bookmark's might reach no other watch."""
        self._client = client
        self._sink = sink
        self._if_forbidden = if_forbidden
        self._was_forbidden = False
        self._as_served = kind
        self._decode = msgspec.json.Decoder(kind.wire_type).decode
        self._known: dict[str, tuple[str, str]] = {}
        self._manifests: dict[str, bytes] | None = None
        """By UID."""
        self._version = ""
        self._delivered = 0
        self._absent = False
        # A server that is starting can omit a kind from discovery, so only a 404 unsets this.
        self._served = not kind.optional
        self._listed_at = -math.inf
        self._lists_begun = self._objects_listed = 0
        self._contact_at = self._active_at = self._behind_since = time.monotonic()
        self._backoff = Backoff()
        self._following: asyncio.Task[None] | None = None

    @property
    def seconds_since_contact(self) -> float:
        return time.monotonic() - self._contact_at

    @property
    def seconds_behind(self) -> float:
        """Unlike `seconds_since_contact`, it grows while lists keep starting over."""
        return 0.0 if self.fresh.is_set() else time.monotonic() - self._behind_since

    @property
    def alive(self) -> bool:
        """False once it has stopped trying. An unreachable server leaves this true."""
        return time.monotonic() - self._active_at < _HUNG_SECONDS

    async def run(self) -> None:
        """Follow the kind until cancelled. A denial before the first sync is an InputError."""
        while True:
            self._following = asyncio.create_task(self._follow())
            try:
                while not self._following.done():
                    await asyncio.wait([self._following], timeout=_SLOW_SYNC_SECONDS / 4)
                    self._warn_of_slow_sync()
            finally:
                self._following.cancel()
            if not self._following.cancelled():
                self._following.result()
            self._version = ""

    async def catch_up(self, since: float, enough: int | None = None) -> None:
        """Return when every write completed before the monotonic time `since` is delivered.

        Given the version `enough`, the writes up to that one will do.
        """
        if self._listed_at < since and not self._absent and not await self._reaches(enough, since):
            # A silent watch may be idle or stuck, so list again to be sure.
            if self._following is not None:
                self._following.cancel()
            asked = time.monotonic()
            while self._listed_at < asked and not self._absent:
                self._fall_behind()
                await self.fresh.wait()
        await self.fresh.wait()

    async def manifests(self, uids: Collection[str]) -> dict[str, bytes]:
        """The whole JSON of those that exist. From the first call on, it keeps every object's."""
        kept = self._manifests = {} if self._manifests is None else self._manifests
        lacking = {uid for uid in uids if uid not in kept}
        if lacking and any(uid in lacking for uid, _ in self._known.values()):
            async for page in self._client.pages(self._as_served):
                for raw in page.items or ():
                    if _key(meta := decode_identity(raw)) in self._known:
                        kept.setdefault(meta.uid, trimmed(raw))
        return {uid: kept[uid] for uid in uids if uid in kept}

    def _warn_of_slow_sync(self) -> None:
        if self._lists_begun and self.seconds_behind > _SLOW_SYNC_SECONDS:
            log.warning(
                "Still not synced with %s after %.0f s. Lists begun: %d. Objects in the last: %d.",
                self.kind.title,
                self.seconds_behind,
                self._lists_begun,
                self._objects_listed,
                extra={"topic": ("sync", self.kind)},
            )

    async def _reaches(self, wanted: int | None, since: float) -> bool:
        """Wait for as long as the watch moves on, or a list is under way."""
        if wanted is None:
            return await self._reaches_newest()
        version, moved_at = self._version, time.monotonic()
        while not (version.isdecimal() and int(version) >= wanted):
            if self._listed_at >= since or self._absent:
                break
            if time.monotonic() - moved_at > _STUCK_SECONDS:
                return False
            await asyncio.sleep(_POLL_SECONDS)
            if self._version != version or not version:
                version, moved_at = self._version, time.monotonic()
        return True

    async def _reaches_newest(self) -> bool:
        try:
            newest = int(await self._client.newest_version(self._as_served))
            if int(self._version) < newest:
                await asyncio.sleep(_SETTLE_SECONDS)
            return int(self._version) >= newest
        except (ApiError, ValueError):
            return False

    async def _follow(self) -> None:
        while True:
            self._active_at = time.monotonic()
            try:
                if self._version:
                    await self._watch()
                elif not self._served and not await self._discover():
                    await self._wait_while_absent(_DISCOVERY_SECONDS)
                else:
                    await self._list()
            except ApiError as error:
                await self._recover(error)

    async def _discover(self) -> bool:
        found = await self._client.served(self.kind)
        self._as_served = found or self.kind
        return found is not None

    async def _recover(self, error: ApiError) -> None:
        if error.status == 403 and self._if_forbidden and self._listed_at == -math.inf:
            if not self._was_forbidden:
                log.warning("%s Until then, %s.", error, self._if_forbidden)
            self._was_forbidden = True
            await self._wait_while_absent(_FORBIDDEN_SECONDS)
            return
        if isinstance(error, DeniedError) and not self.synced.is_set():
            raise InputError(str(error)) from error
        self._fall_behind()
        vanished = self.kind.optional and isinstance(error, NotFoundError)
        self._served &= not vanished
        if vanished or isinstance(error, ExpiredError) or "Too large resource" in error.detail:
            log.debug("Listing %s again: %s", self.kind.title, error)
            self._version = ""
        else:
            error.report(log)
        await self._backoff.wait(error.retry_after)

    async def _wait_while_absent(self, seconds: float) -> None:
        await self._delete_all(set(self._known))
        self._absent = True
        self._touch()
        self.synced.set()
        self.fresh.set()
        await asyncio.sleep(seconds)

    async def _list(self) -> None:
        self._fall_behind()
        self._absent = False
        try:
            await self._read_all(self._client.pages(self._as_served, on_retry=self._note_retry))
        except ExpiredError:
            # More pages would likely outlast the server's history again.
            log.warning("The list of %s has expired. Reading them in one go.", self.kind.title)
            await self._read_all(self._client.unpaged(self._as_served))

    def _note_retry(self, error: ApiError) -> None:
        self._active_at = time.monotonic()
        error.report(log)

    async def _read_all(self, pages: AsyncIterator[Page]) -> None:
        began = time.monotonic()
        unseen = set(self._known)
        self._lists_begun += 1
        self._objects_listed = 0
        async for page in pages:
            self._touch()
            version = page.metadata.resource_version
            self._objects_listed += len(page.items or ())
            for count, raw in enumerate(page.items or (), start=1):
                unseen.discard(_key(self._deliver(raw)))
                if count % _OBJECTS_PER_TURN == 0:
                    await asyncio.sleep(0)
        await self._delete_all(unseen)
        self._version, self._listed_at, self._served = version, began, True
        # After a long list, the watch has first to replay what happened meanwhile.
        if time.monotonic() - began < _SETTLE_SECONDS:
            self.fresh.set()

    async def _watch(self) -> None:
        query = {
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(random.randint(math.ceil(WATCH_SECONDS * 0.75), WATCH_SECONDS)),
        }
        began, version = time.monotonic(), self._version
        async with self._client.watch(self._as_served, query, SILENCE_SECONDS) as chunks:
            self._touch()
            self.synced.set()
            settling = asyncio.create_task(self._settle())
            try:
                rest = b""
                async for chunk in chunks:
                    self._touch()
                    *lines, rest = (rest + chunk).split(b"\n")
                    for count, line in enumerate(lines, start=1):
                        self._handle(line)
                        if count % _OBJECTS_PER_TURN == 0:
                            await asyncio.sleep(0)
            finally:
                settling.cancel()
                lasted = time.monotonic() - began > _BRIEF_WATCH_SECONDS
                if lasted or self._version != version:
                    self._backoff.reset()
        if not lasted and self._version == version:
            self._fall_behind()
            await self._backoff.wait()

    async def _settle(self) -> None:
        """A resumed watch first replays missed events. Set `fresh` once they stop arriving."""
        for _ in range(_MOST_SETTLE_ROUNDS):
            if self.fresh.is_set():
                return
            before = self._delivered
            await asyncio.sleep(_SETTLE_SECONDS)
            if self._delivered == before:
                break
        self.fresh.set()

    def _handle(self, line: bytes) -> None:
        try:
            event = decode_event(line)
            if event.type in ("ADDED", "MODIFIED"):
                meta = self._deliver(event.object)
            elif event.type == "ERROR":
                status = msgspec.json.decode(event.object, type=ApiStatus)
                raise error_from_status(Call("watch", self.kind.title), status)
            else:
                meta = decode_identity(event.object)
                if event.type == "DELETED":
                    self._note_change(meta)
                    self._delete(_key(meta))
        except DECODE_ERRORS as error:
            self._version = ""
            raise garbled(Call("watch", self.kind.title), error) from error
        self._version = meta.resource_version
        self._delivered += 1

    def _deliver(self, raw: msgspec.Raw) -> ObjectMeta:
        try:
            item = self._decode(raw)
        except DECODE_ERRORS as error:
            meta = decode_identity(raw)
            if self._is_news(meta):
                self._notify(self._sink.unreadable, meta, meta, bytes(raw), error)
            return meta
        if self._is_news(item.metadata):
            if self._manifests is not None:
                self._manifests[item.metadata.uid] = trimmed(raw)
            self._notify(self._sink.update, item.metadata, item)
        return item.metadata

    def _notify(self, handler: Callable[..., None], meta: ObjectMeta, *args: object) -> None:
        try:
            handler(self.kind, *args)
        except Exception:
            # Exiting would not help: the same object would end every restart.
            key, topic = _key(meta), {"topic": (handler.__name__, meta.uid)}
            log.exception("Internal error on %s %s", self.kind.name, key.lstrip("/"), extra=topic)
            if key in self._known:
                self._known[key] = (meta.uid, "")  # So that the next list delivers it again.

    def _is_news(self, meta: ObjectMeta) -> bool:
        key, state = _key(meta), (meta.uid, meta.resource_version)
        known = self._known.get(key)
        if known == state:
            return False
        if known is not None and known[0] != meta.uid:
            self._delete(key)
        self._known[key] = state
        self._note_change(meta)
        return True

    def _note_change(self, meta: ObjectMeta) -> None:
        if meta.resource_version.isdecimal():
            self.newest_change = max(self.newest_change, int(meta.resource_version))

    def _delete(self, key: str) -> None:
        if (known := self._known.pop(key, None)) is not None:
            if self._manifests:
                self._manifests.pop(known[0], None)
            namespace, _, name = key.partition("/")
            meta = ObjectMeta(name=name, namespace=namespace, uid=known[0])
            self._notify(self._sink.delete, meta, meta)

    async def _delete_all(self, keys: set[str]) -> None:
        for count, key in enumerate(keys, start=1):
            self._delete(key)
            if count % _OBJECTS_PER_TURN == 0:
                await asyncio.sleep(0)

    def _fall_behind(self) -> None:
        if self.fresh.is_set():
            self.fresh.clear()
            self._behind_since, self._lists_begun = time.monotonic(), 0

    def _touch(self) -> None:
        self._contact_at = self._active_at = time.monotonic()


def _key(meta: ObjectMeta) -> str:
    return f"{meta.namespace}/{meta.name}"
