"""The reader's roles, with the API server's own RBAC."""

import json
import time
from functools import partial

import yaml

from berth.cli.explain_members import OWNERS
from berth.cli.stored_use import read_stored
from berth.config.presets import PRESETS, settings_from
from berth.config.registry import OPTIONAL
from berth.kube.client import with_client
from berth.planning.manifests.apply import MANIFEST_KINDS
from berth.planning.snapshot import kinds_read
from berth.planning.usage.accounts import Account, Span
from berth.planning.usage.ledger import HOUR, Ledger
from berth.runtime.usage.ledger_record import LEDGER_KEY, encode_ledger
from berth.runtime.usage.record import KEY, decode_usage, encode_usage
from tests.integration.chart.helm import only, render, rights
from tests.support.definitions import install_definitions
from tests.support.manifests import manifest, namespace
from tests.support.views import GPU, gpu_node, gpu_pod, json_of
from tests.support.waiting import wait_for

NAMESPACE = "ml-platform"
"""Not one of those that the commands search by name."""


def test_the_reader_may_read_what_the_commands_do_and_no_more():
    everything = {"multiPoint": {"enabled": [{"name": plugin.name} for plugin in OPTIONAL]}}
    settings = [settings_from({"profiles": [{"plugins": everything}]}, name) for name in PRESETS]
    needed = {("list", k.group, k.plural) for k in (*kinds_read(*settings), *MANIFEST_KINDS)}
    needed |= {("get", kind.group, kind.plural) for kinds in OWNERS.values() for kind in kinds}
    needed |= {("get", "", "pods"), ("list", "events.k8s.io", "events")}
    objects = render()
    assert rights(only(objects, "ClusterRole", "reader")) == needed
    (rule,) = only(objects, "Role", "reader")["rules"]
    assert (rule["verbs"], rule["resourceNames"]) == (["get"], ["berth", "berth-usage"])
    assert not any("reader" in each.get("roleRef", {}).get("name", "") for each in objects)


def test_an_account_with_only_those_roles_gets_whole_answers(api, control_plane, tmp_path):
    objects, now = render(values={"preset": "gpu"}, namespace=NAMESPACE), time.time()
    past = Ledger().extended([Span(Account("gone", GPU, ""), 3, 0, now)], now - HOUR, now)
    data = {LEDGER_KEY: encode_ledger(past), KEY: encode_usage({"gone": {GPU: 3.0}}, now)}
    install_definitions(api, "Queue", "VolcanoPodGroup", "PodGroup", "ElasticQuota")
    api.create(namespace(NAMESPACE))
    api.create_all(
        [
            *(only(objects, kind, "reader") for kind in ("ClusterRole", "Role")),
            only(objects, "ConfigMap", "config"),
            only(objects, "Service"),
            # Another install, for which this account has no Role.
            only(render(namespace="default"), "Service"),
            manifest("v1", "ConfigMap", "berth-usage", namespace=NAMESPACE, data=data),
            manifest("v1", "ServiceAccount", "viewer"),
            gpu_node("a"),
            gpu_pod("waiting", 9),
        ]
    )
    kubectl, who = control_plane.kubectl, "--serviceaccount=default:viewer"
    kubectl("create", "clusterrolebinding", "v", f"--clusterrole=berth-reader.{NAMESPACE}", who)
    kubectl("create", "rolebinding", "v", "--role=berth-reader", f"--namespace={NAMESPACE}", who)
    viewer = control_plane.write_kubeconfig(token=kubectl("create", "token", "viewer").strip())
    # With no Lease in the settings, as from --config, it is found through the install.
    read = partial(read_stored, settings=settings_from({}), key=KEY, decode=decode_usage)
    record = wait_for(lambda: with_client(viewer, None, read)[0], "the rights")
    assert record.averages == {"gone": {GPU: 3.0}}

    (file := tmp_path / "new.yaml").write_text(yaml.safe_dump(gpu_pod("new", 8)))
    commands = {
        "queue": ["queue"],
        "top": ["top"],
        "usage": ["usage"],
        "explain": ["explain", "waiting"],
        "unapplied": ["explain", "-f", file],
        "simulate": ["simulate", "--from-cluster", "-f", file],
    }
    answers = {name: json_of(viewer, *arguments) for name, arguments in commands.items()}
    for answer in map(json.dumps, answers.values()):
        assert f"ConfigMap {NAMESPACE}/berth, profile berth, preset gpu" in answer
        assert "may not" not in answer
    assert [job["name"] for job in answers["queue"]["jobs"]] == ["default/waiting"]
    assert answers["top"]["models"][0]["stranded"] == 8
    assert [(q["name"], q["gpuHours"]) for q in answers["usage"]["queues"]] == [("gone", 3)]
    assert (answers["explain"]["fits"], answers["unapplied"]["node"]) == (False, "a")
    assert answers["simulate"]["placed"] == {"default/new": "a"}
