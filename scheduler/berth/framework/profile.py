"""One scheduler name's plugins, and how they are run."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from berth.cache.arrays import Ints, Mask
from berth.cache.nodes import Nodes
from berth.framework.checking import start_plugin
from berth.framework.context import Context, Host
from berth.framework.diagnosis import Diagnosis
from berth.framework.guard import Guard
from berth.framework.plugin import ALL_HOOKS, PAUSING_POINTS, Plugin
from berth.framework.settings import ProfileSettings
from berth.framework.verdicts import PluginError, Refusal, Rejection
from berth.model.meta import Kind
from berth.model.pod import Pod

T = TypeVar("T")


@dataclass(slots=True)
class Ranking:
    nodes: Nodes
    totals: Ints
    scores: dict[str, Ints | int]
    """By plugin, before weighting."""


class Profile:
    """Every method raises PluginError if a plugin raises."""

    def __init__(self, settings: ProfileSettings, host: Host) -> None:
        self.name = settings.scheduler_name
        self.weights = settings.weights
        self.cluster = host.cluster
        self.groups = host.groups
        self.queues = host.queues
        self.slicer = host.slicer
        self.seconds_spent: dict[tuple[str, str], float] = defaultdict(float)
        """By extension point and plugin."""
        self.remedies_sought = 0
        self.clock = host.clock
        self.plugins: dict[str, Plugin] = {}
        self.watches: dict[str, Collection[Kind[Any]]] = {}
        """By plugin, known before it starts, since it may read objects as it does."""
        self.at: dict[str, list[Plugin]] = {}
        """By point, without those that are `pausing`."""
        self.pausing: dict[str, list[Plugin]] = {}
        """By point, the async filters, scores and reviews. Most profiles have none."""
        self.answers = host.answers
        self._asking: list[Plugin] = []
        for point in ALL_HOOKS:
            guards = (Guard,) if Guard.implements(point) else ()
            kinds = (*guards, *settings.plugins.get(point, ()))
            for kind in kinds:
                if kind.name not in self.plugins:
                    args, context = settings.args.get(kind.name), Context(host, self, kind.name)
                    self.watches[kind.name] = kind.watches
                    self.plugins[kind.name] = plugin = start_plugin(kind, args, context)
                    self.watches[kind.name] = plugin.watches
            self.at[point] = [self.plugins[k.name] for k in kinds if not k.pauses_at(point)]
        for point in PAUSING_POINTS:
            if pausing := [k.name for k in settings.plugins.get(point, ()) if k.pauses_at(point)]:
                self.pausing[point] = [self.plugins[name] for name in pausing]
        self.rechecked: dict[str, set[Plugin]] = defaultdict(set)
        """The preFilter and filter plugins, by when they are asked again before binding."""
        for plugin in (*self.at["preFilter"], *self.at["filter"]):
            records = any(map(plugin.implements, ("reserve", "permit", "preBind")))
            when = "on change" if plugin.rechecks is True else plugin.rechecks
            self.rechecked[when or ("cautiously" if records else "always")].add(plugin)
        self.guard = self.plugins[Guard.name]
        self.groups.follow(self)
        self.queues.follow(self)

    def call(self, point: str, plugin: Plugin, hook: Callable[..., T], *args: Any) -> T:
        """The way in to a plugin's synchronous hooks."""
        started = self.clock() - self.slicer.seconds_paused
        try:
            return hook(*args)
        except PluginError:
            raise
        except Exception as error:
            raise PluginError(point, plugin.name, error) from error
        finally:
            ended = self.clock() - self.slicer.seconds_paused
            self.seconds_spent[point, plugin.name] += ended - started

    def to_ask(self, point: str, pod: Pod) -> list[Plugin]:
        """The async plugins at a point that the pod's attempt must pause for."""
        plugins = self.pausing.get(point, ())
        return [each for each in plugins if self.call(point, each, each.applies_to, pod)]

    def pre_filter(
        self, pod: Pod, nodes: Nodes, plugins: Sequence[Plugin] | None = None
    ) -> Diagnosis:
        """Begin an attempt, with no state left from an earlier one."""
        self.cluster.set_attempt_state(pod.uid, None)
        diagnosis = Diagnosis(nodes)
        for plugin in self.at["preFilter"] if plugins is None else plugins:
            verdict = self.call("preFilter", plugin, plugin.pre_filter, pod)
            if isinstance(verdict, Refusal):
                diagnosis.refuse(plugin, verdict)
                break
            if verdict is not None:
                diagnosis.reject(plugin, outside_of(plugin, verdict, nodes))
        return diagnosis

    def filter(
        self, pod: Pod, diagnosis: Diagnosis, plugins: Sequence[Plugin] | None = None
    ) -> Diagnosis:
        """Add the verdicts of `plugins`, or else of every filter, to `diagnosis`."""
        plugins = self.at["filter"] if plugins is None else plugins
        if not self.cluster.holds:
            return self._with_answers(pod, self._run_filters(pod, diagnosis, plugins))
        for plugin in plugins:
            self._filter_beside_holders(plugin, pod, diagnosis)
        return self._with_answers(pod, diagnosis)

    def check(self, pod: Pod, node: Nodes, plugins: Sequence[Plugin] | None = None) -> Diagnosis:
        """Filter a single node, both as it is and as it will be once its holders arrive."""
        plugins = self.at["filter"] if plugins is None else plugins
        if holders := self.cluster.holds.against(pod, int(node.rows[0])):
            diagnosis = self._filter_with(holders, pod, node, plugins)
            if diagnosis.findings:
                return diagnosis
        return self._with_answers(pod, self._run_filters(pod, Diagnosis(node), plugins))

    def fitting_for_others(
        self, asking: Plugin, pod: Pod, nodes: Nodes, arriving: Iterable[Pod]
    ) -> Mask:
        """Plugins that are asking are left out, or two of them would ask each other for ever."""
        self._asking.append(asking)
        try:
            others = [each for each in self.at["filter"] if each not in self._asking]
            with self.cluster.trial():
                for other in arriving:
                    self.cluster.place(other)
                return self.filter(pod, Diagnosis(nodes), others).fitting
        finally:
            self._asking.pop()

    def needs(self, pod: Pod) -> dict[str, int]:
        """What the filters that only compare amounts want available on a node."""
        needs: dict[str, int] = {}
        for plugin in self.at["needs"]:
            for resource, amount in self.call("filter", plugin, plugin.resource_needs, pod).items():
                needs[resource] = max(amount, needs.get(resource, 0))
        return needs

    def rank(self, pod: Pod, nodes: Nodes) -> Ranking:
        for plugin in self.at["preScore"]:
            self.call("preScore", plugin, plugin.pre_score, pod, nodes)
        ranking = Ranking(nodes, np.zeros(len(nodes), dtype=np.int64), {})
        same_for_all = 0
        for plugin in self.at["score"]:
            scores = ranking.scores[plugin.name] = self.call(
                "score", plugin, _score, plugin, pod, nodes
            )
            weight = self.weights[plugin.name]
            if isinstance(scores, int):
                same_for_all += scores * weight
            else:
                ranking.totals += scores if weight == 1 else scores * weight
        ranking.totals += same_for_all
        if answers := self.answers.get(pod.uid):
            for plugin in answers.scores:
                ranking.totals += answers.scores_of(plugin, nodes) * self.weights[plugin.name]
        return ranking

    def _with_answers(self, pod: Pod, diagnosis: Diagnosis) -> Diagnosis:
        if answers := self.answers.get(pod.uid):
            answers.apply(diagnosis)
        return diagnosis

    def _filter_beside_holders(self, plugin: Plugin, pod: Pod, diagnosis: Diagnosis) -> None:
        """A held node gets a trial only if its holders count under a key that the filter read."""
        cluster, rows = self.cluster, set[int]()
        enclosing, cluster.contested = cluster.contested, rows
        try:
            self._run_filters(pod, diagnosis, [plugin])
        finally:
            cluster.contested = enclosing
        nodes = diagnosis.nodes
        for at in (
            np.flatnonzero(diagnosis.fitting & np.isin(nodes.rows, list(rows))) if rows else ()
        ):
            row = int(nodes.rows[at])
            if holders := cluster.holds.against(pod, row):
                diagnosis.adopt(
                    row, self._filter_with(holders, pod, nodes.only(int(at)), [plugin]).findings
                )

    def _filter_with(
        self, holders: list[Pod], pod: Pod, node: Nodes, plugins: Sequence[Plugin]
    ) -> Diagnosis:
        with self.cluster.trial():
            for holder in holders:
                self.cluster.place(holder)
            return self._run_filters(pod, Diagnosis(node), plugins)

    def _run_filters(self, pod: Pod, diagnosis: Diagnosis, plugins: Sequence[Plugin]) -> Diagnosis:
        """As `call` for each plugin. Most have nothing to say, so its overhead would show."""
        now = self.clock()
        for plugin in plugins:
            try:
                for rejection in plugin.filter(pod, diagnosis.nodes):
                    diagnosis.reject(plugin, rejection)
            except PluginError:
                raise
            except Exception as error:
                raise PluginError("filter", plugin.name, error) from error
            finally:
                started, now = now, self.clock()
                self.seconds_spent["filter", plugin.name] += now - started
        return diagnosis


def outside_of(plugin: Plugin, names: Iterable[str], nodes: Nodes) -> Rejection:
    """Of the nodes that a preFilter plugin has not named."""
    others = nodes.mask(True)
    others[[at for at in map(nodes.position, names) if at is not None]] = False
    return Rejection(f"node(s) didn't satisfy plugin(s) [{plugin.name}]", others)


def _score(plugin: Plugin, pod: Pod, nodes: Nodes) -> Ints | int:
    scores = plugin.score(pod, nodes)
    return scores if isinstance(scores, int) else plugin.normalize(scores)
