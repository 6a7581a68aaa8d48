"""kube-scheduler and Berth call the same extender, and are compared by all that it sees."""

import re

import pytest

from tests.support.extenders import Script, binding, offered, pod_name, section, sharing
from tests.support.manifests import node, pod, priority_class
from tests.support.outcomes import condition_of, node_of
from tests.support.servers import Server
from tests.support.waiting import wait_for

PROFILES = {"profiles": [{"schedulerName": "berth"}]}
LONG_BACKOFF = {"podInitialBackoffSeconds": 3600, "podMaxBackoffSeconds": 3600}
NO_POPPING = "--feature-gates=SchedulerPopFromBackoffQ=false"


def keeping(*names, **fields):
    def reply(body):
        if body["NodeNames"]:
            return {"nodenames": [n for n in body["NodeNames"] if n in names], **fields}
        items = [each for each in body["Nodes"]["items"] if each["metadata"]["name"] in names]
        return {"nodes": {"items": items}, **fields}

    return reply


def only_on(name):
    def reply(body):
        if (victims := body["NodeNameToMetaVictims"]) is None:
            pods = body["NodeNameToVictims"][name]["Pods"]
            victims = {name: {"Pods": [{"UID": each["metadata"]["uid"]} for each in pods]}}
        return {"NodeNameToMetaVictims": {name: victims[name]}}

    return reply


REASONS = {"FailedNodes": {"a": "full", "b": "full"}, "FailedAndUnresolvableNodes": {"c": "old"}}
FAVOUR_B = [{"Host": "a", "Score": 1}, {"Host": "b", "Score": 9}]
CASES = {
    "narrowed": {"filter": keeping("c")},
    "scored": {"filter": keeping("a", "b"), "prioritize": FAVOUR_B},
    "scores-lost": {"filter": keeping("a", "c"), "prioritize": (500, b"")},
    "refused": {"filter": keeping(**REASONS)},
    "error": {"filter": {"Error": "out of order"}},
    "status": {"filter": (503, b"")},
    "malformed": {"filter": b"{"},
    "bind-error": {"filter": keeping("a"), "bind": {"Error": "locked"}},
    "urgent": {"preempt": only_on("b")},
}
"""By the pod's name. The plugins score node a highest, and node c lowest."""


def what_is_sent(verb, body):
    """Without what differs between two runs, and with lists in order."""
    if verb == "bind":
        return sorted(body), body["Node"]
    sent = body["Pod"]
    seen = [sorted((key, value is None) for key, value in body.items()), sent["spec"], sorted(sent)]
    if verb == "preempt":
        victims = body["NodeNameToMetaVictims"] or body["NodeNameToVictims"]
        return seen, {n: [sorted(v), [sorted(p) for p in v["Pods"]]] for n, v in victims.items()}
    whole = {
        n["metadata"]["name"]: n["status"]["capacity"]
        for n in (body["Nodes"] or {}).get("items", ())
    }
    return seen, sorted(offered(body)), whole


def play(api, cleaner, start, by_name):
    def reply(verb):
        def respond(body):
            found = CASES[pod_name(body)].get(verb, binding(api))
            return found(body) if callable(found) else found

        return respond

    script = Script(**{verb: reply(verb) for verb in ("filter", "prioritize", "preempt", "bind")})
    api.create_all(
        [
            *(node(n, cpu=8) for n in "ab"),
            node("c", cpu=8, taints=["last:PreferNoSchedule"]),
            node("tiny", cpu=1),
            priority_class("high", 9),
        ]
    )
    api.create_all(
        pod(f"on-{n}", cpu=cpu, nodeName=n) for n, cpu in {"a": 1, "b": 2, "c": 3}.items()
    )
    outcomes = {}
    with Server(script) as server:
        extender = section(f"{server.url}/v1/", *script.replies, nodeCacheCapable=by_name, weight=2)
        with start(PROFILES | LONG_BACKOFF | {"extenders": [extender]}):
            for name in CASES:
                fields = {"cpu": 8, "priorityClassName": "high"} if name == "urgent" else {"cpu": 2}
                api.create(sharing(name, **fields))
                outcomes[name] = wait_for(lambda name=name: outcome_of(api, name), name)
                api.delete("Pod", name)
    sent = {}
    for verb, body in script.calls:
        sent.setdefault((pod_name(body), verb), what_is_sent(verb, body))
    cleaner.clean()
    return outcomes, sent


def outcome_of(api, name):
    if name == "urgent":
        metadata = (each["metadata"] for each in api.list("Pod"))
        return [each["name"] for each in metadata if "deletionTimestamp" in each]
    condition = condition_of(api, name)
    if condition.get("status") != "False":
        return node_of(api, name)
    counts = re.match(r"0/\d+ nodes are available: [^.]*\.", condition["message"])
    return condition["reason"], counts and counts[0]


@pytest.mark.parametrize("by_name", [True, False], ids=["node names", "whole nodes"])
def test_both_send_the_same_and_decide_the_same(api, cleaner, control_plane, start_berth, by_name):
    theirs = play(
        api, cleaner, lambda c: control_plane.start_kube_scheduler(c, NO_POPPING), by_name
    )
    ours = play(api, cleaner, lambda config: start_berth(config=config), by_name)
    for part in (0, 1):
        assert ours[part] == theirs[part]
    assert [ours[0][name] for name in ("narrowed", "scored", "urgent")] == ["c", "b", ["on-b"]]
