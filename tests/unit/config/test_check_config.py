"""`berth check-config` on flags and files. The chart's tests give it a release."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from berth.cli.main import app
from berth.model.meta import InputError
from tests.support.paths import DOCS, ROOT

HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
PLUGIN = """
import berth

class Picky(berth.Plugin):
    class Args(berth.Arguments):
        size: int = 1

    def __init__(self, *given):
        super().__init__(*given)
        print("starting")
        1 / self.args.size

    def filter(self, pod, nodes):
        return None
"""


@pytest.fixture
def check(tmp_path):
    def run(*flags, **config):
        file, plugin = tmp_path / "config.yaml", tmp_path / "picky.py"
        file.write_text(json.dumps(HEADER | config))
        plugin.write_text(PLUGIN)
        arguments = ["check-config", "--config", str(file), "--plugin", str(plugin), *flags]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


def picky(**args):
    return {"profiles": [{"pluginConfig": [{"name": "Picky", "args": args}]}]}


UNSAFE = {"leaderElection": {"leaderElect": False, "leaseDuration": "5s"}}
REFUSED = {
    "misspelt field": ([], {"profile": []}, "Did you mean 'profiles'"),
    "plugin's argument": ([], picky(size="x"), r"pluginConfig\[0\].args.size"),
    "plugin that cannot start": ([], picky(size=0), "Picky failed to start: division"),
    "plugin that is not there": (["--plugin", "absent.py"], {}, "Cannot load the plugin absent"),
    "file with no flag": (["x.yaml"], {}, "'x.yaml' follows no flag.*--config"),
    "preset": (["--preset", "binpak"], {}, "binpack"),
    "Lease that a flag turns on": (["--leader-elect"], UNSAFE, "5s must be longer"),
    "selector": (["--node-selector", "a b"], {}, "a b"),
    "rebalancing": (["--rebalance-every=1m", "--rebalance-option=min-ag=1m"], {}, "min-age"),
    "address": (["--listen=localhost"], {}, "is not HOST:PORT"),
}


@pytest.mark.parametrize(("flags", "config", "message"), REFUSED.values(), ids=REFUSED)
def test_what_run_refuses_is_refused(check, flags, config, message):
    with pytest.raises(InputError, match=message):
        check(*flags, **config)


def test_a_plugin_that_exits_does_not_pass(check, tmp_path):
    (plugin := tmp_path / "script.py").write_text("raise SystemExit(0)")
    with pytest.raises(InputError, match=r"SystemExit.*line 1"):
        check("--plugin", str(plugin))


def test_a_flag_that_run_lacks_is_refused(check):
    result = check("--rebalance-evry=1m")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "--rebalance-every" in result.stderr


def test_it_says_what_differs_from_the_preset(check):
    off = {"multiPoint": {"disabled": [{"name": "Picky"}, {"name": "NodePorts"}]}}
    profiles = [{"schedulerName": "a"}, {"schedulerName": "b", "plugins": off}]
    result = check("--kubeconfig=/absent", profiles=profiles, **UNSAFE)
    assert result.exit_code == 0
    assert re.search(
        r"Profile +a\n +adds +Picky\n.*Profile +b\n +drops +NodePorts\n", result.stdout, re.S
    )
    assert "run only one replica" in result.stdout
    [checked] = json.loads(check("-o", "json", profiles=profiles).stdout)["checked"]
    assert ["Picky" in each["plugins"] for each in checked["profiles"]] == [True, False]


def test_the_manual_shows_real_output_and_no_cluster_library_is_loaded():
    manual = (DOCS / "configuration.md").read_text()
    [(typed, shown)] = re.findall(r"\$ (berth check-config .*?)\n(.*?)```", manual, re.DOTALL)
    command = [sys.executable, "-X", "importtime", "-m", *shlex.split(typed)]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    assert done.stdout == shown
    assert not re.search(r"\| +(kubernetes|kopf|aiohttp)\b", done.stderr)


def test_a_plugin_that_failed_to_load_fails_alike_the_next_time(check):
    for _ in range(2):
        with pytest.raises(InputError, match="Cannot load the plugin nowhere"):
            check("--plugin", "nowhere.py")
