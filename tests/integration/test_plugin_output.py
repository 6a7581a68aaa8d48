"""What a plugin prints goes to stderr, and never into a command's answer."""

import json
import subprocess
import sys

import pytest

from tests.support.manifests import node, pod
from tests.support.paths import ROOT

PLUGIN = """
import berth

print("chatter at import")

class Chatty(berth.Plugin):
    def __init__(self, args, context):
        super().__init__(args, context)
        print("chatter in init")

    def filter(self, pod, nodes):
        print("chatter in filter")
        return ()
"""
REBALANCE = ["rebalance", "-f", ROOT / "examples/rebalance.yaml"]


@pytest.fixture
def run(control_plane, tmp_path):
    (plugin := tmp_path / "chatty.py").write_text(PLUGIN)

    def run(*arguments):
        flags = [f"--plugin={plugin}", f"--kubeconfig={control_plane.kubeconfig}"]
        command = [sys.executable, "-m", "berth", *arguments, *flags]
        return subprocess.run(command, capture_output=True, text=True, check=True)

    return run


@pytest.mark.parametrize(
    "command", [["explain", "web"], ["simulate", "--from-cluster"], REBALANCE], ids=lambda c: c[0]
)
def test_json_stays_valid(api, run, command):
    api.create_all([node("n1"), pod("web")])
    done = run(*command, "-o", "json")
    assert json.loads(done.stdout)
    assert set(done.stderr.splitlines()) == {
        "chatter at import",
        "chatter in init",
        "chatter in filter",
    }


def test_a_plan_printed_between_hooks_stays_on_stdout(run):
    done = run(*REBALANCE)
    assert done.stdout.startswith("POD")
    assert "chatter" not in done.stdout
