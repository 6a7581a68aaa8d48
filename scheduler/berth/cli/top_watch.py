"""`berth top --watch`: looks at the cluster again and again, through outages, until Ctrl-C."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from rich.live import Live
from rich.text import Text

from berth.cli.options import Output
from berth.cli.tables import wrapped
from berth.cli.text import console, plain_lines
from berth.cli.top_output import Frame, as_json, drawn
from berth.model.meta import InputError
from berth.model.wording import rfc3339

_LEAST_PAUSE_SECONDS = 2.0
_LONGEST_PAUSE_AFTER_FAILURE = 5.0
_PAUSE_RATIO = 4
"""Each look lists every pod, so a large cluster is asked less often."""


def keep_showing(look: Callable[[], Frame], output: Output) -> None:
    with suppress(KeyboardInterrupt):
        frames = _frames(look)
        if output is Output.TEXT and console().is_terminal and not console().is_dumb_terminal:
            _redraw(frames)
        else:
            _append(frames, output)


def _frames(look: Callable[[], Frame]) -> Iterator[tuple[Frame, str]]:
    """The latest frame, and why there is no newer one. A failure at the start is raised."""
    frame = None
    while True:
        began, problem = time.monotonic(), ""
        try:
            frame = look()
        except InputError as error:
            if frame is None:
                raise
            problem = f"Trying again. {error}"
        pause = max(_PAUSE_RATIO * (time.monotonic() - began), _LEAST_PAUSE_SECONDS)
        yield frame, problem
        time.sleep(min(pause, _LONGEST_PAUSE_AFTER_FAILURE) if problem else pause)


def _redraw(frames: Iterator[tuple[Frame, str]]) -> None:
    with Live(console=console(), screen=True, auto_refresh=False) as live:
        for frame, problem in frames:
            heading = wrapped([f"As of {rfc3339(frame.at)}. {problem or 'Ctrl-C ends it.'}"])
            top = Text("\n".join(heading), style="red" if problem else "")
            live.update(Text.assemble(top, "\n\n", drawn(frame)), refresh=True)


def _append(frames: Iterator[tuple[Frame, str]], output: Output) -> None:
    """For a pipe: one frame after another, and in JSON one a line."""
    told = ""
    for frame, problem in frames:
        if problem and problem != told:
            print(f"berth: {plain_lines(problem)}", file=sys.stderr)
        elif not problem and output is Output.JSON:
            print(json.dumps(as_json(frame)), flush=True)
        elif not problem:
            print(f"As of {rfc3339(frame.at)}", drawn(frame).plain, "", sep="\n", flush=True)
        told = problem
