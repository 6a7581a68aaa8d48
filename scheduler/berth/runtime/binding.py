"""Takes one assumed pod through preBind, bind and postBind."""

import logging

from berth.engine.instructions import Bind
from berth.engine.scheduler import Scheduler
from berth.framework.plugin import HOOKS, Plugin
from berth.framework.verdicts import PluginError
from berth.kube import pods
from berth.kube.errors import NotLeadingError
from berth.model.pod import Pod
from berth.runtime.plugin_api import Connections, PluginApi

log = logging.getLogger(__name__)

_QUIET_WAIT_SECONDS = 2.0
_CONFIRM_SECONDS = 30.0


class _OutdatedError(Exception):
    """The placement no longer holds, and the engine has already dealt with it."""


class _StaleError(Exception):
    """The view of the cluster is too old to bind by."""


class Binding(PluginApi):
    """One pod's binding cycle. Plugins receive it as their ClusterApi."""

    def __init__(
        self, order: Bind, term: int, scheduler: Scheduler, connections: Connections
    ) -> None:
        super().__init__(term, connections)
        self.committed = False
        """True once the pod's binding may have been sent. Until then it is safe to cancel."""
        self.uid = order.pod.uid
        self.preparing = True
        """Until the pod's preBind, and its gang's, have ended."""
        self.seconds: dict[str, float] = {}
        """Spent at each extension point, waiting included."""
        self._sent_binding = False
        self._order = order
        self._scheduler = scheduler

    async def run(self) -> bool:
        """Return whether the pod was bound. If it was not, its room has been given back."""
        pod = self._order.pod
        try:
            for plugin in self._order.profile.at["preBind"]:
                await self._call("preBind", plugin)
            self.writes_in_doubt = False  # The plugins have seen their outcome.
            await self._until_gang_is_ready()
            self.preparing = False
            await self._bind_by_plugin()
        except _OutdatedError:
            log.debug("Not binding %s after all: the cluster has changed", pod.key)
        except NotLeadingError:
            if self._scheduler.is_current(self._order):
                self._scheduler.bind_abandoned(pod)
        except PluginError as error:
            if self._scheduler.is_current(self._order):  # If not, it may be placed anew.
                self._scheduler.bind_failed(pod, str(error))
        else:
            return True
        return False

    async def follow_up(self) -> None:
        for plugin in self._order.profile.at["postBind"]:
            try:
                await self._call("postBind", plugin)
            except PluginError as error:
                log.warning("After binding %s: %s", self._order.pod.key, error)
            except (NotLeadingError, _OutdatedError):
                return

    async def bind(self, pod: Pod, node_name: str) -> None:
        self._sent_binding = True
        while True:
            try:
                return await pods.bind(self._writer, self._term, pod, node_name, self._check)
            except _StaleError:
                await self._until_fresh()

    def _require_current(self) -> None:
        super()._require_current()
        if not self._scheduler.is_current(self._order):
            raise _OutdatedError

    async def _until_gang_is_ready(self) -> None:
        def has_answer() -> bool:
            if not self._scheduler.is_current(self._order):
                raise _OutdatedError
            if (answer := self._scheduler.may_bind(self._order.pod)) is False:
                raise _OutdatedError
            return bool(answer)

        if not has_answer():
            try:
                await self.until(has_answer, _QUIET_WAIT_SECONDS)
            except TimeoutError:
                self._scheduler.report_wait_for_gang(self._order.pod)
                self._informers.announce()
                await self.until(has_answer, None)
        elif self._order.pod.uid in self._scheduler.groups.by_member:
            self._informers.announce()  # The other members may have been waiting for this one.

    async def _bind_by_plugin(self) -> None:
        # A bind plugin may write by its own means, so the checks cannot all be left to `bind`.
        await self._until_fresh()
        self._writer.require(self._term)
        self._check(in_doubt=False)
        for plugin in self._order.profile.at["bind"]:
            if await self._call("bind", plugin):
                return None if self._sent_binding else await self._until_seen_bound(plugin)
        raise PluginError("bind", plugin.name, LookupError("no bind plugin took the pod"))

    async def _until_seen_bound(self, binder: Plugin) -> None:
        """Or a binder that only says so would leave the pod waiting for good."""
        order, placed = self._order, self._scheduler.cluster.pods
        try:
            await self.until(lambda: not self._scheduler.is_assumed(order), _CONFIRM_SECONDS)
        except TimeoutError:
            problem = f"it took the pod, which is not bound after {_CONFIRM_SECONDS:g}s"
            raise PluginError("bind", binder.name, LookupError(problem)) from None
        if self.uid not in placed or placed[self.uid].node_name != order.node_name:
            raise _OutdatedError

    async def _until_fresh(self) -> None:
        self.committed = False
        await self._informers.until_fresh()
        self.committed = True

    def _check(self, in_doubt: bool) -> None:
        if not self._informers.fresh:
            raise _StaleError
        if not in_doubt and not self._scheduler.still_fits(self._order.pod):
            raise _OutdatedError

    async def _call(self, point: str, plugin: Plugin) -> object:
        began = self._scheduler.clock()
        try:
            return await getattr(plugin, HOOKS[point])(self._order.pod, self._order.node_name, self)
        except (NotLeadingError, _OutdatedError):
            raise
        except Exception as error:
            raise PluginError(point, plugin.name, error) from error
        finally:
            seconds = self._scheduler.clock() - began
            self.seconds[point] = self.seconds.get(point, 0) + seconds
            self._order.profile.seconds_spent[point, plugin.name] += seconds
