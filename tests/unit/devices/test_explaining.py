import pytest

from tests.support.device_clusters import gpu_node, gpu_pod, having, shareable
from tests.support.devices import DRIVER, allocated, device, device_class, request
from tests.support.explaining import explained

T4 = device("d", {"model": "T4", "root": 0}, {"memory": "16Gi"})
HOLDER = gpu_pod("holder", nodeName="n")
SHARE = {"shareID": "s", "consumedCapacity": {"memory": "60Gi"}}

CASES = {
    "selector": ([T4], request("gpu", having("model", "H100")), None, "(model is T4)"),
    "size": ([T4], request(capacity={"memory": "40Gi"}), None, "d: memory of 16Gi"),
    "count": ([T4], request(count=2), None, "it has only 1 of the class"),
    "holder": ([T4], request(), {}, "d: used by default/holder"),
    "share": ([shareable("d")], request(capacity={"memory": "40Gi"}), SHARE, "only 20Gi"),
    "taint": ([T4 | {"taints": [{"key": "ecc", "effect": "NoExecute"}]}], request(), None, "ecc"),
    "unsupported": ([T4 | {"bindingConditions": ["up"]}], request(), None, "bindingConditions"),
}


@pytest.mark.parametrize(("devices", "asked", "held", "text"), CASES.values(), ids=CASES)
def test_it_names_the_request_and_what_the_nearest_devices_lack(devices, asked, held, text):
    claim, target = gpu_pod("p", asked)
    others = [claim, device_class(), *gpu_node("n", devices)]
    if held is not None:
        others += [allocated(HOLDER[0], "n", "d", pods=[HOLDER[1]], **held), HOLDER[1]]
    (cause,) = explained(target, *others)["causes"]
    assert cause["title"] == "No devices for request gpu"
    assert text in cause["note"]


def test_it_names_a_constraint():
    rules = {"constraints": [{"distinctAttribute": f"{DRIVER}/root"}]}
    claim, target = gpu_pod("p", request(count=2), devices=rules)
    answer = explained(target, claim, device_class(), *gpu_node("n", [T4, T4 | {"name": "e"}]))
    assert f"a different {DRIVER}/root" in answer["causes"][0]["note"]


def test_the_nearest_node_is_one_that_could_ever_serve_the_request():
    claim, target = gpu_pod("p", request(count=2))
    full = allocated(HOLDER[0], "n", "gpu-0", "gpu-1", pods=[HOLDER[1]])
    others = [claim, device_class(), *gpu_node("small", 1), *gpu_node("n", 2), full, HOLDER[1]]
    assert "the nearest, n," in explained(target, *others)["causes"][0]["note"]
