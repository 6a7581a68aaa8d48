"""A mistake gives one message and exit status 2. With JSON logs, every fatal message is JSON."""

import json
import subprocess
import sys

import pytest

from berth.sandbox.process import LOOPBACK, free_port

MISTAKES = {
    "misspelt config": ({"config": {"profile": []}}, "profiles"),
    "unsafe Lease, turned on by flag": (
        {
            "config": {"leaderElection": {"leaderElect": False, "leaseDuration": "5s"}},
            "flags": ["--leader-elect"],
        },
        "5s must be longer than renewDeadline",
    ),
    "unknown preset": ({"flags": ["--preset=binpak"]}, "binpack"),
    "bad selector": ({"flags": ["--node-selector=a b"]}, "a b"),
    "terminal escape": ({"flags": ["--kubeconfig=/absent/\x1b[2J"]}, "\\x1b[2J"),
    "name that is not UTF-8": ({"flags": ["--kubeconfig=/absent/\udcff"]}, "\\udcff"),
    "address with no port": ({"flags": [f"--listen={LOOPBACK}"]}, "is not HOST:PORT"),
    "bad token": ({"login": {"token": "wrong"}}, "401"),
    "no server": ({"login": {"server": f"https://{LOOPBACK}:{free_port()}"}}, "is unreachable"),
}


@pytest.mark.parametrize("log_format", ["text", "json"])
@pytest.mark.parametrize(("mistake", "text"), MISTAKES.values(), ids=MISTAKES)
def test_one_message(start_berth, control_plane, mistake, text, log_format):
    berth = start_berth(
        f"--log-format={log_format}",
        *mistake.get("flags", ()),
        config=mistake.get("config"),
        kubeconfig=control_plane.write_kubeconfig(**mistake.get("login", {})),
        elect=True,
        wait=False,
    )
    assert berth.exit_status() == 2
    (line,) = berth.output.splitlines()
    if log_format == "json":
        record = json.loads(line)
        assert record["level"] == "error"
        assert text in ascii(record["message"])
    else:
        assert line.startswith("berth: ")
        assert text in line


CRASHES = {
    "at start": "import sys; sys.exit('a bug')",
    "later": """
import berth
from berth.runtime.loop import SchedulingLoop

async def run(self):
    raise RuntimeError('a bug')

SchedulingLoop.run = run

@berth.node_filter("were refused")
def anywhere(pod, node):
    return True
""",
}


@pytest.mark.parametrize("source", CRASHES.values(), ids=CRASHES)
def test_a_crash_is_a_json_line(start_berth, tmp_path, source):
    (plugin := tmp_path / "crash.py").write_text(source)
    berth = start_berth("--log-format=json", f"--plugin={plugin}", wait=False)
    assert berth.exit_status() == 1
    *_, last = map(json.loads, berth.output.splitlines())
    assert last["level"] == "error"
    assert "a bug" in last["message"]
    assert "crash.py" in last["traceback"]


def test_a_signal_is_no_crash(start_berth):
    berth = start_berth("--log-format=json")
    assert berth.terminate() == 0
    assert {json.loads(line)["level"] for line in berth.output.splitlines()} == {"info"}


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "berth", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"kubernetes", "kopf", "aiohttp"}
    assert "Schedule pods" in result.stdout
