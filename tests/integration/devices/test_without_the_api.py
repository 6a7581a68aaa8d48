"""A server that does not offer resource.k8s.io."""

from tests.support.berth_process import Berth
from tests.support.control_plane import ControlPlane
from tests.support.devices import claiming
from tests.support.manifests import node, pod
from tests.support.outcomes import node_of, wait_until_bound
from tests.support.quotas import GPU


def test_pods_get_a_device_plugin_s_gpus_as_ever(tmp_path):
    with ControlPlane(devices=False) as plane:
        api = plane.api
        assert "ResourceClaim" not in {each.kind for each in api.discover()}
        api.create_all([node("a"), node("b", resources={GPU: 1}), claiming("claiming", "absent")])
        with Berth(tmp_path, plane.kubeconfig, "--no-leader-elect") as berth:
            api.create(pod("plain", requests={GPU: 1}))
            assert wait_until_bound(api, "plain") == "b"
            assert not node_of(api, "claiming")
            assert berth.get("/readyz")[0] == 200
            assert "WARNING" not in berth.output
