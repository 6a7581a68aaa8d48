"""What a view of the cluster says about its own sources."""

from berth.cli.installed import Installed
from berth.model.wording import listed
from berth.planning.explain.blind_spots import unasked_notes


def source_notes(installed: Installed, *, polled: bool = False) -> list[str]:
    notes = [*installed.choice.lines(), *unasked_notes(installed.choice.settings, polled=polled)]
    if denied := list(dict.fromkeys(kind.title for kind in installed.snapshot.unreadable_kinds)):
        notes.append(f"You may not list {listed(denied)}, so they are taken to be absent.")
    return notes
