"""Which configuration is used."""

import json

import msgspec
import pytest

from berth.framework.plugin import Plugin
from berth.model.documents import read_documents
from berth.model.meta import InputError, ObjectMeta
from berth.model.selector_text import parse_selector_text
from berth.planning.explain.choice import Flags, choose, likeliest_profile
from berth.planning.explain.installs import INSTALL_LABELS, ConfigMap
from tests.support.paths import ROOT


def install(name, *profiles, **data):
    config = json.dumps({"profiles": list(profiles or [{"schedulerName": name}])})
    return ConfigMap(ObjectMeta(name, "ns"), {"config.yaml": config} | data)


def scorers(choice):
    return set(choice.settings.profiles[0].weights)


def test_the_install_with_the_pods_profile_is_chosen():
    installs = [install("web"), install("batch", preset="binpack", nodeSelector="pool=batch")]
    choice = choose(Flags(), installs, "batch")
    assert choice.description == (
        "ConfigMap ns/batch, profile batch, preset binpack, nodes with pool=batch"
    )
    assert "FullestNode" in scorers(choice)
    assert not choice.pool.matches({"pool": "web"})


LIKELIEST = {
    "no install": ([], None, ["web"], "berth"),
    "the only one, whatever its name": (["batch"], None, ["web"], "batch"),
    "the one that the files name": (["berth", "batch"], None, ["other", "batch"], "batch"),
    "the flag before the files": (["web", "batch"], "web", ["batch"], "web"),
    "the usual name": (["batch", "berth"], None, [], "berth"),
    "the first": (["web", "batch"], None, [], "web"),
}


@pytest.mark.parametrize(("installed", "flag", "named", "name"), LIKELIEST.values(), ids=LIKELIEST)
def test_which_install_is_meant_without_a_pod(installed, flag, named, name):
    installs = [ConfigMap(ObjectMeta("faulty", "ns")), *map(install, installed)]
    assert likeliest_profile(Flags(scheduler_name=flag), installs, named) == name


def test_each_flag_wins_by_itself(tmp_path):
    installs = [install("batch", preset="binpack", nodeSelector="pool=batch")]
    choice = choose(Flags(preset="default", node_selector=""), installs, "batch")
    assert choice.description == "ConfigMap ns/batch, profile batch, preset default"
    file = tmp_path / "mine.yaml"
    file.write_text("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration")
    choice = choose(Flags(config=file), installs, "batch")
    assert choice.description.startswith(f"{file}, profile berth, preset binpack, nodes with")
    with pytest.raises(InputError, match="binpack"):
        choose(Flags(preset="binpak"), installs, "batch")


def test_no_install_differs_from_none_that_may_be_read():
    assert (
        'no installed Berth has a profile "x"' in choose(Flags(), [install("y")], "x").description
    )
    choice = choose(Flags(), None, "x")
    assert (choice.description, choice.skipped[0].name) == ("preset default", "installed Berth")


class Cheapest(Plugin):
    def score(self, pod, nodes):
        return 1


def test_plugins_from_the_cluster_are_listed_unless_given_here():
    profile = {
        "schedulerName": "berth",
        "plugins": {
            "score": {"enabled": [{"name": "Cheapest", "weight": 5}]},
            "bind": {"disabled": [{"name": "*"}], "enabled": [{"name": "OwnBinder"}]},
        },
        "pluginConfig": [{"name": "Cheapest", "args": {}}],
    }
    installs = [install("berth", profile, plugins="/etc/berth/plugins/cheap.py\n")]
    names = [each.name for each in choose(Flags(), installs, "berth").skipped]
    assert names == ["Cheapest", "OwnBinder", "/etc/berth/plugins/cheap.py"]
    choice = choose(Flags(plugins=[Cheapest], plugin_sources=["./cheap.py"]), installs, "berth")
    assert [each.name for each in choice.skipped] == ["OwnBinder"]
    assert choice.settings.profiles[0].weights["Cheapest"] == 5


@pytest.mark.parametrize(
    "text", ["", "[", "- 1", "profiles: 3", "profiles: [{plugins: 3}]", "fromTheFuture: 1"]
)
def test_a_faulty_install_is_reported_and_passed_over(text):
    faulty = ConfigMap(ObjectMeta("faulty", "ns"), {"config.yaml": text})
    choice = choose(Flags(), [faulty, install("berth")], "berth")
    assert choice.description.startswith("ConfigMap ns/berth")
    assert [each.name for each in choice.skipped] == ["ConfigMap ns/faulty"]


def test_the_charts_config_map_is_understood():
    documents = read_documents(ROOT / "deploy" / "berth.yaml", 1 << 20)
    labels = parse_selector_text(INSTALL_LABELS)
    found = [
        msgspec.convert(each.content, ConfigMap)
        for each in documents
        if each.content["kind"] == "ConfigMap"
        and labels.matches(each.content["metadata"]["labels"])
    ]
    choice = choose(Flags(), found, "berth")
    assert choice.description == "ConfigMap berth-system/berth, profile berth, preset default"
    assert choice.skipped == []
