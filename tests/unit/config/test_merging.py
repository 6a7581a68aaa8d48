import pytest

from berth.config.presets import PRESETS, load_settings, settings_from
from berth.config.registry import PREDICATES
from berth.framework.plugin import Arguments, Plugin
from berth.framework.settings import ClientSettings, LeaderElectionSettings
from berth.model.meta import InputError

DEFAULT_WEIGHTS = {
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "NodeResourcesFit": 1,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "DynamicResources": 1,
    "NodeResourcesBalancedAllocation": 1,
    "ImageLocality": 1,
}
CLASSIC_WEIGHTS = {"LeastRequestedPriority": 1, "ServiceSpreadingPriority": 1, "EqualPriority": 1}


def edits(*enabled, off=(), **weighted):
    entries = [{"name": name} for name in enabled]
    entries += [{"name": name, "weight": weight} for name, weight in weighted.items()]
    return {"enabled": entries, "disabled": [{"name": name} for name in off]}


def merged(preset="default", loaded=(), args=None, **plugins):
    configured = [{"name": name, "args": given} for name, given in (args or {}).items()]
    document = {"profiles": [{"plugins": plugins, "pluginConfig": configured}]}
    return settings_from(document, preset, plugins=loaded).profiles[0]


def names(profile, point):
    return [plugin.name for plugin in profile.plugins[point]]


def test_defaults():
    settings = load_settings()
    [profile] = settings.profiles
    assert (profile.scheduler_name, profile.weights) == ("berth", DEFAULT_WEIGHTS)
    assert (settings.initial_backoff_seconds, settings.max_backoff_seconds) == (1, 10)
    assert settings.leader_election == LeaderElectionSettings(True, "berth", None, 15, 10, 2)
    assert settings.client == ClientSettings(None, None, 100)


def test_top_level_fields_reach_the_settings():
    settings = settings_from(
        {
            "podInitialBackoffSeconds": 2,
            "podMaxBackoffSeconds": 30.0,
            "clientConnection": {"kubeconfig": "/k", "qps": 20, "burst": 40},
            "leaderElection": {
                "resourceName": "lock",
                "resourceNamespace": "ops",
                "leaseDuration": "1m30s",
                "renewDeadline": "1m",
                "retryPeriod": "500ms",
            },
        }
    )
    assert (settings.initial_backoff_seconds, settings.max_backoff_seconds) == (2, 30)
    assert settings.leader_election == LeaderElectionSettings(True, "lock", "ops", 90, 60, 0.5)
    assert settings.client == ClientSettings("/k", 20, 40)


MEAN_NOTHING = {
    "null sections": {"profiles": None, "leaderElection": None, "extenders": None},
    "empty lists": {"profiles": [], "extenders": []},
    "null plugins": {"profiles": [{"plugins": {"score": None, "filter": {"enabled": None}}}]},
    "null args": {"profiles": [{"pluginConfig": [{"name": "NodeResourcesFit", "args": None}]}]},
    "zeros": {"leaderElection": {"retryPeriod": "0s"}, "clientConnection": {"qps": 0, "burst": 0}},
    "no rate limit": {"clientConnection": {"qps": -1}},
    "no effect": {"parallelism": 4, "percentageOfNodesToScore": 5, "delayCacheUntilActive": True},
    "retired plugin": {"profiles": [{"plugins": {"filter": edits(off=["EBSLimits"])}}]},
    "idle point": {"profiles": [{"plugins": {"preScore": edits("NodeResourcesFit")}}]},
}


@pytest.mark.parametrize("document", MEAN_NOTHING.values(), ids=MEAN_NOTHING)
def test_these_change_nothing(document):
    assert settings_from(document) == load_settings()


NAMING = {
    "no profile": ([], "mine", ["mine"], "mine"),
    "the file alone": (["a", "b"], None, ["a", "b"], "a"),
    "the flag renames the first": (["a", "b"], "mine", ["mine", "b"], "mine"),
    "the flag names a later one": (["a", "b"], "b", ["a", "b"], "a"),
    "not a name for a Lease": (["Team_A"], None, ["Team_A"], "team-a"),
}


@pytest.mark.parametrize(("listed", "flag", "expected", "lease"), NAMING.values(), ids=NAMING)
def test_profile_and_lease_names(listed, flag, expected, lease):
    document = {"profiles": [{"schedulerName": name} for name in listed]}
    settings = settings_from(document, scheduler_name=flag)
    assert [profile.scheduler_name for profile in settings.profiles] == expected
    assert settings.leader_election.lease_name == lease


WEIGHTS = {
    "multiPoint": ({"multiPoint": edits(NodeAffinity=7)}, 7),
    "listed again without one": ({"multiPoint": edits("NodeAffinity")}, 1),
    "score wins": ({"multiPoint": edits(NodeAffinity=7), "score": edits(NodeAffinity=4)}, 4),
    "score without one": ({"score": edits("NodeAffinity")}, 1),
    "another point has no say": ({"filter": edits(NodeAffinity=9)}, 2),
    "nor has a predicate": ({"multiPoint": edits(MatchNodeSelector=9)}, 2),
    "disabled": ({"score": edits(off=["NodeAffinity"])}, None),
}


@pytest.mark.parametrize(("plugins", "weight"), WEIGHTS.values(), ids=WEIGHTS)
def test_weights(plugins, weight):
    assert merged(**plugins).weights.get("NodeAffinity") == weight


def test_order_at_a_point():
    profile = merged(
        multiPoint=edits("PrioritySort", "NodeName", "NodePorts", "DefaultBinder", off=["*"]),
        filter=edits("NodeAffinity", "NodePorts"),
    )
    assert names(profile, "filter") == ["NodePorts", "NodeName", "NodeAffinity"]


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_keeps_the_safety_filters(preset):
    standard = names(merged(), "filter")
    assert [name for name in names(merged(preset), "filter") if name in standard] == standard


def test_classic_scores_by_three_priorities_until_the_file_adds_more():
    assert merged("classic").weights == CLASSIC_WEIGHTS
    edited = merged("classic", score=edits(NodeAffinity=4), multiPoint=edits("ImageLocality"))
    assert edited.weights == CLASSIC_WEIGHTS | {"NodeAffinity": 4, "ImageLocality": 1}


@pytest.mark.parametrize(("alias", "plugin"), PREDICATES.items())
def test_a_predicate_is_its_filter(alias, plugin):
    for edit in (lambda name: edits(name, off=["*"]), lambda name: edits(off=[name])):
        assert merged(filter=edit(alias)) == merged(filter=edit(plugin.name))


def test_predicates_filter_without_scoring_and_take_arguments():
    listed = ["PodFitsResources", "PodFitsPorts", "PodFitsHostPorts", "EqualPriority"]
    profile = merged(
        multiPoint=edits("PrioritySort", "DefaultBinder", *listed, off=["*"]),
        args={"PodFitsResources": {"ignoredResources": ["a.io/b"]}},
    )
    assert names(profile, "filter") == ["NodeResourcesFit", "NodePorts"]
    assert profile.weights == {"EqualPriority": 1}
    assert profile.args["NodeResourcesFit"].ignored_resources == ("a.io/b",)


def test_the_file_edits_the_arguments_of_a_preset_field_by_field():
    edit = {"scoringStrategy": {"type": None, "resources": [{"name": "cpu", "weight": 3}]}}
    strategy = merged("binpack", args={"NodeResourcesFit": edit}).args["NodeResourcesFit"]
    assert strategy.scoring_strategy.type == "MostAllocated"
    assert [(r.name, r.weight) for r in strategy.scoring_strategy.resources] == [("cpu", 3)]
    untouched = merged("binpack").args["NodeResourcesFit"].scoring_strategy
    assert [resource.name for resource in untouched.resources] == ["cpu", "memory"]


class Cheapest(Plugin):
    class Args(Arguments, frozen=True):
        price_label: str = "price"

    def score(self, pod, nodes):
        return 0

    async def bind(self, pod, node_name, api):
        return False


class Oldest(Plugin):
    def sort_key(self, pod, queued_at):
        return (queued_at,)


def test_a_loaded_plugin_is_on_until_the_file_says_otherwise():
    profile = merged("classic", [Cheapest], args={"Cheapest": {"priceLabel": "cost"}})
    assert profile.weights == CLASSIC_WEIGHTS | {"Cheapest": 1}
    assert names(profile, "bind") == ["Cheapest", "DefaultBinder"]
    assert profile.args["Cheapest"].price_label == "cost"
    assert merged(loaded=[Cheapest], multiPoint=edits(off=["Cheapest"])) == merged()


SORTS = {
    "a loaded one takes over": ({}, "Oldest"),
    "unless it is disabled": ({"multiPoint": edits(off=["Oldest"])}, "PrioritySort"),
    "or another is named": ({"queueSort": edits("PrioritySort")}, "PrioritySort"),
}


@pytest.mark.parametrize(("plugins", "chosen"), SORTS.values(), ids=SORTS)
def test_queue_sort(plugins, chosen):
    assert names(merged(loaded=[Oldest], **plugins), "queueSort") == [chosen]


def test_there_is_one_queue_order():
    with pytest.raises(InputError, match="Oldest and Newest each sort the queue"):
        merged(loaded=[Oldest, type("Newest", (Oldest,), {})])
    other = {"schedulerName": "b", "plugins": {"queueSort": edits("PrioritySort")}}
    with pytest.raises(InputError, match=r"profiles\[1\].plugins.queueSort: all profiles share"):
        settings_from({"profiles": [{"schedulerName": "a"}, other]}, plugins=[Oldest])


@pytest.mark.parametrize("name", ["NodePorts", "HostName"])
def test_a_loaded_plugin_cannot_take_a_built_in_name(name):
    with pytest.raises(InputError, match=f"'{name}' is taken"):
        load_settings(plugins=[type(name, (Plugin,), {})])
