"""A bug that one object brings out is not blamed on the object."""

from pathlib import Path

from tests.support.manifests import node, pod
from tests.support.outcomes import wait_until_bound


def test_a_fault_on_a_bound_pod_leaves_its_node_open(api, start_berth):
    api.create_all([node("n1"), pod("poison", nodeName="n1")])
    berth = start_berth(f"--plugin={Path(__file__).with_name('faulty_engine.py')}")
    api.create(pod("web"))
    assert wait_until_bound(api, "web") == "n1"
    assert "Internal error on Pod default/poison\n    Traceback" in berth.output
    assert "cannot be read" not in berth.output
