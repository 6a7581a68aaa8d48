"""An explanation as one screen of text, however large the cluster."""

import textwrap
from collections.abc import Iterator
from itertools import groupby
from string import ascii_uppercase

from rich.console import Console
from rich.text import Text

from berth.cli.text import padded, plain, width_of
from berth.model.wording import counted, listed, resource_name, some
from berth.planning.explain.answer import Explanation, NearMiss, NodeVerdict, Suggestion

_WIDTH = 100
_CAUSES = 6
_RANKED = 5
_VICTIMS = 4
_DETAILS = 4
_CLOSEST_LINES = 8
_SHORT_NAME = 16
_LEGEND = "alone: nodes on which nothing else is wrong"


def report(answer: Explanation, console: Console) -> None:
    width = max(min(console.width, _WIDTH), 60) if console.is_terminal else _WIDTH
    page = _ExplanationText(answer, width)
    sections = [page.headline(), page.refusals()]
    if answer.fits:
        sections += [page.ranking(), page.causes(), page.footer()]
    elif answer.state != "gone":
        sections += [page.causes(), page.closest(), page.preemption(), page.suggestions()]
        sections.append(page.footer())
    filled = filter(None, map(list, sections))
    console.print(Text("\n\n").join(map(Text("\n").join, filled)), soft_wrap=True)


class _ExplanationText:
    def __init__(self, answer: Explanation, width: int) -> None:
        self._answer = answer
        self._width = width
        self._nodes = {node.name: node for node in answer.nodes}
        self._fitting = [node for node in answer.nodes if node.fits]

    def headline(self) -> Iterator[Text]:
        answer = self._answer
        yield self._line(self._verdict(), style="bold green" if answer.fits else "bold red")
        yield from map(self._line, answer.notes)

    def refusals(self) -> Iterator[Text]:
        answer = self._answer
        if answer.refusals:
            yield _heading("Held back on every node")
            for refusal in answer.refusals:
                yield self._line(f"{refusal.message} ({refusal.plugin})", "  ")
                yield from (self._line(fact, "    ") for fact in refusal.facts[:_DETAILS])
            otherwise = [node.name for node in answer.nodes if not node.details]
            if otherwise:
                yield self._line(f"Nothing else is wrong on {some(otherwise)}.", "  ", "dim")

    def ranking(self) -> Iterator[Text]:
        answer, shown = self._answer, self._fitting[:_RANKED]
        chosen = self._nodes.get(answer.node or "")
        if chosen and chosen.fits and chosen not in shown:
            shown = [*shown[:-1], chosen]
        if not shown:
            return
        names = [plain(node.name) for node in shown]
        label = max(len("Score x weight"), *map(len, shown[0].scores), 0) + 6
        lettered = label + sum(map(_column_width, names)) > self._width
        heads = list(ascii_uppercase[: len(shown)]) if lettered else names

        def row(title: str, cells: list[str], style: str = "") -> Text:
            text = Text(plain(title).ljust(label), style)
            for node, head, cell in zip(shown, heads, cells, strict=True):
                text.append(
                    padded("", _column_width(head) - width_of(cell)) + cell,
                    "green" if node is chosen else "",
                )
            return text

        yield row("Score x weight", heads, "bold")
        for plugin in shown[0].scores:
            cells = [str(node.scores[plugin]) for node in shown]
            decisive = len(set(cells)) > 1
            yield row(f"  {plugin} x{answer.weights[plugin]}", cells, "" if decisive else "dim")
        yield row("  Total", [str(node.score) for node in shown], "bold")
        yield row("  Rank", [f"{self._rank(node):,}" for node in shown])
        percents = [node.load.percent if node.load else {} for node in shown]
        for resource in dict.fromkeys(resource for each in percents for resource in each):
            cells = [f"{each[resource]:.0f}%" if resource in each else "-" for each in percents]
            yield row(f"Measured {resource_name(resource)}", cells)
        for head, name in zip(heads, names, strict=True) if lettered else ():
            yield Text(f"  {head} = {name}")

    def causes(self) -> Iterator[Text]:
        causes = self._answer.causes
        if not causes:
            return
        ruled_out = sum(bool(node.details) for node in self._answer.nodes)
        yield _heading(f"What rules out {counted(ruled_out, 'node')}", _LEGEND)
        yield Text("  NODES  ALONE  REASON", "dim")
        # A rare cause that alone blocks a node says more than a common one that never does.
        kept = sorted(causes, key=lambda cause: not cause.only)[:_CAUSES]
        for cause in (each for each in causes if each in kept):
            counts = f"{cause.nodes:7,}{cause.only:7,}  "
            whole = f"{cause.title}: {cause.note}"
            if len(counts + whole) <= self._width:
                yield self._line(whole, counts, lead=len(cause.title))
            else:
                yield self._line(cause.title, counts, lead=len(cause.title))
                yield self._line(cause.note, " " * len(counts) + "  ")
        if rest := [cause.title for cause in causes if cause not in kept]:
            yield self._line(f"Also: {some(rest)}", " " * 16, "dim")

    def closest(self) -> Iterator[Text]:
        misses = self._answer.closest
        if misses:
            yield _heading("Closest nodes")
        width = max((width_of(plain(miss.node)) for miss in misses), default=0)
        used = 0
        for miss in misses:
            block = Text("\n").join(self._near_miss(miss, width))
            used += len(block.split())
            if miss is misses[0] or used <= _CLOSEST_LINES:
                yield block

    def _near_miss(self, miss: NearMiss, width: int) -> Iterator[Text]:
        name = plain(miss.node)
        lines = [detail.text for detail in self._nodes[miss.node].details]
        if len(lines) > _DETAILS:
            lines[_DETAILS - 1 :] = [f"and {len(lines) - _DETAILS + 1} more reasons"]
        alike = f"and {counted(miss.alike, 'node')} like it" if miss.alike else ""
        if width > _SHORT_NAME:
            yield Text.assemble(f"  {name}", (alike and f" ({alike})", "dim"))
            yield from (self._line(line, "    ") for line in lines)
            return
        for line in lines:
            yield self._line(line, f"  {padded(name, width)}  ")
            name = ""
        if alike:
            yield self._line(f"({alike})", " " * (width + 4), "dim")

    def preemption(self) -> Iterator[Text]:
        plan = self._answer.preemption
        if plan is None:
            return
        yield self._line(f"Preemption {plan.message}.", lead=len("Preemption"))
        for victim in plan.victims[:_VICTIMS]:
            budget = ", against its PodDisruptionBudget" if victim.breaks_budget else ""
            where = f" on {victim.node}" if victim.node != plan.node else ""
            yield self._line(f"{victim.pod}{where}, priority {victim.priority}{budget}", "  ")
        if len(plan.victims) > _VICTIMS:
            yield Text(f"  and {len(plan.victims) - _VICTIMS:,} more")

    def suggestions(self) -> Iterator[Text]:
        suggestions = self._answer.suggestions
        if not suggestions:
            if not self._answer.refusals:
                yield Text("No small change to the pod or to one node would make it fit.")
            return
        yield _heading("Any one of these would make it fit", "each verified in a trial")
        for number, each in enumerate(suggestions, 1):
            outcome = self._outcome(each)
            yield self._line(f"{each.text[0].upper()}{each.text[1:]}. {outcome}", f"  {number}. ")

    def footer(self) -> Iterator[Text]:
        yield self._line(self._answer.configuration, "Configuration: ", "dim")
        if unread := [n.name for n in self._answer.nodes if n.load and n.load.state != "fresh"]:
            yield self._line(some(unread), "No fresh reading of load: ", "yellow")
        prefix = "Not evaluated: "
        for why, skipped in groupby(self._answer.not_evaluated, lambda each: each.why):
            names = ", ".join(each.name for each in skipped)
            yield self._line(f"{names} ({why})", prefix, "yellow")
            prefix = " " * len(prefix)

    def _outcome(self, suggestion: Suggestion) -> str:
        edited = [each for each in suggestion.actions if each.kind != "Node" and each.patch]
        anew = any(action.verb == "recreate" for action in edited)
        if self._answer.gang is None:
            return f"{'A new pod' if anew else 'It'} then fits on {suggestion.node}."
        members = f"With that in {counted(len(edited), 'new pod' if anew else 'pod')}, the"
        return f"{members if len(edited) > 1 else 'The'} gang starts."

    def _verdict(self) -> str:
        answer, total = self._answer, counted(len(self._nodes), "node")
        if answer.state == "gone":
            return f"{answer.pod} is gone. {answer.message}"
        fits_on = f"fits on {len(self._fitting):,} of {total}"
        if answer.state in ("bound", "finished") and answer.node:
            verb = "is bound to" if answer.state == "bound" else "has finished on"
            return f"{answer.pod} {verb} {answer.node}. {self._in_hindsight(answer.node)}"
        if answer.node and answer.gang:
            return f"{answer.pod} would go to {answer.node}, starting with gang {answer.gang}."
        if answer.node:
            best = self._nodes[answer.node].score
            tied = sum(node.score == best for node in self._fitting) - 1
            tie = f", or one of {counted(tied, 'other')} with the same score" if tied else ""
            return f"{answer.pod} {fits_on}. It would go to {answer.node}{tie}."
        stays = {"pending": "is Pending", "finished": "ended"}.get(answer.state, "would be Pending")
        if answer.preemption and answer.preemption.node:
            return f"{answer.pod} {stays}: it {fits_on} now, but preemption makes room."
        if answer.refusals:
            why = "its gang cannot start" if answer.gang else "it is held back"
            return f"{answer.pod} {stays}: {why}."
        return f"{answer.pod} {stays}: it {fits_on}."

    def _in_hindsight(self, name: str) -> str:
        node = self._nodes.get(name)
        if node is None:
            return "That node is not among those considered."
        if node.fits:
            rank, count = self._rank(node), len(self._fitting)
            return f"Today that node would rank {rank:,} of the {count:,} that fit."
        why = [detail.text for detail in node.details] or node.reasons
        return f"Today it would not be placed there: {listed(why)}."

    def _rank(self, node: NodeVerdict) -> int:
        return 1 + sum((other.score or 0) > (node.score or 0) for other in self._fitting)

    def _line(self, text: str, prefix: str = "", style: str = "", lead: int = 0) -> Text:
        """Wrapped under `prefix`, never inside a name. The first `lead` characters are bold."""
        wrapped = textwrap.fill(
            plain(text),
            self._width,
            initial_indent=prefix,
            subsequent_indent=" " * width_of(prefix),
            break_long_words=False,
            break_on_hyphens=False,
        )
        line = Text(wrapped, style)
        line.stylize("bold", len(prefix), len(prefix) + lead)
        return line


def _heading(title: str, aside: str = "") -> Text:
    return Text.assemble((title, "bold"), (f" ({aside})" if aside else "", "dim"))


def _column_width(head: str) -> int:
    return max(width_of(head), 5) + 2
