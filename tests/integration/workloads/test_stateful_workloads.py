"""Claims are bound by the real volume controller, at the request of the real `berth run`."""

from berth.model.groups import GROUP_LABEL, MIN_MEMBER
from tests.support.manifests import node, pod
from tests.support.outcomes import node_of, wait_until_bound, wait_until_refused
from tests.support.provisioner import zonal_provisioner
from tests.support.storage import (
    NO_PROVISIONER,
    SELECTED_NODE,
    ZONE,
    claim,
    claim_spec,
    ephemeral,
    pod_using,
    storage_class,
    volume,
)
from tests.support.waiting import wait_for
from tests.support.workloads import running, wait_until_on, workload

CLAIM, VOLUME, BINDER = "PersistentVolumeClaim", "PersistentVolume", "persistentvolume-binder"


def database(replicas):
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec()}]
    spec = {"replicas": replicas, "podManagementPolicy": "Parallel", "volumeClaimTemplates": claims}
    return workload("StatefulSet", "db", spec, cpu=1)


def place_of(api, claim_name):
    """The node or zone that holds the claim's volume."""
    spec = api.get(VOLUME, api.get(CLAIM, claim_name)["spec"]["volumeName"])["spec"]
    [term] = spec["nodeAffinity"]["required"]["nodeSelectorTerms"]
    return term["matchExpressions"][0]["values"][0]


def test_a_stateful_set_binds_local_volumes(api, start_cluster):
    api.create_all([*map(node, "abc"), storage_class(provisioner=NO_PROVISIONER)])
    api.create_all([volume("a1", on="a"), volume("a2", on="a"), volume("b1", on="b")])
    start_cluster("statefulset", BINDER)
    api.create(database(4))
    wait_until_on(api, "db", "aab")
    [left_over] = {f"db-{index}" for index in range(4)} - running(api, "db").keys()
    wait_until_refused(api, left_over, "3 node(s) didn't find available persistent volumes to bind")

    late = volume("c1", on="c")
    del late["status"]  # The controller is running by now, and writes it.
    api.create(late)
    wait_until_on(api, "db", "aabc")
    homes = running(api, "db")
    assert homes == {name: place_of(api, f"data-{name}") for name in homes}

    api.create(node("roomy", cpu=64))
    api.delete("Pod", "db-0")
    wait_for(lambda: running(api, "db") == homes, "db-0 to return to its volume")


def test_a_stateful_set_gets_zonal_disks_and_leaves_a_failing_zone(api, start_cluster):
    # The failing zone is the one that every score prefers.
    sizes = {"x1": 64, "x2": 64, "y1": 2, "z1": 2}
    api.create_all([node(name, cpu=cpu, labels={ZONE: name[0]}) for name, cpu in sizes.items()])
    api.create(storage_class())
    start_cluster("statefulset", BINDER)
    with zonal_provisioner(api, exhausted_zone="x") as given_up:
        api.create(database(4))
        wait_until_on(api, "db", ["y1", "y1", "z1", "z1"])
    assert given_up
    assert len(given_up) == len(set(given_up)), "a claim went back to the failing zone"
    for name, home in running(api, "db").items():
        assert place_of(api, f"data-{name}") == home[0]


def test_an_ephemeral_volume_holds_up_only_its_own_pod(api, start_cluster):
    api.create_all([node(zone, labels={ZONE: zone}) for zone in "xy"] + [storage_class(zones="y")])
    start_cluster("ephemeral-volume", BINDER)
    api.create(pod_using("scratch", ephemeral()))

    def asked():
        return [c for c in api.list(CLAIM) if SELECTED_NODE in c["metadata"].get("annotations", ())]

    wait_for(asked, "a node to be selected")
    api.create(pod("plain"))
    wait_until_bound(api, "plain")
    assert node_of(api, "scratch") is None
    with zonal_provisioner(api):
        assert wait_until_bound(api, "scratch") == place_of(api, "scratch-v0") == "y"


def test_a_volume_that_another_claim_takes_first_is_not_overwritten(api, proxy, start_berth):
    api.create_all([node("a"), storage_class(provisioner=NO_PROVISIONER), claim("x")])
    api.create_all([volume("snug"), volume("spare", "2Gi")])
    start_berth(kubeconfig=proxy.kubeconfig)
    held = proxy.inject("patch", "persistentvolumes", hold=True)
    api.create(pod_using("p", "x"))
    wait_for(lambda: held.hits, "Berth to ask for a volume")
    api.patch(VOLUME, "snug", {"spec": {"claimRef": {"namespace": "default", "name": "rival"}}})
    held.lift()

    def claimant(name):
        return api.get(VOLUME, name)["spec"].get("claimRef", {}).get("name")

    wait_for(lambda: claimant("spare") == "x", "the spare volume to be claimed")
    assert claimant("snug") == "rival"


def test_no_member_of_a_gang_binds_until_all_have_their_volumes(api, start_cluster):
    api.create_all([node("n", labels={ZONE: "x"}), storage_class(), claim("fast")])
    api.create_all([storage_class("slow", "slow.example.com"), claim("slow", of="slow")])
    start_cluster(BINDER)
    together = {"labels": {GROUP_LABEL: "g"}, "annotations": {MIN_MEMBER: "2"}}
    with zonal_provisioner(api):
        api.create_all([pod_using(name, name, **together) for name in ("fast", "slow")])
        wait_for(lambda: api.get(CLAIM, "fast")["status"]["phase"] == "Bound", "the first volume")
        # Berth has seen that volume by the time it binds a pod that was created after it.
        api.create(pod_using("witness", "fast"))
        wait_until_bound(api, "witness")
        wait_until_refused(api, "fast", "Other members are still waiting for their volumes")
        assert (node_of(api, "fast"), node_of(api, "slow")) == (None, None)
    reference = {
        key: api.get(CLAIM, "slow")["metadata"][key] for key in ("namespace", "name", "uid")
    }
    disk = volume("late", zone="x", of="slow", claimRef=reference)
    del disk["status"]
    api.create(disk)
    assert [wait_until_bound(api, name) for name in ("fast", "slow")] == ["n", "n"]
