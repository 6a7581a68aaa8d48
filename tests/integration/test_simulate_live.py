"""`berth simulate` against a real cluster, and against what `berth run` then does there."""

import json

import pytest
from typer.testing import CliRunner

from berth.cli.main import app
from berth.model.kinds import NODES, PODS
from berth.model.meta import InputError
from berth.planning.explain.installs import INSTALL_LABELS
from berth.planning.simulation.outcome import simulate
from tests.parity.dice import Dice
from tests.parity.random_clusters import placement_scenario
from tests.parity.scenario import pod_key
from tests.support.manifests import manifest, namespace, node, pod, priority_class
from tests.support.simulation import KINDS, SETTINGS, applied, deployment, simulated
from tests.support.waiting import wait_for

RBAC = "rbac.authorization.k8s.io"


def cluster_without_ties(seed):
    """The live scheduler breaks ties at random, so only a cluster with none can be foretold."""
    dice = Dice(seed)
    while True:
        scenario = placement_scenario(Dice(dice.random()), "cluster", 12)
        for each in scenario.objects:
            each["metadata"].pop("deletionTimestamp", None)
            if "template" in each.get("spec", ()):
                each["spec"]["replicas"] = 0
        for each in scenario.probes:
            for owner in each["metadata"].get("ownerReferences", ()):
                owner["name"] = "absent"  # Or else it would scale the pod away.
            each["spec"]["schedulerName"] = "berth"
        snapshot = applied(*scenario.objects, *scenario.probes)
        runs = (simulate(snapshot, SETTINGS, n, lambda *_: None).placed for n in range(25))
        first = next(runs)
        if 6 <= len(first) < 12 and len(snapshot.of(NODES)) > 3 and all(r == first for r in runs):
            return scenario.objects, scenario.probes


def wait_until_as_predicted(api, prediction):
    expected = prediction["placed"] | dict.fromkeys(prediction["pending"], "refused")

    def fate(made):
        conditions = made["status"].get("conditions", ())
        refused = any(each.get("reason") == "Unschedulable" for each in conditions)
        return made["spec"].get("nodeName") or ("refused" if refused else "untried")

    def settled():
        fates = {pod_key(each): fate(each) for each in api.list("Pod") if pod_key(each) in expected}
        waiting = any(fates[key] in ("untried", "refused") for key in prediction["placed"])
        return not waiting and "untried" not in fates.values() and fates

    assert wait_for(settled, f"the pods to settle as {expected}") == expected


@pytest.mark.parametrize("seed", range(3))
def test_the_live_scheduler_does_what_was_simulated(api, control_plane, start_berth, seed):
    manifests, probes = cluster_without_ties(seed)
    from_files = simulated(stdin=manifests + probes)
    api.create_all(each for each in manifests if not each["metadata"].get("namespace"))
    api.create_all(each for each in manifests if each["metadata"].get("namespace"))
    for each in probes:  # Pods of one priority are placed in the order of their creation.
        api.create(each)
    from_cluster = simulated("--from-cluster", "--kubeconfig", control_plane.kubeconfig)
    assert (from_files["placed"], from_files["pending"]) == (
        from_cluster["placed"],
        from_cluster["pending"],
    )
    start_berth()
    wait_until_as_predicted(api, from_cluster)


def test_the_live_scheduler_preempts_what_was_simulated(api, control_plane, start_berth, kubelet):
    api.create_all(priority_class(f"class-{value}", value) for value in range(1, 8))
    api.create(priority_class("last", 9, globalDefault=True))
    trial = "POST", "/api/v1/namespaces/default/pods?dryRun=All", pod("p")
    wait_for(lambda: api.request(*trial)["spec"]["priority"], "the PriorityClasses to take effect")
    api.create_all(map(node, "abc"))
    values = Dice(0).sample(range(1, 7), 6)
    api.create_all(
        pod(f"p{value}", cpu=2, nodeName=name, priorityClassName=f"class-{value}")
        for value, name in zip(values, "aabbcc", strict=True)
    )
    urgent = pod("urgent", cpu=3, priorityClassName="class-7")
    flags = "--from-cluster", "--kubeconfig", control_plane.kubeconfig
    prediction = simulated(*flags, stdin=[urgent])
    api.create(urgent)
    start_berth()
    wait_until_as_predicted(api, prediction)
    gone = {f"default/p{value}" for value in values} - set(map(pod_key, api.list("Pod")))
    assert gone == set(prediction["preempted"]) != set()


def test_the_installed_configuration_is_used_and_named(api, control_plane):
    labels = dict(each.split("=") for each in INSTALL_LABELS.split(","))
    pool = {"pool": "batch"}
    api.create_all([node("busy", labels=pool), node("idle", labels=pool), node("web", cpu=8)])
    api.create(pod("old", cpu=1, nodeName="busy"))
    for name, preset in ("batch", "binpack"), ("berth", "classic"):
        config = json.dumps({"profiles": [{"schedulerName": name}]})
        data = {"config.yaml": config, "preset": preset, "nodeSelector": "pool=batch"}
        data["plugins"] = "cheap.py"
        api.create(manifest("v1", "ConfigMap", name, namespace="default", labels=labels, data=data))
    flags = "--from-cluster", "--kubeconfig", control_plane.kubeconfig
    pods = [
        pod("small", cpu=1, schedulerName="batch"),
        pod("large", cpu=5, schedulerName="batch"),
        pod("foreign", cpu=5, schedulerName="default-scheduler"),
    ]
    result = simulated(*flags, "--compare", "default", stdin=pods)
    used = "ConfigMap default/batch, profile batch, preset binpack, nodes with pool=batch"
    assert result["configuration"] == used
    assert [each["name"] for each in result["notEvaluated"]] == ["cheap.py"]
    assert result["placed"] == {"default/small": "busy", "default/foreign": "web"}
    assert result["pending"]["default/large"].startswith("0/2 nodes")
    assert result["presets"]["default"]["placed"]["default/small"] == "idle"
    result = simulated(*flags, "--preset", "default", "--node-selector", "", stdin=pods[1:2])
    assert result["configuration"] == "ConfigMap default/batch, profile batch, preset default"
    assert result["placed"] == {"default/large": "web"}
    text = CliRunner().invoke(app, ["simulate", *map(str, flags)]).stdout
    assert "\nConfiguration: ConfigMap default/berth, profile berth, preset classic" in text
    assert "\nLeft out cheap.py: plugin code" in text


def test_manifests_go_to_the_namespace_of_the_context(api, control_plane):
    api.create_all([node("a"), namespace("shop")])
    kubeconfig = control_plane.write_kubeconfig()
    config = json.loads(kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = "shop"
    kubeconfig.write_text(json.dumps(config))
    homeless = pod("p")
    del homeless["metadata"]["namespace"]
    flags = "--from-cluster", "--kubeconfig", kubeconfig
    assert simulated(*flags, stdin=[homeless])["placed"] == {"shop/p": "a"}
    assert simulated(*flags, "-n", "other", stdin=[homeless])["placed"] == {"other/p": "a"}


@pytest.mark.parametrize("kinds", [KINDS, [NODES, PODS], [PODS]], ids=["all", "least", "too few"])
def test_a_read_only_service_account(api, control_plane, kinds):
    rules = [
        {
            "apiGroups": [k.api_version.rpartition("/")[0]],
            "resources": [k.plural],
            "verbs": ["list"],
        }
        for k in kinds
    ]
    name = f"reader-{len(kinds)}"
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    }
    api.create_all(
        [node("a"), pod("old", cpu=3, nodeName="a"), manifest("v1", "ServiceAccount", name)]
    )
    api.create(manifest(f"{RBAC}/v1", "ClusterRole", name, rules=rules))
    api.create(manifest(f"{RBAC}/v1", "ClusterRoleBinding", name, **binding))
    asked = {
        "user": f"system:serviceaccount:default:{name}",
        "resourceAttributes": {"verb": "list", "resource": "pods"},
    }
    review = "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": asked}
    wait_for(lambda: api.request(*review)["status"]["allowed"], "the role to take effect")
    token = control_plane.kubectl("create", "token", name).strip()
    flags = "--from-cluster", "--kubeconfig", control_plane.write_kubeconfig(token=token)
    if NODES not in kinds:
        with pytest.raises(InputError, match="Cannot list nodes"):
            simulated(*flags)
        return
    result = simulated(*flags, stdin=[deployment("w", 2, cpu=1)])
    assert (result["placed"], list(result["pending"])) == ({"default/w-0": "a"}, ["default/w-1"])
    assert ("services" in result["notes"][0]) == (kinds is not KINDS)
