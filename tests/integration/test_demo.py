import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

DEMO = [sys.executable, "-m", "berth", "demo"]


@pytest.fixture(scope="module")
def screens():
    output = subprocess.run(DEMO, capture_output=True, text=True, check=True).stdout
    return output.split("$ berth queue\n")


def test_the_demo_shows_where_each_pod_went_and_why_one_is_pending(screens):
    output = screens[0]
    nodes = dict(re.findall(r"^(\S+) +\S+ CPU, .* (\S+) *$", output, re.MULTILINE))
    assert nodes["db"] == nodes["backup"] == "east-ssd"
    assert nodes["train"] == "west-gpu"
    assert nodes["cache-1"] != nodes["cache-2"]
    assert sorted(nodes[f"web-{i}"][:4] for i in "1234") == ["east", "east", "west", "west"]
    assert (
        "report is Pending: 0/4 nodes are available: "
        "1 node(s) had untolerated taint(s), 3 Insufficient cpu." in output
    )


def test_the_demo_ends_on_a_busy_queue(screens):
    _, queue = screens
    starts = re.findall(r"^\d +(\S+) .* in (\S+) +in (\S+)$", queue, re.MULTILINE)
    assert len(starts) == 4
    job, likely, latest = starts[0]
    # Like jobs ran for 130 minutes. The one in its way began 85 ago, with a limit of 240.
    assert (job, likely[:1], latest[:3]) == ("nlp/pretrain-7", "4", "2h3")
    assert "reserved" in queue
    assert "room held for gang nlp/pretrain-7" in queue
    assert re.search(r"^research +20 .*\n  nlp +8 .*\n  vision +12 .*\]\+ +8 ", queue, re.MULTILINE)
    assert max(map(len, queue.splitlines())) <= 80


def test_the_lines_that_keep_prints_work_and_ctrl_c_cleans_up():
    with subprocess.Popen([*DEMO, "--keep"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            to_paste = []
            while not (line := demo.stdout.readline()).startswith("Berth's log"):
                assert line, "the demo ended early"
                if line.startswith(("export ", "kubectl ")):
                    to_paste.append(line)
            wait = "kubectl wait pod/hello --for=condition=Ready --timeout=120s"
            script = "".join(to_paste) + wait
            pasted = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
        finally:
            demo.send_signal(signal.SIGINT)
    assert (pasted.returncode, pasted.stderr) == (0, "")
    assert "reserved" in pasted.stdout
    assert "east-gpu-4" in pasted.stdout.partition("reserved")[2]
    assert demo.returncode == 0
    assert not Path(to_paste[0].strip().removeprefix("export KUBECONFIG=")).parent.exists()
