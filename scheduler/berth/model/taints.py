"""Taints and the tolerations that answer them."""

from collections.abc import Iterable

from berth.model.meta import Wire

TOLERATION_OPERATORS = frozenset({"", "Equal", "Exists"})
BLOCKING_EFFECTS = ("NoSchedule", "NoExecute")
CORDON_TAINT = "node.kubernetes.io/unschedulable"


class Taint(Wire, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class Toleration(Wire, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


def untolerated(
    taints: Iterable[Taint],
    tolerations: tuple[Toleration, ...],
    effects: tuple[str, ...] = BLOCKING_EFFECTS,
) -> list[Taint]:
    return [
        taint
        for taint in taints
        if taint.effect in effects and not any(each.tolerates(taint) for each in tolerations)
    ]
