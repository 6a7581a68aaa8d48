"""What each reply of an extender does to the pod that it is about."""

import pytest

from tests.support.extenders import URL, Extended, Script, accepting, section, sharing
from tests.support.manifests import node, pod

NODES = [node(name) for name in "abc"]
NAME = f"extender {URL}"


def named(*names):
    return {"items": [{"metadata": {"name": name}} for name in names]}


ACCEPTING_B = {
    "names": {"NodeNames": ["b"]},
    "lower case": {"nodenames": ["b"], "failedNodes": None, "error": ""},
    "whole nodes, though it was sent names": {"Nodes": named("b"), "NodeNames": None},
    "a node that is both kept and failed": {"NodeNames": ["b"], "FailedNodes": {"b": "x"}},
    "a name twice, and unknown keys": {"NodeNames": ["b", "b"], "More": [1]},
}


@pytest.mark.parametrize("reply", ACCEPTING_B.values(), ids=ACCEPTING_B)
def test_a_filter_narrows_the_nodes(reply):
    assert Extended(Script(filter=reply), *NODES, sharing("p")).binds() == {"p": "b"}


REFUSALS = {
    "reasons": (
        {"FailedNodes": {"a": "full", "b": "full"}, "FailedAndUnresolvableNodes": {"c": "no GPU"}},
        "0/3 nodes are available: 1 no GPU, 2 full.",
    ),
    "an empty reply": ({}, f"3 node(s) were turned down by {NAME}."),
    "null": (b"null", f"3 node(s) were turned down by {NAME}."),
    "an endless reason": ({"FailedNodes": dict.fromkeys("abc", "x" * 9999)}, f"3 {'x' * 300}...."),
}


@pytest.mark.parametrize(("reply", "message"), REFUSALS.values(), ids=REFUSALS)
def test_its_reasons_join_the_message(reply, message):
    engine = Extended(Script(filter=reply), *NODES, sharing("p"))
    assert engine.binds() == {}
    assert message in engine.report("p").message
    assert engine.report("p").reason == "Unschedulable"


def test_a_reason_for_each_node_does_not_make_an_endless_message():
    script = Script(
        filter=lambda body: {"FailedNodes": {n: f"{n} full" for n in body["NodeNames"]}}
    )
    engine = Extended(script, *(node(f"n{i}") for i in range(100)), sharing("p"))
    engine.run()
    assert f"84 node(s) were turned down by {NAME}" in engine.why_pending("p")


FAULTS = {
    "an error": ("filter", {"Error": "out of order"}, "out of order"),
    "a bad status": ("filter", (500, ""), "returned 500"),
    "not JSON": ("filter", b"<html>", "the reply is malformed"),
    "nothing": ("filter", b"", "the reply is malformed"),
    "a list": ("filter", ["a"], "the reply is malformed"),
    "not UTF-8": ("filter", b'{"Error": "\xff"}', "malformed"),
    "too deep": ("filter", b'{"More":' + b"[" * 100_000, "malformed"),
    "numbers for names": ("filter", {"NodeNames": [1]}, "NodeNames in the reply is malformed"),
    "a nameless node": ("filter", {"Nodes": {"items": [{}]}}, "items in the reply is malformed"),
    "an unknown node": ("filter", {"NodeNames": ["a", "z"]}, "'z', which was not offered"),
    "a node that does not fit": ("filter", {"Nodes": named("tiny")}, "'tiny', which was not"),
    "an unknown failed node": ("filter", {"FailedNodes": {"z": ""}}, "'z', which was not"),
    "scores of no shape": ("prioritize", {"a": 1}, "the reply is malformed"),
    "a fraction": ("prioritize", [{"Host": "a", "Score": 0.5}], "Score in the reply"),
    "a score that would overflow": ("prioritize", [{"Host": "a", "Score": 2**62}], "Score in"),
    "a score for an unknown node": ("prioritize", [{"Host": "z"}], "'z', which was not offered"),
}


@pytest.mark.parametrize(("verb", "reply", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_reply_fails_that_attempt_alone(verb, reply, cause):
    objects = [*NODES, node("tiny", cpu="1m"), sharing("p", cpu=1), pod("plain", cpu=1)]
    engine = Extended(script := Script(**{verb: reply}), *objects)
    assert engine.binds().keys() == {"plain"}
    report = engine.report("p")
    assert (report.reason, NAME in report.message) == ("SchedulerError", True)
    assert cause in report.message
    script.replies[verb] = accepting("a") if verb == "filter" else []
    assert engine.binds(2).keys() == {"p"}

    ignorable = [section(URL, verb, ignorable=True)]
    assert "p" in Extended(Script(**{verb: reply}), *objects, extenders=ignorable).binds()


def test_scores_that_do_not_come_are_done_without():
    assert "p" in Extended(Script(prioritize=(503, "")), *NODES, sharing("p")).binds()


@pytest.mark.parametrize(("weight", "winner"), [(1, "a"), (3, "b")])
def test_a_score_counts_ten_times_its_weight(weight, winner):
    """The pod's preference is worth 200."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    rules = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}
    script, extenders = (
        Script(prioritize=[{"host": "b", "score": 7}]),
        [section(URL, "prioritize", weight=weight)],
    )
    wishing = sharing("p", affinity={"nodeAffinity": rules})
    assert Extended(script, *NODES, wishing, extenders=extenders).binds() == {"p": winner}


def test_a_lone_survivor_is_not_scored():
    script = Script(filter=accepting("c"), prioritize=[])
    assert Extended(script, *NODES, sharing("p")).binds() == {"p": "c"}
    assert script.asked("prioritize") == []


def test_filters_run_in_turn_on_the_survivors_and_ignorable_ones_last():
    script = Script(lax=accepting("a", "b"), strict=accepting("b", "c"))
    extenders = [
        section(filterVerb="lax", managed=False, ignorable=True),
        section(filterVerb="strict"),
    ]
    assert Extended(script, *NODES, sharing("p"), extenders=extenders).binds() == {"p": "b"}
    assert script.asked("strict") + script.asked("lax") == [("p", [*"abc"]), ("p", [*"bc"])]


def test_it_sees_only_the_pods_that_ask_for_what_it_manages():
    in_init = pod("init", initContainers=sharing("x")["spec"]["containers"])
    engine = Extended(script := Script(filter=accepting("a")), *NODES, in_init, pod("plain"))
    assert engine.binds().keys() == {"init", "plain"}
    assert [name for name, _ in script.asked()] == ["init"]


def test_a_managed_resource_still_has_to_fit_unless_it_is_ignored():
    extenders = [section(managedResources=[{"name": "example.com/share"}])]
    engine = Extended(Script(filter=accepting("a")), *NODES, sharing("p"), extenders=extenders)
    assert (engine.binds(), engine.script.calls) == ({}, [])
