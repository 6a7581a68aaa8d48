"""Pins the public API. Lines and keyword-only parameters may be added, and nothing changed."""

import inspect

import pytest

import berth
import berth.testing
from tests.support.paths import DOCS

CALLS = """
berth.node_filter(reason)
berth.array_filter(reason)
berth.node_score(function)
berth.array_score(function)
berth.custom_resource(api_version, kind, plural, *, namespaced=True)
berth.Plugin(args, context)
berth.Plugin.sort_key(self, pod, queued_at)
berth.Plugin.pre_enqueue(self, pod)
berth.Plugin.pre_filter(self, pod)
berth.Plugin.filter(self, pod, nodes)
berth.Plugin.post_filter(self, pod, diagnosis)
berth.Plugin.pre_score(self, pod, nodes)
berth.Plugin.score(self, pod, nodes)
berth.Plugin.normalize(self, scores)
berth.Plugin.reserve(self, pod, node_name)
berth.Plugin.unreserve(self, pod, node_name)
berth.Plugin.permit(self, pod, node_name)
berth.Plugin.pre_bind(self, pod, node_name, api)
berth.Plugin.bind(self, pod, node_name, api)
berth.Plugin.post_bind(self, pod, node_name, api)
berth.Plugin.wakes(self, change)
berth.Plugin.register_handlers(self, registry)
berth.Nodes.allocatable(self, resource)
berth.Nodes.requested(self, resource)
berth.Nodes.free(self, resource)
berth.Nodes.map_label(self, key, measure)
berth.Nodes.matching(self, labels)
berth.Context.node(self, name)
berth.Context.pods_on(self, node_name)
berth.Context.objects(self, kind)
berth.Context.post(self, callback)
berth.Context.wake(self, after=0)
berth.Context.allow(self, pod)
berth.Context.reject(self, pod, message)
berth.ClusterApi.bind(self, pod, node_name)
berth.ClusterApi.patch(self, kind, namespace, name, changes, *, subresource='')
berth.ClusterApi.create(self, kind, namespace, manifest)
berth.ClusterApi.delete(self, kind, namespace, name, uid)
berth.Plugin.clean_up(self, pod, reason, api)
berth.Plugin.extra_requests(self, pod)
berth.Context.recount(self, key=None)
berth.Context.offer(self, node_name, amounts)
berth.Context.offered(self, node_name)
berth.ExtraRequests(amounts=(), unmetered=frozenset(), keys=(), basis=None)
berth.ClusterApi.until(self, condition, seconds)
berth.ClusterApi.manifests(self, objects)
berth.Reader.pause(self)
berth.Reader.fetch(self, kind)
berth.Reader.call(self, endpoint, path, *, query=None, body=None)
berth.Plugin.applies_to(self, pod)
berth.Plugin.review_candidates(self, pod, candidates, api)
berth.Plugin.cancel_booking(self, pod, api)
berth.Plugin.poll(self, api)
berth.Candidate(node_name, victims, broken_budgets=0)
berth.Diagnosis.reasons(self)
berth.Diagnosis.curable(self)
berth.Rejection(reason, nodes, final=True, *, code='', evidence=None, blockers=None)
berth.Refusal(message, reason='Unschedulable', final=True, retry_after=None, *, code='', \
evidence=(), fixes=())
berth.Wait(seconds)
berth.Preemption(node_name, victims, *, describe=None, still_allowed=None)
berth.NoRemedy(message, keep_nomination=False, retry_after=None, *, evidence='', note='')
berth.Change(kind, old, new)
berth.Change.alters_node(self, field)
berth.Change.alters_pod(self, field)
berth.Plugin.likeness(self, pod)
berth.Plugin.resource_needs(self, pod)
berth.Plugin.victim_rule(self, pod)
berth.Plugin.evictable_amounts(self, pod, nodes, resource)
berth.Plugin.group_membership(self, pod)
berth.Plugin.group_spec(self, namespace, name, settings)
berth.Plugin.explain_rejection(self, pod, nodes, rejection)
berth.Plugin.explain_without(self, pod, kinds)
berth.Plugin.rule_violations(self, pod, nodes)
berth.Plugin.rule_costs(self, pod, nodes)
berth.Nodes.available(self, resource, priority)
berth.Nodes.requested_below(self, resource, priority)
berth.Nodes.cordoned(self)
berth.Nodes.untolerated(self, tolerations, effects=('NoSchedule', 'NoExecute'))
berth.Nodes.domains(self, label)
berth.Nodes.mask(self, value=False)
berth.Nodes.among(self, others)
berth.Nodes.where(self, kept)
berth.Nodes.only(self, position)
berth.Nodes.position(self, name)
berth.Nodes.take(self, values)
berth.Context.get(self, kind, name, namespace='')
berth.Context.holds(self, node_name=None)
berth.Context.hold_for(self, pod)
berth.Context.selects(self, selector, pod)
berth.Context.group(self, pod)
berth.Context.is_ours(self, pod)
berth.Context.plugin(self, kind)
berth.Context.fitting(self, pod, nodes, beside=())
berth.Context.state(self, pod, kind)
berth.Context.shared(self, kind)
berth.Context.subscribe(self, kind, handler)
berth.Context.on_undo(self, callback)
berth.Context.memo(self, key, compute)
berth.Context.memo_scores(self, key, nodes, score)
berth.Counts.count(self, key, nodes)
berth.Counts.by_domain(self, key, label, among=None)
berth.Counts.total(self, key, against=None)
berth.Counts.items(self, key)
berth.Counts.keys(self, group)
berth.Counts.distinct(self, group, nodes)
berth.Counts.selecting(self, pod)
berth.PodSelector.of(labels, namespace, *, terminating=True)
berth.VictimRule.protected(self, pods)
berth.VictimRule.narrow(self, evictable, nodes, resource, below_priority)
berth.Group.placed(self)
berth.Group.pending(self)
berth.Membership(name, settings=None, role='')
berth.QueueMembership(path, priority, starvation_wait_seconds=60)
berth.Plugin.queue_membership(self, pod)
berth.Plugin.queue_rank(self, name)
berth.Plugin.queue_use_changed(self, path)
berth.Plugin.copy_for_forecast(self, original)
berth.Plugin.reserving_queues(self, names)
berth.Plugin.latest_end(self, pod)
berth.Plugin.yields_room(self, pod)
berth.Hold(pod, reason, owner)
berth.Detail(text, distance=3, blockers=())
berth.Violation(counts, required=True, moves=True)
berth.Fix(type, text, cost=1, *, subject='', edit=None, in_place=False, deletes=None, node=None, \
gentler=None)
berth.may_delete(context, pod, others)
berth.testing.make_object(api_version, kind, name, *, namespace=None, labels=None, \
annotations=None, **fields)
berth.testing.make_node(name, *, cpu='4', memory='16Gi', pods=110, resources=None, labels=None, \
annotations=None, taints=(), **spec)
berth.testing.make_pod(name, *, cpu=None, memory=None, requests=None, host_port=None, \
namespace='default', labels=None, annotations=None, **spec)
berth.testing.Cluster(*objects, plugins=(), args=None, preset='default', now=0.0)
berth.testing.Cluster.apply(self, *objects)
berth.testing.Cluster.delete(self, *objects)
berth.testing.Cluster.schedule(self, after=0)
berth.testing.Cluster.why_pending(self, pod_name)
berth.testing.Cluster.fitting(self, pod)
berth.testing.Cluster.scores(self, pod, plugin_name)
""".strip().splitlines()

FIELDS = {
    "Pod": "uid name namespace labels annotations created scheduler_name priority requests images "
    "node_name terminating owner tolerations volumes node_selector host_ports",
    "Node": "name labels annotations allocatable taints unschedulable",
    "CustomObject": "metadata spec status",
}
PARAMETERS = {
    "Index": "keys kinds reads node group selector lazy",
    "GroupSpec": "min_member min_resources timeout_seconds topology_key starvation_wait_seconds "
    "evict_stranded min_roles priority may_preempt",
    "Endpoint": "url timeout_seconds most_bytes tls bearer_token_file",
    "Obstacle": "title detail fixes note nodes",
    "find_victims": "plugin pod diagnosis below_priority may_evict rule keep_budgets over_holds "
    "candidates",
}
"""Of the calls whose defaults have no stable text."""
OTHER_NAMES = {
    "RequestError",
    "Arguments",
    "Floats",
    "Ints",
    "Mask",
    "MAX_SCORE",
    "NODES",
    "PODS",
    "Spec",
    "Wakes",
}


@pytest.mark.parametrize("call", CALLS)
def test_signatures(call):
    path = call.partition("(")[0]
    parameters = inspect.signature(eval(path)).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert f"{path}{bare}" == call


@pytest.mark.parametrize(("name", "fields"), FIELDS.items())
def test_fields(name, fields):
    assert set(fields.split()) <= set(getattr(berth, name).__struct_fields__)


@pytest.mark.parametrize(("name", "parameters"), PARAMETERS.items())
def test_parameters(name, parameters):
    assert list(inspect.signature(getattr(berth, name)).parameters) == parameters.split()


def test_a_rejection_still_unpacks_as_three_values():
    assert tuple(berth.Rejection("reason", None, code="code")) == ("reason", None, True)


def test_every_exported_name_is_pinned_and_in_the_manual():
    paths = [
        call.partition("(")[0].removeprefix("berth.").removeprefix("testing.") for call in CALLS
    ]
    pinned = {path.partition(".")[0] for path in paths} | {*FIELDS, *PARAMETERS, *OTHER_NAMES}
    assert {*berth.__all__, *berth.testing.__all__} == pinned
    manual = (DOCS / "plugins.md").read_text()
    names = {
        *pinned,
        *(path.rpartition(".")[2] for path in paths),
        *" ".join([*FIELDS.values(), *PARAMETERS.values()]).split(),
    }
    assert [name for name in names if name not in manual] == []
