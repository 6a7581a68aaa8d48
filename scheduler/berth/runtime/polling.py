"""Has plugins read the sources that cannot be watched."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from berth.engine.scheduler import Scheduler
from berth.framework.cluster_api import Reader
from berth.framework.plugin import Plugin
from berth.plugins.load.load_aware_scheduling import LoadAwareScheduling

log = logging.getLogger(__name__)

_LONGEST_POLL_SECONDS = 120
_FIRST_POLL_SECONDS = 3


def load_plugins_of(scheduler: Scheduler) -> dict[str, LoadAwareScheduling]:
    """By the name of the profile."""
    found = {
        name: p.guard.context.plugin(LoadAwareScheduling) for name, p in scheduler.profiles.items()
    }
    return {name: plugin for name, plugin in found.items() if plugin}


async def poll(plugin: Plugin, reader: Reader, seconds: float = _LONGEST_POLL_SECONDS) -> str:
    """Returns what went wrong, if anything."""
    try:
        async with asyncio.timeout(seconds):
            await plugin.poll(reader)
    except TimeoutError:
        return f"its source did not answer in {seconds:g}s"
    except Exception as error:
        return str(error) or repr(error)
    return ""


class Pollers:
    """A standby polls too, so that it has readings when it takes over."""

    def __init__(
        self,
        scheduler: Scheduler,
        reader: Reader,
        on_result: Callable[[str, str, bool], None] = lambda profile, plugin, succeeded: None,
    ) -> None:
        self._reader = reader
        self._on_result = on_result
        self._polled = {
            (profile.name, plugin): asyncio.Event()
            for profile in scheduler.profiles.values()
            for plugin in profile.at["poll"]
        }

    async def run(self) -> None:
        await asyncio.gather(*(self._keep_polling(*each) for each in self._polled))

    async def until_first_polls(self) -> None:
        """Or only a little while: a source that is down must block no pod."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_POLL_SECONDS):
                for polled in self._polled.values():
                    await polled.wait()

    async def _keep_polling(self, profile: str, plugin: Plugin) -> None:
        while True:
            if problem := await poll(plugin, self._reader):
                log.warning("%s cannot poll: %s", plugin.name, problem, extra={"topic": plugin})
            self._on_result(profile, plugin.name, not problem)
            self._polled[profile, plugin].set()
            await asyncio.sleep(plugin.poll_seconds)
