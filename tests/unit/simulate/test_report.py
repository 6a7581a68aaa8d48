"""The page of `berth simulate --trace --report`."""

import errno
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from typer.testing import CliRunner

from berth.cli import simulate_trace
from berth.cli.main import app
from berth.cli.report.page import render_page
from berth.cli.report.series import STEPS, size_classes, use_over_time
from berth.cli.simulate_trace import Replays
from berth.model.meta import InputError
from berth.planning.replay.player import PlayedJob
from berth.planning.replay.replay import Replay
from berth.planning.replay.trace import TraceJob
from tests.support.views import gpu_node

TRACE = "job,team,submit_s,duration_s,gpus,limit_s\na,x,0,600,8,900\nb,y,60,600,8,900\n"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.attributes, self.texts = html, set(), set(), []
        self.feed(html)
        self.text = "|".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def played(team="t", submit=0, start=0, seconds=60, gpus=1, **fields):
    end = None if start is None else start + seconds
    return PlayedJob(TraceJob("j", team, submit, seconds, gpus), start, end, **fields)


def replay_of(*jobs, notes=()):
    return Replay(list(jobs), 1, 8, list(notes))


def page_of(*jobs, source="jobs.csv", notes=()):
    return Page(render_page(Replays({"default": replay_of(*jobs)}, None, list(notes)), source))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("jobs.csv").write_text(TRACE)
    Path("nodes").mkdir()
    Path("nodes/a.json").write_text(json.dumps(gpu_node("a")))
    return tmp_path


def simulate(report, *flags):
    arguments = ["simulate", "--trace=jobs.csv", "-f", "nodes", f"--report={report}", *flags]
    return CliRunner().invoke(app, arguments)


def test_the_page_has_the_runs_side_by_side_and_the_answer_is_still_printed(folder):
    result = simulate("out.html", "--add-node=a", "--output=json")
    assert (result.exit_code, json.loads(result.stdout)["summary"]["jobs"]) == (0, 2)
    page = Page(Path("out.html").read_text())
    assert "|before|after|Nodes|1|2|" in page.text
    assert "|Worst wait|9m|0s|" in page.text
    assert "|Team|before|after|x|0s|0s|y|9m|0s|" in page.text


def test_the_page_replaces_an_earlier_one_through_a_link_and_loads_nothing(folder):
    Path("old.html").touch(0o600)
    Path("out.html").symlink_to("old.html")
    assert simulate("out.html").exit_code == 0
    page = Page(Path("old.html").read_text())
    assert "|Held: 1|Started later: 0|" in page.text
    assert {"svg", "circle"} <= page.tags
    assert not re.search(r"<script|href|src=|url\(|@import|://", page.html)
    assert Path("old.html").stat().st_mode & 0o777 == 0o600
    assert len(list(folder.iterdir())) == 4


REFUSED = {
    "missing/out.html": "No such file or directory",
    "jobs.csv/out.html": "Not a directory",
    "nodes": "not a regular file",
    "-": "needs a file",
    "./jobs.csv": "would overwrite an input",
    "link.html": "would overwrite an input",
    "nodes/a.json": "would overwrite an input",
}


@pytest.mark.parametrize(("report", "why"), REFUSED.items(), ids=REFUSED)
def test_a_bad_path_is_refused_before_the_replay(folder, monkeypatch, report, why):
    Path("link.html").symlink_to("jobs.csv")
    monkeypatch.delattr(simulate_trace, "replay_all")
    error = simulate(report).exception
    assert isinstance(error, InputError)
    assert why in str(error)


def test_a_full_disk_loses_neither_the_answer_nor_the_earlier_page(folder, monkeypatch):
    def write_half(path, text, **_):
        path.write_bytes(text[:100].encode())
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("out.html").write_text("earlier")
    monkeypatch.setattr(Path, "write_text", write_half)
    result = simulate("out.html")
    assert "2 of 2 jobs started." in result.stdout
    assert str(result.exception) == "Cannot write the report out.html: No space left on device."
    assert Path("out.html").read_text() == "earlier"
    assert len(list(folder.iterdir())) == 3


NAMES = {
    "script": ("<script>alert(1)</script>",) * 2,
    "closing tags": ("</svg></title></style><img>",) * 2,
    "quotes": ("\"'&amp; $x$ {0}",) * 2,
    "long, so in a tooltip": ('" onclick="' + "x" * 50,) * 2,
    "bidi and control": ("a\u202eb\x00\x1b\udcff", r"a\u202eb\x00\x1b\udcff"),
}


@pytest.mark.parametrize(("name", "shown"), NAMES.values(), ids=NAMES)
def test_names_stay_text(name, shown):
    page = page_of(played(name), source=name, notes=[name])
    ordinary = page_of(played("t" * 50), notes=["note"])
    assert page.tags == ordinary.tags
    assert page.attributes <= ordinary.attributes
    assert page.texts.count(shown) == (4 if len(shown) <= 40 else 2)
    assert page.html.replace("\n", "").isprintable()


ODD = {
    "one job": ([played()], "No job waited for a GPU."),
    "no forecasts": ([played(start=60)], "There is no forecast to compare."),
    "zero durations": ([played(seconds=0), played(seconds=0)], "No job held a GPU"),
    "no GPUs": ([played(gpus=0)], "|0|1|0s|0s|0s|"),
    "an instant, late": ([played(submit=2**33, start=2**33, seconds=1e-5)], "GPUs in use, by"),
    "decades": ([played(seconds=2**31)], "|5000d|"),
    "none starts": ([played(start=None), played(submit=9, start=None)], "|t|0 of 2|-|-|-|"),
    "a forecast with no figure": ([played(start=9, is_sampled=True)], "1 job got no likely"),
}


@pytest.mark.parametrize(("jobs", "said"), ODD.values(), ids=ODD)
def test_an_odd_trace_makes_sense(jobs, said):
    page = page_of(*jobs)
    assert said in page.text
    assert not re.search(r"\b(nan|inf|No data)\b", page.html)


def test_each_forecast_is_a_dot_of_its_outcome():
    def forecast(likely, latest):
        return played(start=7200, is_sampled=True, likely_start=likely, latest_start=latest)

    page = page_of(forecast(4000, 7200), forecast(7000, 7100), forecast(60, None))
    assert "|Close: 2|Not close: 1|" in page.text
    assert "|Held: 1|Started later: 1|" in page.text
    assert page.html.count("<circle") == 5


def test_use_and_demand_count_evicted_runs_whole_nodes_and_jobs_that_never_start():
    quarter = STEPS // 4
    evicted = played("x", start=3 * quarter, seconds=quarter, gpus=2, evicted_runs=[(0, quarter)])
    gang = played("y", start=quarter, seconds=2 * quarter, gpus=9)
    use = use_over_time(replay_of(evicted, gang, played(submit=2 * quarter, start=None, gpus=4)))
    assert [(team, [*gpus[::quarter]]) for team, gpus in use.by_team.items()] == [
        ("y", [0, 16, 16, 0]),
        ("x", [2, 0, 0, 2]),
    ]
    assert [*use.waiting[::quarter]] == [16, 2, 6, 4]


def test_one_long_job_does_not_take_the_chart():
    jobs = played(seconds=3600, gpus=8000), played(submit=60, start=60, seconds=86_340)
    assert "Not drawn: the last 23h," in page_of(*jobs).text
    assert "Not drawn" not in page_of(*jobs, played(submit=80_000, start=80_000)).text


def test_sizes_are_classed_by_powers_of_two():
    classes = size_classes(replay_of(*(played(gpus=n) for n in (9, 0, 1, 2, 3, 4, 8, 16))))
    assert [*dict.fromkeys(classes.values())] == ["0", "1", "2", "3 to 4", "8", "9 to 16"]


def test_the_page_does_not_grow_with_the_trace():
    jobs = [
        played(f"{n % 600:0253}", n, 2 * n, is_sampled=True, likely_start=3 * n, latest_start=4 * n)
        for n in range(3000)
    ]
    page = page_of(*jobs)
    assert len(page.html) < 1_000_000
    assert page.html.count("<circle") <= 2004
    assert "|592 other teams|" in page.text
    assert "And 100 more; -o json lists all." in page.text
