import pytest

from berth.config.presets import load_settings
from berth.model.meta import InputError

HEADER = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
ARGS = "profiles[0].pluginConfig[0].args"


def plugins(text):
    return f"{HEADER}profiles: [{{plugins: {{{text}}}}}]"


def args(plugin, text):
    return f"{HEADER}profiles: [{{pluginConfig: [{{name: {plugin}, args: {{{text}}}}}]}}]"


def added_term(text):
    required = f"requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{text}]}}"
    return args("NodeAffinity", f"addedAffinity: {{{required}}}")


REFUSED = {
    "empty": ("", "lacks apiVersion or kind"),
    "no header": ("profiles: []", "lacks apiVersion or kind"),
    "two documents": (f"{HEADER}---\n{HEADER}", "line 4: a second document"),
    "too large": (HEADER + "#" * (1 << 20), "larger than the limit"),
    "another kind": ("apiVersion: v1\nkind: ConfigMap\ndata: {}", "kind: unknown value 'Config"),
    "old version": (HEADER.replace("v1", "v1beta3"), "mean 'kubescheduler.config.k8s.io/v1'?"),
    "field": (f"{HEADER}profile: []", ": unknown field 'profile'. Did you mean 'profiles'?"),
    "null field": (f"{HEADER}profile:", "unknown field 'profile'"),
    "case": (
        f"{HEADER}leaderElection: {{leaderelect: false}}",
        "leaderElection: unknown field 'leaderelect'. Did you mean 'leaderElect'?",
    ),
    "terminal escape": (f'{HEADER}"\\e[2J\\n": 1', r"unknown field '\x1b[2J\n'"),
    "type": (f"{HEADER}profiles: {{}}", "profiles: Expected `array`, got `object`"),
    "parallelism": (f"{HEADER}parallelism: 0", "parallelism: Expected `int` >= 1"),
    "percentage": (f"{HEADER}percentageOfNodesToScore: 101", "Score: Expected `int` <= 100"),
    "backoff": (f"{HEADER}podInitialBackoffSeconds: 11", "podMaxBackoffSeconds: 10 is less"),
    "extenders": (
        f"{HEADER}extenders: [{{urlPrefix: x, filterVerb: f}}]",
        "extenders[0]: urlPrefix: the URL must be like",
    ),
    "lock": (f"{HEADER}leaderElection: {{resourceLock: endpoints}}", "Choose from: leases"),
    "duration": (f"{HEADER}leaderElection: {{retryPeriod: 2d}}", "Period: '2d' is not a duration"),
    "negative": (f"{HEADER}leaderElection: {{retryPeriod: -2s}}", "must not be negative"),
    "short lease": (f"{HEADER}leaderElection: {{leaseDuration: 10s}}", "10s must be longer than"),
    "slow retry": (f"{HEADER}leaderElection: {{retryPeriod: 9s}}", "1.2 times retryPeriod"),
    "nameless": (f"{HEADER}profiles: [{{schedulerName: a}}, {{}}]", "[1].schedulerName: each"),
    "odd name": (f'{HEADER}profiles: [{{schedulerName: "a\\nb"}}]', r"'a\nb' is not a name"),
    "same name": (f"{HEADER}profiles: [&a {{schedulerName: a}}, *a]", "two profiles are named"),
    "point": (plugins("scores: {}"), "plugins: unknown extension point 'scores'. Did you mean 'sc"),
    "set": (plugins("score: {enable: []}"), "plugins.score: unknown field 'enable'"),
    "bare name": (plugins("score: {enabled: [NodeName]}"), "score.enabled[0]: Expected `object`"),
    "enabled": (
        plugins("score: {enabled: [{name: NodeResourceFit}]}"),
        "profiles[0].plugins.score.enabled[0].name: unknown plugin 'NodeResourceFit'. "
        "Did you mean 'NodeResourcesFit'?",
    ),
    "disabled": (plugins("filter: {disabled: [{name: NodePort}]}"), "Did you mean 'NodePorts'?"),
    "predicate": (plugins("filter: {enabled: [{name: Hostname}]}"), "Did you mean 'HostName'?"),
    "retired": (plugins("filter: {enabled: [{name: EBSLimits}]}"), "no longer part of Kubernetes"),
    "of scheduler-plugins": (
        plugins("multiPoint: {enabled: [{name: NodeResourcesAllocatable}]}"),
        "NodeResourcesAllocatable is a plugin of scheduler-plugins that Berth does not have.",
    ),
    "of a newer release": (args("GangScheduling", ""), "a plugin of newer kube-schedulers that"),
    "permit wait": (args("Coscheduling", "permitWaitingTimeSeconds: -1"), "Expected `int` >= 0"),
    "star": (plugins("filter: {enabled: [{name: '*'}]}"), "only under disabled"),
    "wrong point": (plugins("score: {enabled: [{name: NodeName}]}"), "at score, only at filter"),
    "twice": (plugins("filter: {enabled: [&a {name: NodeName}, *a]}"), "[1].name: NodeName is"),
    "no binder": (plugins("bind: {disabled: [{name: '*'}]}"), "no bind plugin"),
    "no sort": (plugins("multiPoint: {disabled: [{name: PrioritySort}]}"), "no queueSort plugin"),
    "configured": (args("NodeAfinity", ""), "pluginConfig[0].name: unknown plugin 'NodeAfinity'"),
    "configured twice": (
        f"{HEADER}profiles: [{{pluginConfig: [{{name: HostName}}, {{name: NodeName}}]}}]",
        "NodeName is configured twice",
    ),
    "no arguments": (args("NodeName", "a: 1"), f"{ARGS}: unknown field 'a'. There are none"),
    "args kind": (args("NodeAffinity", "kind: NodeAffinity"), "mean 'NodeAffinityArgs'?"),
    "args value": (args("InterPodAffinity", "hardPodAffinityWeight: 101"), f"{ARGS}: hardPod"),
    "missing": (args("NodeResourcesFit", "scoringStrategy: {}"), "missing required field `type`"),
    "choice": (
        args("NodeResourcesFit", "scoringStrategy: {type: MostAlocated}"),
        f"{ARGS}.scoringStrategy.type: unknown value 'MostAlocated'. Did you mean 'MostAllocated'?",
    ),
    "deep field": (
        added_term("{matchExpressions: [{key: a, operator: In, value: [b]}]}"),
        "Terms[0].matchExpressions[0]: unknown field 'value'. Did you mean 'values'?",
    ),
    "operator": (
        added_term("{matchExpressions: [{key: a, operator: Exist}]}"),
        "matchExpressions[0].operator: unknown value 'Exist'. Did you mean 'Exists'?",
    ),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_the_file_the_place_and_the_fix(tmp_path, text, message):
    path = tmp_path / "config.yaml"
    path.write_text(text)
    with pytest.raises(InputError) as refusal:
        load_settings(path)
    assert str(refusal.value).startswith(str(path))
    assert message in str(refusal.value)


def test_an_empty_scheduler_name_flag():
    with pytest.raises(InputError, match="--scheduler-name: '' is not a name"):
        load_settings(scheduler_name="")


def test_a_misspelt_preset():
    with pytest.raises(InputError, match=r"unknown preset 'bin-pack'\. Did you mean 'binpack'"):
        load_settings(preset="bin-pack")
