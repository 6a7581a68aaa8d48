"""The chart and the files beside it, with no cluster."""

import json
import re
import shutil
import subprocess
import tomllib

import pytest
import yaml

from berth.config.presets import PRESETS, settings_from
from berth.config.registry import OPTIONAL
from berth.config.schema import Configuration
from berth.planning.snapshot import kinds_read
from berth.sandbox.binaries import install
from tests.integration.chart.helm import (
    HelmError,
    helm,
    only,
    plain_manifests,
    render,
    rights,
)
from tests.integration.chart.pods import arguments_with_mounts, pod_template
from tests.support.extenders import section
from tests.support.load import load_aware
from tests.support.paths import CHART, ROOT

MONITORING = f"--values={CHART / 'values-kube-prometheus-stack.yaml'}"
EVERY_OPTION = {"networkPolicy": {"enabled": True}, "plugins": {"files": {"a": "pass"}}}


def config_of(objects):
    return yaml.safe_load(only(objects, "ConfigMap", "config")["data"]["config.yaml"])


def profiles(*names):
    return {"profiles": [{"schedulerName": name} if name else {} for name in names]}


def test_the_chart_passes_helm_lint():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, MONITORING, values=EVERY_OPTION)


def test_the_workflows_pass_actionlint():
    workflows = sorted((ROOT / ".github" / "workflows").iterdir())
    command = [install("actionlint") / "actionlint", "-shellcheck=", "-pyflakes=", *workflows]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_the_plain_manifests_have_not_drifted():
    committed = (ROOT / "deploy" / "berth.yaml").read_text()
    same = list(yaml.safe_load_all(committed)) == list(yaml.safe_load_all(plain_manifests()))
    assert same, "deploy/berth.yaml differs from the chart. Run: make deploy"


def test_the_chart_has_the_version_of_the_package():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (version, version)


def test_the_schema_knows_every_preset_and_config_field():
    schema = json.loads((CHART / "values.schema.json").read_text())["properties"]
    assert set(schema["preset"]["enum"]) == set(PRESETS)
    assert set(schema["config"]["properties"]) == set(Configuration.__struct_encode_fields__)


def test_the_role_lists_and_watches_exactly_what_some_configuration_reads():
    everything = {"multiPoint": {"enabled": [{"name": plugin.name} for plugin in OPTIONAL]}}
    settings = [settings_from({"profiles": [{"plugins": everything}]}, name) for name in PRESETS]
    needed = {
        (verb, kind.api_version.rpartition("/")[0], kind.plural)
        for kind in kinds_read(*settings)
        for verb in ("list", "watch")
    }
    granted = rights(only(render(), "ClusterRole", "scheduler"))
    assert {right for right in granted if right[0] in ("list", "watch")} == needed


REFUSED = {
    "a misspelt value": ({"replicaCount": 3}, "replicaCount"),
    "an unknown preset": ({"preset": "fast"}, "/preset"),
    "a pool as a map": ({"nodePool": {"pool": "batch"}}, "/nodePool"),
    "a pool of two lines": ({"nodePool": "a\nkind: Secret"}, "/nodePool"),
    "a tag that YAML made a number": ({"image": {"tag": 1.1}}, "/image/tag"),
    "a tag in the repository": ({"image": {"repository": "berth:dev"}}, "/image/repository"),
    "a scheduler name with a space": ({"schedulerName": "my berth"}, "/schedulerName"),
    "the default scheduler's name": ({"config": profiles("default-scheduler")}, "Choose another"),
    "a misspelt config field": ({"config": {"profile": []}}, "'profile'"),
    "an extender as a URL": ({"config": {"extenders": ["http://x"]}}, "/config/extenders"),
    "a second profile with no name": ({"config": profiles("a", "")}, "profiles[1] needs"),
    "two profiles of one name": ({"config": profiles("a", "a")}, "profiles[1] needs"),
    "no election": ({"config": {"leaderElection": {"leaderElect": False}}}, "must stay on"),
    "another Lease": ({"config": {"leaderElection": {"resourceName": "x"}}}, "names the Lease"),
    "a kubeconfig": ({"config": {"clientConnection": {"kubeconfig": "x"}}}, "ServiceAccount"),
    "a plugin in a folder": ({"plugins": {"files": {"a/b.py": "pass"}}}, "a/b.py"),
    "one plugin twice": ({"plugins": {"files": {"a": "1", "a.py": "2"}}}, "a.py twice"),
    "a ConfigMap with no files": ({"plugins": {"existingConfigMap": {"name": "x"}}}, "needs both"),
}


@pytest.mark.parametrize(("values", "message"), REFUSED.values(), ids=REFUSED)
def test_bad_values_are_refused(values, message):
    with pytest.raises(HelmError, match=re.escape(message)):
        render(values=values)


def test_extenders_get_their_files_and_only_measured_load_gets_the_metrics_api():
    mount, volume = {"name": "tls", "mountPath": "/tls"}, {"name": "tls", "secret": {}}
    config = {"extenders": [section()], "profiles": [load_aware()]}
    objects = render(
        values={"config": config, "extraVolumes": [volume], "extraVolumeMounts": [mount]}
    )
    [spec] = (each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Deployment")
    assert (spec["volumes"][-1], spec["containers"][0]["volumeMounts"][-1]) == (volume, mount)
    assert config_of(objects)["extenders"] == [section()]
    assert (str(objects).count("metrics.k8s.io"), "metrics.k8s.io" in str(render())) == (2, False)


NAMES = {
    "the usual release": ("berth", {}, ["berth"]),
    "another release": ("gpu", {}, ["gpu-berth"]),
    "a Service cannot begin with a digit": ("2nd", {}, ["berth-2nd"]),
    "a PriorityClass cannot begin with system-": ("system", {}, ["berth-system"]),
    "the value": ("gpu", {"schedulerName": "Ours"}, ["Ours"]),
    "an unnamed first profile": ("berth", {"config": profiles("", "b")}, ["berth", "b"]),
    "named profiles": ("berth", {"config": profiles("a", "b")}, ["a", "b"]),
    "the value renames": ("x", {"schedulerName": "c", "config": profiles("a", "b")}, ["c", "b"]),
    "the value is there": ("x", {"schedulerName": "b", "config": profiles("a", "b")}, ["a", "b"]),
}


@pytest.mark.parametrize(("release", "values", "names"), NAMES.values(), ids=NAMES)
def test_every_profile_is_named(release, values, names):
    objects = render(release=release, values=values)
    assert [profile["schedulerName"] for profile in config_of(objects)["profiles"]] == names
    assert only(objects, "Pod")["spec"]["schedulerName"] == values.get("schedulerName", names[0])


def test_the_config_map_describes_the_release(tmp_path):
    plugins = {
        "files": {"b.py": "pass", "a": "pass"},
        "existingConfigMap": {"name": "mine", "files": ["c.py"]},
        "modules": ["acme.d"],
    }
    config = {"leaderElection": {"leaseDuration": "30s"}, "podMaxBackoffSeconds": 2_000_000}
    values = {"preset": "gpu", "nodePool": "zone in (a,b),!web", "plugins": plugins}
    objects = render(values=values | {"config": config})

    data = only(objects, "ConfigMap", "config")["data"]
    assert (data["preset"], data["nodeSelector"]) == ("gpu", "zone in (a,b),!web")
    assert data["plugins"] == "a.py\nb.py\nc.py\nacme.d"
    settings = settings_from(config_of(objects))
    assert (settings.max_backoff_seconds, settings.leader_election.lease_seconds) == (2_000_000, 30)

    mine = {"kind": "ConfigMap", "metadata": {"name": "mine"}, "data": {"c.py": "pass"}}
    arguments = arguments_with_mounts([*objects, mine], tmp_path)
    loaded = [each.removeprefix("--plugin=") for each in arguments if each.startswith("--plugin=")]
    assert loaded == [
        *sorted(map(str, tmp_path.rglob("[ab].py"))),
        *map(str, tmp_path.rglob("c.py")),
        "acme.d",
    ]
    assert {"--preset=gpu", "--node-selector=zone in (a,b),!web"} <= set(arguments)


def test_text_in_values_stays_text(tmp_path):
    awkward = '\ufeff  # é {{ .Release }} "\\n"\r\n---\r\nkind: Secret\n\tyes: 😀\n\n'
    (tmp_path / "plugin.py").write_bytes(awkward.encode())
    values = {
        "schedulerName": "true",
        "nodePool": "!no",
        "podAnnotations": {"note": awkward},
        "podLabels": {"on": "1.10", "app.kubernetes.io/name": "other"},
        "extraArgs": [awkward],
    }
    flag = f"--set-file=plugins.files.123={tmp_path / 'plugin.py'}"
    objects = render(flag, release="123", namespace="456", values=values)

    assert only(objects, "ConfigMap", "plugins")["data"] == {"123.py": awkward}
    assert config_of(objects)["profiles"] == [{"schedulerName": "true"}]
    assert config_of(objects)["leaderElection"]["resourceNamespace"] == "456"
    template = pod_template(objects)
    assert template["metadata"]["annotations"]["note"] == awkward
    assert template["spec"]["containers"][0]["args"][-1] == awkward
    expected = {
        "on": "1.10",
        "app.kubernetes.io/name": "berth",
        "app.kubernetes.io/instance": "123",
    }
    assert expected.items() <= template["metadata"]["labels"].items()


def test_a_change_of_config_or_plugin_rolls_the_pods():
    def template(**change):
        return pod_template(render(values=EVERY_OPTION | change))

    before = template()
    assert template(replicas=3) == before
    assert template(config={"podMaxBackoffSeconds": 5}) != before
    assert template(plugins={"files": {"a": "pass  # edited"}}) != before


@pytest.mark.parametrize("other", [{"release": "gpu"}, {"namespace": "other"}], ids=str)
def test_two_releases_share_no_object_dashboard_or_alert(other, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "berth")
    panels = [{"legendFormat": "{{ pod }}"}]
    (chart / "files" / "dashboard.json").write_text(json.dumps({"uid": "a", "panels": panels}))
    alerts = {"groups": [{"name": "a", "rules": [{"expr": 'absent(up{job="berth"})'}]}]}
    (chart / "files" / "alerts.yaml").write_text(yaml.safe_dump(alerts))

    def claims(objects):
        ((file, text),) = only(objects, "ConfigMap", "monitoring")["data"].items()
        dashboard = json.loads(text)
        assert dashboard["panels"] == panels
        groups = only(objects, "PrometheusRule")["spec"]["groups"]
        return {
            *((o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]) for o in objects),
            *(rule["expr"] for group in groups for rule in group["rules"]),
            *(file, dashboard["uid"], dashboard["title"]),
        }

    flags = (MONITORING, "--set=installCRDs=false")
    first, second = (
        render(*flags, chart=chart, values=EVERY_OPTION, **where) for where in ({}, other)
    )
    assert not claims(first) & claims(second)


def test_a_dashboard_opens_on_its_own_release():
    objects = render(MONITORING, release="gpu", namespace="ml")
    (text,) = only(objects, "ConfigMap", "monitoring")["data"].values()
    variables = json.loads(text)["templating"]["list"]
    chosen = {each["name"]: each["current"]["value"] for each in variables if "current" in each}
    assert chosen == {"job": only(objects, "Service")["metadata"]["name"], "namespace": "ml"}


def test_argo_cd_is_told_to_leave_the_definitions_alone():
    definitions = [each for each in render() if each["kind"] == "CustomResourceDefinition"]
    hooks = [each["metadata"]["annotations"]["argocd.argoproj.io/hook"] for each in definitions]
    assert hooks == ["Skip", "Skip"]


def test_selectors_find_berth_and_not_the_test_pod():
    objects = render(MONITORING, values=EVERY_OPTION)
    service, monitor = only(objects, "Service"), only(objects, "ServiceMonitor")["spec"]
    for selector in (
        service["spec"]["selector"],
        only(objects, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"],
        only(objects, "NetworkPolicy")["spec"]["podSelector"]["matchLabels"],
    ):
        assert selector.items() <= pod_template(objects)["metadata"]["labels"].items()
        assert not selector.items() <= only(objects, "Pod")["metadata"]["labels"].items()
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


@pytest.mark.parametrize(
    ("values", "defined", "writes"),
    [
        ({"volcanoCRDs": None}, 0, False),  # As in values reused from before it existed.
        ({"volcanoCRDs": True}, 2, False),
        ({"schedulerName": "volcano"}, 2, True),
        ({"schedulerName": "volcano", "installCRDs": False}, 0, True),
    ],
)
def test_volcanos_definitions_and_writes_come_only_when_wanted(values, defined, writes):
    objects, group = render(values=values), "scheduling.volcano.sh"
    assert sum(each["metadata"]["name"].endswith(group) for each in objects) == defined
    assert (
        ("patch", group, "podgroups") in rights(only(objects, "ClusterRole", "scheduler"))
    ) == writes
