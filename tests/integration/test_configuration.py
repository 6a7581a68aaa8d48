"""The real kube-scheduler and Berth read the same files."""

import json
import re
import subprocess
from random import Random

import pytest

from berth.config.presets import load_settings
from berth.config.registry import STANDARD
from berth.config.schema import API_VERSION, KIND
from berth.framework.plugin import HOOKS
from berth.model.meta import InputError
from berth.sandbox.binaries import control_plane_program
from berth.sandbox.process import free_port

PLUGINS = {plugin.name: plugin for plugin in STANDARD}


class KubeScheduler:
    """One run that builds its profiles, writes its configuration and exits, with no cluster."""

    def __init__(self, folder, **fields):
        self.given, self.written = folder / "given.yaml", folder / "written.yaml"
        self.given.write_text(json.dumps({"apiVersion": API_VERSION, "kind": KIND, **fields}))
        command = [
            control_plane_program("kube-scheduler"),
            f"--config={self.given}",
            f"--write-config-to={self.written}",
            f"--master=http://127.0.0.1:{free_port()}",
            "--secure-port=0",
            "--v=2",
        ]
        result = subprocess.run(command, capture_output=True, text=True)
        self.accepted, self.log = result.returncode == 0, result.stderr

    def profiles(self):
        """For each profile, the weight of each plugin at each point, in order."""
        assert self.accepted, self.log.splitlines()[-1]
        return [
            {
                point[0].lower() + point[1:]: {p["Name"]: p["Weight"] for p in at["Enabled"] or ()}
                for point, at in json.loads(text).items()
            }
            for text in re.findall(r'work with those plugins" Plugins=(.*)', self.log)
        ]


@pytest.fixture(scope="module")
def upstream_points(tmp_path_factory):
    """Upstream's plugins at each point. Berth's own are left out of the comparison."""
    [default] = KubeScheduler(tmp_path_factory.mktemp("default")).profiles()
    return {point: list(default[point]) for point in HOOKS if default[point]}


def random_edits(random, names):
    def some(choices):
        return random.sample(choices, min(len(choices), random.randrange(4)))

    enabled = [{"name": name, "weight": random.randrange(5)} for name in some(names)]
    return {"enabled": enabled, "disabled": [{"name": name} for name in some([*names, "*"])]}


def random_plugins(random, upstream_points):
    free = {p: names for p, names in upstream_points.items() if p not in ("queueSort", "bind")}
    free["multiPoint"] = sorted({name for names in free.values() for name in names})
    plugins = {point: random_edits(random, free[point]) for point in random.sample(sorted(free), 5)}
    essential = [{"name": "PrioritySort"}, {"name": "DefaultBinder"}]
    plugins.setdefault("multiPoint", {"enabled": []})["enabled"] += essential
    return plugins


def test_random_profiles_merge_alike(tmp_path, upstream_points):
    random = Random(1)
    listed = [
        {"schedulerName": f"p{n}", "plugins": random_plugins(random, upstream_points)}
        for n in range(150)
    ]
    upstream = KubeScheduler(tmp_path, profiles=listed)
    ours = load_settings(upstream.given).profiles
    for given, profile, expected in zip(listed, ours, upstream.profiles(), strict=True):
        for point, known in upstream_points.items():
            running = [name for name in expected[point] if PLUGINS[name].implements(point)]
            assert [p.name for p in profile.plugins[point] if p.name in known] == running, given
        known = {n: w for n, w in profile.weights.items() if n in upstream_points["score"]}
        assert known.items() <= expected["score"].items(), given


def test_what_kube_scheduler_writes_means_the_defaults(tmp_path):
    written = KubeScheduler(tmp_path).written
    [theirs] = load_settings(written, scheduler_name="berth").profiles
    assert theirs == load_settings().profiles[0]


def args(plugin, **given):
    return {"profiles": [{"pluginConfig": [{"name": plugin, "args": given}]}]}


def strategy(kind, **more):
    return args("NodeResourcesFit", scoringStrategy={"type": kind, **more})


def added(**rules):
    keys = {f"{key}DuringSchedulingIgnoredDuringExecution": value for key, value in rules.items()}
    return args("NodeAffinity", addedAffinity=keys)


def required(key, operator, *values):
    expression = {"key": key, "operator": operator, "values": values}
    return added(required={"nodeSelectorTerms": [{"matchExpressions": [expression]}]})


def extenders(*entries):
    usual = {"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter"}
    return {"extenders": [usual | each for each in entries]}


def managing(name):
    return {"managedResources": [{"name": name}]}


ZONES = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
BORDERLINE = {
    "nulls": {"parallelism": None, "profiles": [{"plugins": None, "pluginConfig": None}]},
    "zero backoff": {"podInitialBackoffSeconds": 0},
    "equal backoffs": {"podInitialBackoffSeconds": 10},
    "negative burst": {"clientConnection": {"burst": -1}},
    "empty name": {"profiles": [{"schedulerName": ""}]},
    "profile percentage": {"profiles": [{"percentageOfNodesToScore": 101}]},
    "negative weight": {
        "profiles": [{"plugins": {"score": {"enabled": [{"name": "NodeAffinity", "weight": -1}]}}}]
    },
    "zero duration": {"leaderElection": {"leaseDuration": "0s"}},
    "number as duration": {"leaderElection": {"leaseDuration": 15}},
    "election off": {"leaderElection": {"leaderElect": False, "leaseDuration": "1s"}},
    "empty choice": args("PodTopologySpread", defaultingType=""),
    "constraints alone": args("PodTopologySpread", defaultConstraints=[ZONES]),
    "constraints listed": args(
        "PodTopologySpread", defaultingType="List", defaultConstraints=[ZONES]
    ),
    "kind of another": args("NodeAffinity", kind="NodeResourcesFitArgs", apiVersion=API_VERSION),
    "no candidates": args(
        "DefaultPreemption", minCandidateNodesPercentage=0, minCandidateNodesAbsolute=0
    ),
    "negative bind timeout": args("VolumeBinding", bindTimeoutSeconds=-1),
    "negative filter timeout": args("DynamicResources", filterTimeout="-1s"),
    "zero resource weight": strategy("MostAllocated", resources=[{"name": "cpu", "weight": 0}]),
    "no resources": strategy("MostAllocated", resources=[]),
    "no shape": strategy("RequestedToCapacityRatio", requestedToCapacityRatio={"shape": []}),
    "In without values": required("a", "In"),
    "Exists with values": required("a", "Exists", "b"),
    "Gt of text": required("a", "Gt", "b"),
    "not a label key": required("a b", "Exists"),
    "not a label value": required("a", "In", "b, c"),
    "no terms": added(required={"nodeSelectorTerms": []}),
    "an extender like HAMi": extenders(
        {"enableHTTPS": True, "tlsConfig": {"insecure": True}, "httpTimeout": "30s", "weight": 1}
    ),
    "scores of no weight": extenders({"prioritizeVerb": "prioritize"}),
    "two binders": extenders({"bindVerb": "bind"}, {"bindVerb": "bind"}),
    "a managed native resource": extenders(managing("cpu")),
    "a resource managed twice": extenders(managing("a.b/c"), managing("a.b/c")),
    "a number as timeout": extenders({"httpTimeout": 30}),
    "insecure with a CA": extenders({"tlsConfig": {"insecure": True, "caData": "YQ=="}}),
    "heavy preference": added(preferred=[{"weight": 101, "preference": {}}]),
}


@pytest.mark.parametrize("fields", BORDERLINE.values(), ids=BORDERLINE)
def test_borderline_files_get_the_same_verdict(tmp_path, fields):
    upstream = KubeScheduler(tmp_path, **fields)
    try:
        load_settings(upstream.given)
    except InputError as error:
        refusal = str(error)
    else:
        refusal = None
    assert (refusal is None) == upstream.accepted, refusal or upstream.log.splitlines()[-1]
