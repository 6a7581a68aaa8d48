"""Which nodes a pod was refused by, and why."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from berth.cache.arrays import Mask
from berth.cache.holds import Hold
from berth.cache.nodes import Nodes
from berth.framework.verdicts import Refusal, Rejection
from berth.model.wording import some

if TYPE_CHECKING:
    from berth.framework.plugin import Plugin


class Finding(NamedTuple):
    plugin: "Plugin"
    rejection: Rejection


def unavailable_message(node_count: int, reasons: Mapping[str, int]) -> str:
    """kube-scheduler's wording. It sorts the items as text, so `10 x` comes before `2 x`."""
    items = sorted(f"{count} {reason}" for reason, count in reasons.items() if count)
    return f"0/{node_count} nodes are available: {', '.join(items)}."


class Diagnosis:
    """The filters' verdicts on `nodes`. It is valid until a node is added or removed."""

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        self.fitting: Mask = nodes.mask(True)
        self.findings: list[Finding] = []
        """Every rejection in the order found. A node can appear in several."""
        self.refusal: Refusal | None = None
        self.holds: list[Hold] = []
        """One for each owner whose held room the pod could otherwise have. See `blame_holds`."""
        self.reviewers: Sequence[Plugin] = ()
        """The plugins that have narrowed the pod's candidates for preemption."""

    def reject(self, plugin: "Plugin", rejection: Rejection) -> None:
        if np.count_nonzero(rejection.nodes):
            self.fitting &= ~rejection.nodes
            self.findings.append(Finding(plugin, rejection))

    def adopt(self, row: int, findings: Iterable[Finding]) -> None:
        """Add what was found on one node, when it was filtered by itself."""
        for plugin, rejection in findings:
            self.reject(plugin, rejection.on(self.nodes.rows == row, bool(np.any(rejection.final))))

    def refuse(self, plugin: "Plugin", refusal: Refusal) -> None:
        self.refusal = refusal
        self.fitting = self.nodes.mask(False)
        rejection = Rejection(refusal.message, self.nodes.mask(True), refusal.final)
        self.findings = [Finding(plugin, rejection)]

    def deciding(self) -> Iterator[Finding]:
        """The findings cut down to the nodes on which each came first, as upstream counts them."""
        undecided = open_to_plugin = self.nodes.mask(True)
        previous = None
        for plugin, rejection in self.findings:
            if plugin is not previous or not plugin.reports_every_reason:
                open_to_plugin = undecided
            decided = rejection.nodes & open_to_plugin
            if decided.any() or self.refusal is not None:
                yield Finding(plugin, rejection.on(decided))
                undecided = undecided & ~decided
            previous = plugin

    def rejectors(self) -> tuple["Plugin", ...]:
        return tuple(dict.fromkeys(finding.plugin for finding in self.findings))

    def reasons(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for _, rejection in self.deciding():
            counts[rejection.reason] += int(np.count_nonzero(rejection.nodes))
        return counts

    def curable(self) -> Mask:
        """The rejected nodes on which evicting pods might help."""
        curable = ~self.fitting
        for _, rejection in self.deciding():
            curable &= ~(rejection.nodes & rejection.final)
        return curable

    def message(self) -> str:
        if not self.nodes:
            return "no nodes available to schedule pods"
        if self.refusal is not None:
            message = f"0/{len(self.nodes)} nodes are available: {self.refusal.message}."
        else:
            message = unavailable_message(len(self.nodes), self.reasons())
        # The other holds are among the reasons. kube-scheduler counts a nominee as any other pod.
        named = [each.purpose for each in self.holds if each.is_nomination or self.refusal]
        return f"{message} Room is held for {some(named)}." if named else message
