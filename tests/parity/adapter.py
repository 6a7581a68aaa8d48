"""Berth's engine, in process, asked about one pod at a time."""

from random import Random

import msgspec

from berth.config.presets import settings_from
from berth.engine.cycle import decide
from berth.engine.preemption import find_remedy
from berth.engine.scheduler import Scheduler
from berth.framework.verdicts import PluginError, Preemption
from berth.model.pod_object import PodObject
from berth.model.pod_parsing import parse_pod
from tests.parity.scenario import Verdict


class BerthSide:
    def __init__(self, config, objects):
        self._scheduler = Scheduler(settings_from(config), lambda: 0.0, Random(0))
        kinds = {(kind.api_version, kind.name): kind for kind in self._scheduler.kinds}
        for item in objects:
            if kind := kinds.get((item["apiVersion"], item["kind"])):
                self._scheduler.handlers.upsert(kind, _decode(item, kind.wire_type))

    def ask(self, manifest):
        pod = self._scheduler.recounts.complete(parse_pod(_decode(manifest, PodObject)))
        profile = self._scheduler.profiles[pod.scheduler_name]
        try:
            decision = decide(profile, pod, self._scheduler.random)
        except PluginError as error:
            return Verdict(refusal=str(error))
        if decision.node_name is not None:
            return _placed(profile, decision)
        verdict = Verdict(refusal=decision.diagnosis.message())
        remedy = find_remedy(profile, pod, decision.diagnosis)
        if isinstance(remedy, Preemption):
            verdict.nominated = remedy.node_name
            verdict.victims = frozenset(victim.key for victim in remedy.victims)
        return verdict


def _decode(item, wire_type):
    return msgspec.json.decode(msgspec.json.encode(item), type=wire_type)


def _placed(profile, decision):
    ranking = decision.ranking
    if ranking is None:
        return Verdict({decision.node_name: 0})
    names = [node.name for node in ranking.nodes]
    verdict = Verdict(dict(zip(names, ranking.totals.tolist(), strict=True)))
    for plugin, scores in ranking.scores.items():
        if not isinstance(scores, int):
            weighted = scores * profile.weights[plugin]
            verdict.plugin_scores[plugin] = dict(zip(names, weighted.tolist(), strict=True))
    return verdict
