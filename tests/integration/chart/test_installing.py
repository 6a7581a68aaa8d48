"""Real helm and kubectl against the real control plane."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import urllib3
import yaml

from berth.sandbox.api import SandboxApiError
from tests.integration.chart.helm import NAMESPACE, HelmError, helm, only, rights
from tests.integration.chart.pods import arguments_with_mounts, pod_template
from tests.support.berth_process import Berth
from tests.support.definitions import definition
from tests.support.devices import device_class, resource_slice
from tests.support.gangs import member, pod_group
from tests.support.manifests import manifest, node, pod, priority_class
from tests.support.outcomes import wait_until_bound, wait_until_refused
from tests.support.paths import CHART, ROOT
from tests.support.storage import NO_PROVISIONER, claim, pod_using, storage_class, volume
from tests.support.volcano import GROUP, group, queue, queued, wait_for_status
from tests.support.waiting import wait_for

CRD = "CustomResourceDefinition"
POD_GROUPS = "podgroups.scheduling.x-k8s.io"
QUOTAS = "elasticquotas.scheduling.x-k8s.io"
PLUGIN = """
import berth
import kopf


class Follower(berth.Plugin):
    def filter(self, pod, nodes):
        return ()

    def register_handlers(self, registry):
        @kopf.on.event("v1", "limitranges", registry=registry)
        async def follow(**_):
            pass
"""
ON_EXIT = {("create", "configmaps"), ("patch", "configmaps")}
ASKED_BY_SERVER = {
    ("patch", "resourceclaims/binding"),
    ("update", "resourceclaims/binding"),
    ("update", "pods/finalizers"),
}
"""Other versions or settings of the API server check these within other requests."""
PLUGIN_RULE = {"apiGroups": [""], "resources": ["limitranges"], "verbs": ["list", "watch"]}


@pytest.fixture
def cluster_helm(api, control_plane):
    """Helm, in a namespace that enforces the restricted profile."""
    api.create(yaml.safe_load((ROOT / "deploy" / "namespace.yaml").read_text()))
    yield partial(helm, kubeconfig=control_plane.kubeconfig)
    control_plane.kubectl("delete", "flowschemas", "--selector=app.kubernetes.io/name=berth")


def installed(cluster_helm, release="berth"):
    return list(yaml.safe_load_all(cluster_helm("get", "manifest", release)))


def own_objects(control_plane):
    kinds = "deployments,services,configmaps,serviceaccounts,pdb,networkpolicies,priorityclasses"
    kinds += ",roles,rolebindings,clusterroles,clusterrolebindings,flowschemas"
    flags = ("--all-namespaces", "--selector=app.kubernetes.io/name=berth", "--output=name")
    return set(control_plane.kubectl("get", kinds, *flags).split())


def test_install_upgrade_and_uninstall(api, control_plane, cluster_helm):
    def running_template():
        return api.get("Deployment", "berth", NAMESPACE)["spec"]["template"]

    theirs = definition("PodGroup")
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    theirs["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": anything}
    theirs = api.create(theirs)
    api.create(manifest("v1", "ConfigMap", "mine", namespace=NAMESPACE, data={"a.py": "pass"}))
    values = {
        "plugins": {"existingConfigMap": {"name": "mine", "files": ["a.py"]}},
        "networkPolicy": {"enabled": True, "from": [{"podSelector": {}}], "egress": [{}]},
        "imagePullSecrets": [{"name": "login"}],
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "nodeSelector": {"pool": "system"},
    }
    notes = cluster_helm("install", "berth", CHART, values=values)
    assert '{"schedulerName": "berth"}' in notes
    quotas = api.get(CRD, QUOTAS)

    template = running_template()
    assert all(template["spec"][key] == values[key] for key in list(values)[2:])
    admitted = api.create(manifest("v1", "Pod", "one", namespace=NAMESPACE, spec=template["spec"]))
    assert admitted["spec"]["schedulerName"] == "default-scheduler"
    assert admitted["spec"]["priority"] == 1_000_000_000
    with pytest.raises(SandboxApiError, match="violates PodSecurity"):
        api.create(pod("unrestricted", namespace=NAMESPACE))

    api.patch("ConfigMap", "mine", {"data": {"a.py": "pass  # edited"}}, NAMESPACE)
    cluster_helm("upgrade", "berth", CHART, values=values)
    assert running_template() != template

    first = own_objects(control_plane)
    with pytest.raises(HelmError, match="already answers to the name berth"):
        cluster_helm("install", "berth", CHART, namespace="default")
    cluster_helm("install", "2nd", CHART)
    cluster_helm("uninstall", "2nd")
    assert own_objects(control_plane) == first
    cluster_helm("uninstall", "berth")
    assert own_objects(control_plane) == set()
    for before in (theirs, quotas):
        after = api.get(CRD, before["metadata"]["name"])
        assert (after["metadata"]["uid"], after["spec"]) == (
            before["metadata"]["uid"],
            before["spec"],
        )


def test_the_plain_manifests_apply_and_delete(api, control_plane):
    control_plane.kubectl("apply", "--kustomize", ROOT / "deploy")
    assert "deployment.apps/berth" in own_objects(control_plane)
    assert api.list(CRD) == []
    control_plane.kubectl("create", "--filename", CHART / "files" / "crds")
    control_plane.kubectl("delete", "--kustomize", ROOT / "deploy", "--wait=false")
    assert own_objects(control_plane) == set()
    assert {crd["metadata"]["name"] for crd in api.list(CRD)} == {POD_GROUPS, QUOTAS}


def test_the_lease_and_the_rest_get_kube_schedulers_priority(api, control_plane, cluster_helm):
    cluster_helm("install", "berth", CHART, "--no-hooks")
    token = control_plane.kubectl("create", "token", "berth", f"--namespace={NAMESPACE}").strip()
    levels = {
        each["metadata"]["uid"]: each["metadata"]["name"]
        for each in api.list("PriorityLevelConfiguration")
    }
    leases = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
    expected = {
        ("GET", f"{leases}/berth"): "leader-election",
        ("PUT", f"{leases}/berth"): "leader-election",
        ("POST", leases): "leader-election",
        ("GET", "/api/v1/nodes"): "workload-high",
        ("GET", "/api/v1/pods"): "workload-high",
        ("POST", "/api/v1/namespaces/default/pods/p/binding"): "workload-high",
        ("GET", "/apis/scheduling.x-k8s.io/v1alpha1"): "workload-high",
    }
    headers = {"Authorization": f"Bearer {token}"}
    with urllib3.PoolManager(ca_certs=control_plane.ca_file, headers=headers) as pool:

        def level(method, path):
            reply = pool.request(method, control_plane.url + path)
            return levels[reply.headers["X-Kubernetes-PF-PriorityLevel-UID"]]

        def matched():
            return {request: level(*request) for request in expected}

        wait_for(lambda: matched() == expected, "the FlowSchemas to apply")
        off = {"flowSchemas": {"enabled": False}}
        cluster_helm("upgrade", "berth", CHART, "--no-hooks", values=off)
        wait_for(lambda: set(matched().values()) == {"workload-low"}, "the FlowSchemas to go")


def refusals(api):
    """How many requests the API server has answered with 403."""
    lines = api.send("GET", "/metrics").data.decode().splitlines()
    attempts = (line.split() for line in lines if line.startswith("authorization_attempts_total"))
    return sum(float(count) for series, count in attempts if '"allowed"' not in series)


def schedule_one_of_everything(api, proxy):
    # These make Berth read a pod back and count a repeated event, which it otherwise seldom does.
    proxy.inject("patch", "pods/status", name="plain", status=409, times=1)
    refusing = proxy.inject("create", "pods/binding", name="plain", status=400)
    api.create(pod("plain"))

    api.create(pod("victim", cpu=4, nodeName="inside"))
    api.create(pod("urgent", cpu=2, priorityClassName="high"))
    assert wait_until_bound(api, "urgent") == "inside"

    api.create_all([storage_class("local", NO_PROVISIONER), storage_class("dynamic")])
    api.create_all([claim("old", of="local"), claim("new", of="dynamic")])
    api.create(volume("disk", of="local"))
    api.create_all([pod_using("stateful", "old"), pod_using("unprovisioned", "new")])
    wait_for(lambda: api.get("PersistentVolume", "disk")["spec"].get("claimRef"), "a claimRef")
    bound = {"pv.kubernetes.io/bind-completed": "yes"}
    changes = {"metadata": {"annotations": bound}, "spec": {"volumeName": "disk"}}
    api.patch("PersistentVolumeClaim", "old", changes)
    wait_until_bound(api, "stateful")

    limits = {"min": {"cpu": "4"}, "max": {"cpu": "4"}}
    api.create(manifest("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "team", spec=limits))
    api.create(pod_group("job", minMember=2))
    api.create_all([member("job-0", "job"), member("job-1", "job")])
    assert [wait_until_bound(api, name) for name in ("job-0", "job-1")] == ["inside", "inside"]

    api.create_all([queue("team"), group("admitted", queue="team")])
    wait_for_status(api, GROUP, "admitted", phase="Inqueue")

    wait_for(lambda: proxy.seen("patch", "events"), "an event to repeat")
    refusing.lift()
    assert wait_until_bound(api, "plain") == "inside"


def pass_helm_test(api, cluster_helm):
    """The pod's container cannot run here, so its end is written for it."""
    with ThreadPoolExecutor(1) as thread:
        testing = thread.submit(cluster_helm, "test", "berth", "--timeout=60s")
        placed = wait_for(
            lambda: api.list("Pod", NAMESPACE, fieldSelector="status.phase=Running"),
            "the test's pod",
        )
        done = {"status": {"phase": "Succeeded"}}
        api.patch("Pod", placed[0]["metadata"]["name"], done, NAMESPACE, subresource="status")
        assert "Succeeded" in testing.result()


def allocate_for_a_plain_request(api, proxy):
    """Its first binding fails, so that its claim is deleted too."""
    gpu = "example.com/gpu"
    api.create_all([device_class(extendedResourceName=gpu), resource_slice("inside")])
    proxy.inject("create", "pods/binding", status=400, times=1)
    api.create(pod("with-device", requests={gpu: 1}))
    wait_until_bound(api, "with-device")


def test_berth_needs_every_right_of_the_chart_and_no_other(
    api, control_plane, cluster_helm, proxy, kubelet, tmp_path
):
    values = {
        "nodePool": "pool=batch",
        "config": {
            "podMaxBackoffSeconds": 1,
            "profiles": [{"schedulerName": "berth"}, {"schedulerName": "volcano"}],
        },
        "plugins": {"files": {"follower": PLUGIN}, "rules": [PLUGIN_RULE]},
    }
    cluster_helm("install", "berth", CHART, values=values)
    objects = installed(cluster_helm)
    api.create_all([node("inside", labels={"pool": "batch"}), node("outside", cpu=64)])
    api.create(priority_class("high", 100))

    spec = pod_template(objects)["spec"]
    account = spec["serviceAccountName"]
    token = control_plane.kubectl("create", "token", account, f"--namespace={NAMESPACE}").strip()
    kubeconfig = control_plane.write_kubeconfig(token=token, server=proxy.url)
    command, *flags = arguments_with_mounts(objects, tmp_path)
    assert command == "run"
    (container,) = spec["containers"]
    # Tests listen on loopback only.
    flags.remove(f"--listen=:{container['ports'][0]['containerPort']}")
    granted = rights(only(objects, "ClusterRole", "scheduler"), only(objects, "Role", "scheduler"))
    granted = {(verb, resource) for verb, _, resource in granted} - ASKED_BY_SERVER

    def used():
        return {(request.verb, request.resource) for request in proxy.requests if request.resource}

    refused_before = refusals(api)
    with Berth(tmp_path, kubeconfig, *flags) as berth:
        try:
            berth.wait_until_ready()
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                assert berth.get(container[probe]["httpGet"]["path"])[0] == 200
            schedule_one_of_everything(api, proxy)
            allocate_for_a_plain_request(api, proxy)
            pass_helm_test(api, cluster_helm)
            assert api.get("Lease", "berth", NAMESPACE)["spec"]["holderIdentity"]
            wait_for(lambda: granted - used() <= ON_EXIT, "every right to be used")
            assert berth.terminate() == 0
        finally:
            print(berth.output, f"Unused: {granted - used()}. Not granted: {used() - granted}.")
    assert api.get("ConfigMap", "berth-usage", NAMESPACE)["data"]
    # The patch that made it needed the right to create.
    assert used() | {("create", "configmaps")} == granted
    assert refusals(api) == refused_before

    # The count does notice a refusal: the account may read no Lease but its own.
    with pytest.raises(RuntimeError, match="Forbidden"):
        control_plane.kubectl(
            "get", "lease", "other", f"--namespace={NAMESPACE}", f"--token={token}"
        )
    assert refusals(api) > refused_before
    with pytest.raises(RuntimeError, match="forbidden"):
        control_plane.kubectl(
            "create", "configmap", "other", f"--namespace={NAMESPACE}", f"--token={token}"
        )


def test_roles_that_predate_queues_keep_berth_scheduling(
    api, control_plane, cluster_helm, start_berth
):
    cluster_helm("install", "berth", CHART, "--set=volcanoCRDs=true")
    role = only(installed(cluster_helm), "ClusterRole", "scheduler")
    name = role["metadata"]["name"]
    added = {"scheduling.volcano.sh", "scheduling.k8s.io", "batch", "resource.k8s.io"}
    older = [rule for rule in role["rules"] if added.isdisjoint(rule["apiGroups"])]
    api.patch("ClusterRole", name, {"rules": older})
    api.create_all([node("a"), pod("plain"), queue("team"), queued("teamed", "team")])
    token = control_plane.kubectl("create", "token", "berth", f"--namespace={NAMESPACE}").strip()
    berth = start_berth(kubeconfig=control_plane.write_kubeconfig(token=token))
    wait_until_bound(api, "plain")
    wait_until_refused(api, "teamed", "Queue team does not exist")
    api.patch("ClusterRole", name, {"rules": role["rules"]})
    wait_until_bound(api, "teamed")
    for resource in ("jobs.batch", "queues.scheduling.volcano.sh"):
        assert berth.output.count(f"the verb 'list' on '{resource}'. Until then") == 1
