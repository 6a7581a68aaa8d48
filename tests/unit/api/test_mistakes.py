"""A plugin's mistake gives a clear message, and harms only the pod concerned."""

import dataclasses

import numpy as np
import pytest

import berth
from berth.cli.plugins import load_plugins
from berth.framework.plugin import OWN_HOOKS, hook_of
from berth.model.meta import InputError
from berth.testing import Cluster, make_node, make_pod
from examples.plugins.cheapest_node import cheapest_node


def answering(hook, answer):
    return type("Faulty", (berth.Plugin,), {hook: lambda *_: answer, "__module__": __name__})


@berth.node_filter("were odd")
def forgets_to_return(pod, node):
    pass


@berth.array_score
def divides_by_zero(pod, nodes):
    return np.full(len(nodes), np.inf)


@berth.array_filter("were full")
def writes_to_the_cache(pod, nodes):
    left = nodes.allocatable("cpu")
    left -= 1000
    return left > 0


@berth.node_filter("were elsewhere")
def needs_a_label(pod, node):
    return node.labels["zone"] == "a"


WIDGETS = berth.custom_resource("example.com/v1", "Widget", "widgets")


class ForgetsToWatch(berth.Plugin):
    def filter(self, pod, nodes):
        yield berth.Rejection("x", nodes.matching({}) & bool(self.context.objects(WIDGETS)))


MISTAKES = [
    (needs_a_label, "'zone' (KeyError in test_mistakes.py, line "),
    (ForgetsToWatch, "name Widget in the plugin's `watches`"),
    (answering("sort_key", (float("nan"),)), "not (nan,)"),
    (answering("pre_filter", berth.Refusal(None)), "must be a string"),
    (answering("filter", None), "not return None"),
    (answering("filter", berth.Rejection("x", True)), "not return Rejection"),
    (answering("filter", [berth.Rejection("x", [True])]), "each of 2 node(s)"),
    (answering("score", np.arange(3)), "not an array of shape (3,)"),
    (answering("permit", berth.Wait(None)), "finite time, not None"),
    (forgets_to_return, "True or False"),
    (divides_by_zero, "finite number"),
    (writes_to_the_cache, "read-only"),
    (answering("sort_key", "soon"), "tuple of numbers"),
    (answering("pre_enqueue", "not yet"), "must return Refusal or None"),
    (answering("pre_filter", True), "must return Refusal, frozenset or None"),
    (answering("filter", [True, False]), "must yield Rejection"),
    (answering("filter", [berth.Rejection("x", np.arange(2))]), "must be boolean"),
    (answering("score", np.array([0, 101])), "from 0 to 100"),
    (answering("score", 0.5), "from 0 to 100"),
    (answering("reserve", False), "must return Refusal or None"),
    (answering("permit", berth.Wait(float("nan"))), "finite time"),
]


@pytest.mark.parametrize(("plugin", "complaint"), MISTAKES, ids=[text for _, text in MISTAKES])
def test_a_wrong_answer_is_an_error_on_the_pod(plugin, complaint):
    cluster = Cluster(make_node("a"), make_node("b"), make_pod("p"), plugins=[plugin])
    assert cluster.schedule() == {}
    assert f'plugin "{plugin.name}"' in cluster.why_pending("p")
    assert complaint in cluster.why_pending("p")


async def awaited(*_):
    pass


DEFINITIONS = {
    "pre_score must not be async": {"pre_score": awaited},
    "pre_bind must be async": {"pre_bind": lambda *_: None},
    "poll must be async": {"poll": lambda self, api: None},
    "clean_up must be async": {"clean_up": lambda self, pod, reason, api: None},
    "poll_seconds must be a number": {"poll": awaited, "poll_seconds": "1m"},
    "concurrent_calls must be a whole": {"filter": awaited, "concurrent_calls": 0},
    "applies_to must not be async": {"filter": awaited, "applies_to": awaited},
    "must be a tuple of kinds": {"watches": WIDGETS},
    "kinds from berth.custom_resource": {"watches": ("Widget",)},
    "must call super": {"__init__": lambda *_: None},
    "subclass of berth.Arguments": {"Args": dataclasses.make_dataclass("Args", [])},
}


@pytest.mark.parametrize(("complaint", "members"), DEFINITIONS.items(), ids=DEFINITIONS)
def test_a_wrong_definition_is_refused_at_the_start(complaint, members):
    plugin = type("Faulty", (answering("reserve", None),), {"__module__": __name__, **members})
    with pytest.raises(InputError, match=f"Faulty failed to start.*{complaint}"):
        Cluster(plugins=[plugin])


async def refreshes(self):
    raise AssertionError("Berth has no business calling this")


OWN_MEMBERS = [
    ("poll", lambda self: None),
    ("poll", lambda self, url: None),
    ("poll", refreshes),
    ("poll", 30),
    ("poll_seconds", "30s"),
    ("concurrent_calls", 0),
    ("clean_up", lambda self: None),
    ("cancel_booking", lambda self, pod: None),
    ("latest_end", lambda self: "noon"),
    ("extra_requests", {"cpu": 1}),
    ("queue_rank", lambda self, pod: 0),
    ("group_spec", {}),
    ("yields_room", lambda self: True),
    ("explain_rejection", lambda self, node: "busy"),
    ("evictable_amounts", {}),
    ("rechecks", True),
    ("rechecks", False),
]


@pytest.mark.parametrize("on_instance", [False, True])
@pytest.mark.parametrize(("name", "member"), OWN_MEMBERS)
def test_a_plugin_keeps_a_member_of_its_own_whose_name_a_later_hook_took(name, member, on_instance):
    started = []

    class Older(berth.Plugin):
        def __init__(self, args, context):
            super().__init__(args, context)
            if on_instance:
                setattr(self, name, member)
            started.append((self, getattr(self, name)))

        def filter(self, pod, nodes):
            yield berth.Rejection("node(s) were first", np.array([n.name == "a" for n in nodes]))

    if not on_instance:
        setattr(Older, name, member)
    cluster = Cluster(make_node("a", cpu=64), make_node("b"), make_pod("p", cpu=1), plugins=[Older])
    assert cluster.schedule() == {"p": "b"}
    [(plugin, before)] = started
    assert getattr(plugin, name) == before
    assert not any(map(Older.implements, OWN_HOOKS))


@pytest.mark.parametrize(
    "member",
    [
        lambda self, _pod, spare=0: None,
        staticmethod(lambda pod: None),
        classmethod(lambda cls, pod: None),
    ],
)
def test_a_hook_counts_however_it_takes_its_arguments(member):
    assert type("Limits", (berth.Plugin,), {"latest_end": member}).implements("backfill")


def test_a_review_need_not_take_the_api():
    class Veto(berth.Plugin):
        async def review_candidates(self, pod, candidates):
            return []

    pods = make_pod("low", cpu=1, nodeName="a"), make_pod("high", cpu=1, priority=9)
    cluster = Cluster(make_node("a", cpu=1), *pods, plugins=[Veto])
    cluster.schedule()
    assert "refused by Veto" in cluster.why_pending("high")


def test_the_default_stands_in_for_a_helper_with_the_name_of_a_hook():
    older = type("Older", (berth.Plugin,), {"explain_rejection": lambda self, node: "busy"})
    assert list(hook_of(older(None, None), "explain_rejection")(None, None, None)) == []


def test_a_method_that_is_not_taken_for_the_hook_is_warned_of(tmp_path, caplog):
    methods = "    def reserve(self, pod, node_name): ...\n    async def poll(self): ...\n"
    (tmp_path / "mine.py").write_text(f"import berth\nclass Prices(berth.Plugin):\n{methods}")
    load_plugins([str(tmp_path / "mine.py")])
    assert [message.split(",")[0] for message in caplog.messages] == [
        "Berth will not call Prices.poll"
    ]


def test_an_undecorated_function_is_refused():
    with pytest.raises(TypeError, match="neither a decorated function"):
        Cluster(plugins=[lambda pod, node: True])


def test_a_preemption_on_an_unknown_node_is_an_error():
    plugin = answering("post_filter", berth.Preemption("nowhere", ()))
    cluster = Cluster(make_node("a"), make_pod("p", cpu=9), plugins=[plugin])
    cluster.schedule()
    assert "there is no node 'nowhere'" in cluster.why_pending("p")


@pytest.mark.parametrize(
    ("args", "complaint"), [({"lable": "x"}, "label"), ({"unknownPrice": "dear"}, "unknownPrice")]
)
def test_arguments_are_validated(args, complaint):
    with pytest.raises(InputError, match=complaint):
        Cluster(plugins=[cheapest_node], args={"cheapest_node": args})


GOOD = "import berth\n\n@berth.node_score\ndef {name}(pod, node):\n    return 1\n"
FILES = {
    "def broken(:\n": r"SyntaxError.*line 1",
    "import berth\nimport absent\n": r"No module named 'absent'.*line 2",
    "import berth\n": "defines no plugin",
    GOOD.replace("node_score", "node_filter"): "needs a reason",
    GOOD.replace("pod, node", "node"): "must take a pod",
    GOOD.replace("def", "async def"): "must not be async",
    GOOD + "class Slip(berth.Plugin):\n    def prefilter(self, pod): ...\n": "Slip would never run",
}


@pytest.mark.parametrize(("text", "complaint"), FILES.items(), ids=FILES.values())
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, complaint):
    (tmp_path / "mine.py").write_text(text.format(name="f"))
    with pytest.raises(InputError, match=complaint):
        load_plugins([str(tmp_path / "mine.py")])


@pytest.mark.parametrize("source", ["absent.py", "absent.module"])
def test_a_missing_plugin_is_named(source):
    with pytest.raises(InputError, match=f"Cannot load the plugin {source}"):
        load_plugins([source])


def test_plugins_load_from_entry_points_modules_and_files_as_windows_saves_them(
    tmp_path, monkeypatch
):
    (tmp_path / "installed.py").write_text(GOOD.format(name="first"))
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text("[berth.plugins]\nx = installed\n")
    monkeypatch.syspath_prepend(tmp_path)
    file = tmp_path / "json.py"
    file.write_text(GOOD.format(name="last"), encoding="utf-8-sig", newline="\r\n")
    loaded = load_plugins(["examples.plugins.cheapest_node", str(file), str(file)])
    assert [plugin.name for plugin in loaded] == ["first", "cheapest_node", "last"]
