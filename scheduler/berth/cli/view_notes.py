"""What a view of the cluster says about its own sources."""

from berth.cli.installed import Installed
from berth.model.wording import listed


def source_notes(installed: Installed) -> list[str]:
    notes = installed.choice.lines()
    if denied := list(dict.fromkeys(kind.title for kind in installed.snapshot.unreadable_kinds)):
        notes.append(f"You may not list {listed(denied)}, so they are taken to be absent.")
    return notes
