"""What both schedulers are given, and what each answers."""

import re
from dataclasses import dataclass, field


@dataclass
class Scenario:
    """A cluster, and pods that are each tried on it alone.

    A pod in `objects` is bound, or else nominated and unable to fit. If it has a
    `deletionTimestamp`, it is left terminating.
    """

    name: str
    objects: list[dict]
    probes: list[dict]
    profiles: list[dict]

    @property
    def config(self):
        return {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "percentageOfNodesToScore": 100,
            "profiles": self.profiles,
        }


@dataclass
class Verdict:
    """Either scores for the nodes that fit, or a refusal and perhaps a plan to preempt."""

    totals: dict[str, int] = field(default_factory=dict)
    refusal: str = ""
    nominated: str = ""
    victims: frozenset[str] = frozenset()
    plugin_scores: dict[str, dict[str, int]] = field(default_factory=dict)

    @property
    def outcome(self):
        return "placed" if self.totals else "preempting" if self.nominated else "refused"

    def agrees_with(self, other):
        return self._decision() == other._decision()

    def contrast(self, berth):
        """Where Berth's verdict differs from this one, which is kube-scheduler's."""
        expected = self._decision() | self._plugin_gaps()
        actual = berth._decision() | berth._plugin_gaps()
        return "\n".join(
            f"  {part}\n    kube-scheduler: {expected.get(part)}\n"
            f"    Berth:          {actual.get(part)}"
            for part in expected | actual
            if expected.get(part) != actual.get(part)
        )

    def _decision(self):
        return {
            "points behind the best node": _gaps(self.totals),
            "refusal": first_sentence(self.refusal),
            "preemption": (self.nominated, sorted(self.victims)),
        }

    def _plugin_gaps(self):
        gaps = {plugin: _gaps(scores) for plugin, scores in self.plugin_scores.items()}
        return {plugin: behind for plugin, behind in gaps.items() if any(behind.values())}


def _gaps(scores):
    """How far each node is behind the best. A score that all nodes share changes nothing."""
    best = max(scores.values(), default=0)
    return {node: best - score for node, score in sorted(scores.items())}


def first_sentence(message):
    return re.split(r"\.(?: |$)", message)[0]


def pod_key(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
