"""Claims, with no rights but the chart's."""

from tests.integration.chart.helm import only, render
from tests.support.claimed_gpus import machine
from tests.support.devices import claim, claiming, device_class, request
from tests.support.manifests import manifest, pod
from tests.support.outcomes import wait_until_bound
from tests.support.views import GPU, json_of


def test_devices_are_used_and_shown_once_the_roles_allow_it(api, control_plane, start_berth):
    objects, kubectl, configs = render(), control_plane.kubectl, {}
    roles = {name: only(objects, "ClusterRole", name) for name in ("scheduler", "reader")}
    for name, role in roles.items():
        older = [rule for rule in role["rules"] if rule["apiGroups"] != ["resource.k8s.io"]]
        api.create(role | {"rules": older} if name == "reader" else role)
        api.create(manifest("v1", "ServiceAccount", name))
        whose = f"--clusterrole={role['metadata']['name']}", f"--serviceaccount=default:{name}"
        kubectl("create", "clusterrolebinding", name, *whose)
        token = kubectl("create", "token", name).strip()
        configs[name] = control_plane.write_kubeconfig(token=token)
    half = claim("half", request(capacity={"memory": "40Gi"}))
    api.create_all([device_class(extendedResourceName=GPU), *machine("a"), half])
    blind = json_of(configs["reader"], "top")
    assert (blind["models"], "resourceslices" in blind["notes"][-1].lower()) == ([], True)

    reader = roles["reader"]
    api.patch("ClusterRole", reader["metadata"]["name"], {"rules": reader["rules"]})
    api.create(claiming("share", "half"))
    start_berth(kubeconfig=configs["scheduler"])
    wait_until_bound(api, "share")
    api.create(pod("whole", requests={GPU: 2}))
    wait_until_bound(api, "whole")
    [model] = json_of(configs["reader"], "top")["models"]
    assert (model["model"], model["used"], model["partlyUsed"]) == ("H100", 2.5, 1)
    [used] = json_of(configs["reader"], "usage")["queues"][0]["models"]
    assert (used["resource"], used["model"]) == ("gpu.example.com", "H100")
