"""What /healthz, /livez, /readyz and /metrics answer. The routes run on the server's threads."""

import asyncio
import time
from dataclasses import dataclass
from http import HTTPStatus

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest

from berth.runtime.endpoints import Reply, Routes, probe
from berth.runtime.informers import Informers

HUNG_SECONDS = 30.0
_BEAT_SECONDS = 0.25
_SCRAPE_SECONDS = 10


@dataclass
class _Collected:
    """Read on the loop. Writing it out takes far longer, and is left to the server's thread."""

    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


class Health:
    def __init__(self, informers: Informers, registry: CollectorRegistry) -> None:
        self._informers = informers
        self._registry = registry
        self._loop = asyncio.get_running_loop()
        self._beat_at = time.monotonic()
        self.routes: Routes = {
            "/healthz": self._live,
            "/livez": self._live,
            "/readyz": self._ready,
            "/metrics": self._metrics,
        }

    @property
    def seconds_since_beat(self) -> float:
        return time.monotonic() - self._beat_at

    async def beat(self) -> None:
        while True:
            self._beat_at = time.monotonic()
            await asyncio.sleep(_BEAT_SECONDS)

    def _live(self) -> Reply:
        informers = self._informers.by_kind.values()
        problems = [f"the watch of {i.kind.title} has hung" for i in informers if not i.alive]
        if self.seconds_since_beat > HUNG_SECONDS:
            problems.append(f"the loop has not run for {self.seconds_since_beat:.0f} s")
        return probe(problems)

    def _ready(self) -> Reply:
        return probe([f"{plural} are not synced" for plural in self._informers.unsynced])

    def _metrics(self) -> Reply:
        async def collect() -> _Collected:
            return _Collected(list(self._registry.collect()))

        collected = asyncio.run_coroutine_threadsafe(collect(), self._loop)
        try:
            text = generate_latest(collected.result(_SCRAPE_SECONDS))
        except TimeoutError:
            collected.cancel()
            return probe(["the loop is not answering"])
        return Reply(HTTPStatus.OK, text, CONTENT_TYPE_LATEST)
