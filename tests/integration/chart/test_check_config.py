"""`berth check-config` on what `helm template` prints."""

import json

import pytest
from typer.testing import CliRunner

from berth.cli.main import app
from berth.model.meta import InputError
from tests.integration.chart.helm import only, render
from tests.support.paths import ROOT

CHEAPEST = ROOT / "examples/plugins/cheapest_node.py"
EXISTING = {"plugins": {"existingConfigMap": {"name": "mine", "files": [CHEAPEST.name]}}}


def check(manifests, *flags):
    arguments = ["check-config", "-f", "-", *flags]
    return CliRunner().invoke(app, arguments, json.dumps(manifests), catch_exceptions=False).stdout


def test_the_release_is_checked_with_its_flags_and_its_plugins():
    values = {
        "preset": "gpu",
        "nodePool": "pool=batch",
        "rebalance": {"enabled": True},
        "plugins": {"files": {"cheap": CHEAPEST.read_text()}},
    }
    words = " ".join(check(render(values=values)).split())
    assert words.startswith(
        "Deployment berth-system/berth is valid. Preset gpu Profile berth adds "
    )
    assert words.endswith("Nodes pool=batch Lease berth Rebalancing every 10m")


FAULTS = {
    "config": (
        {"config": {"profiles": [{"pluginConfig": [{"name": "Absent"}]}]}},
        ": /etc/berth/config/config.yaml: profiles",
    ),
    "plugin": ({"plugins": {"files": {"a": "1 / 0"}}}, r"\(/etc/berth/plugins/a.py, line 1\)"),
    "extraArgs": ({"extraArgs": ["--scheduler-name=a b"]}, "'a b' is not a name"),
    "plugin that is not in the files": (EXISTING, "give your copy of cheapest_node.py"),
}


@pytest.mark.parametrize(("values", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_as_the_pod_would_name_it(values, message):
    with pytest.raises(InputError, match=f"^Deployment berth-system/berth.*{message}"):
        check(render(values=values))


def test_an_own_copy_stands_in_and_a_part_of_a_release_does_not_pass():
    release = render(values=EXISTING)
    assert "adds" in check(release, "--plugin", str(CHEAPEST))
    config = only(release, "ConfigMap", "config")
    with pytest.raises(InputError, match="no Deployment of Berth"):
        check([config])
    config["data"]["../escaped.py"] = ""
    with pytest.raises(InputError, match="cannot be the key"):
        check(release, "--plugin", str(CHEAPEST))
