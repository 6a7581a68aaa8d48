"""The real kube-scheduler, asked about one pod at a time."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from berth.sandbox.api import SandboxApiError
from tests.parity.scenario import Verdict, pod_key
from tests.support import manifests
from tests.support.waiting import wait_for

_FLAGS = (
    "--vmodule=schedule_one=10,eventhandlers=4,preemption=2",
    # With these off and a long backoff, a pod gets one attempt, over by the time it is reported.
    "--feature-gates=SchedulerPopFromBackoffQ=false,SchedulerAsyncPreemption=false",
)
_ONE_ATTEMPT = {"podInitialBackoffSeconds": 3600, "podMaxBackoffSeconds": 3600}
_PLUGIN_SCORE = re.compile(r'"Plugin scored node for pod".* plugin="(.+)" node="(.+)" score=(\d+)')
_TOTAL = re.compile(r'final score for pod".* node="(.+)" score=(\d+)')
_VICTIM = re.compile(r' victim="(.+?)"')
_BARRIER = manifests.pod("barrier", namespace="kube-system", nodeName="nowhere")


@contextmanager
def start_oracle(control_plane, scenario, *flags):
    """Build the scenario in an empty cluster and start a fresh kube-scheduler on it."""
    api = control_plane.api
    pods = [item for item in scenario.objects if item["kind"] == "Pod"]
    others = [item for item in scenario.objects if item["kind"] != "Pod"]
    _create_all(api, [item for item in others if item["kind"] == "Namespace"])
    _create_all(api, [item for item in others if item["kind"] != "Namespace"])
    _create_all(api, [*pods, _BARRIER])
    kinds = sorted({f"{item['apiVersion']}/{item['kind']}" for item in scenario.objects})
    objects = [item for kind in kinds for item in _settled_list(api, kind)]
    with ExitStack() as stack:
        config = scenario.config | _ONE_ATTEMPT
        scheduler = stack.enter_context(control_plane.start_kube_scheduler(config, *_FLAGS, *flags))
        log = stack.enter_context(scheduler.log.open("rb"))
        oracle = Oracle(api, log, stack.enter_context(api.watch("Pod")), pods, objects)
        scheduler.wait_until(lambda: b"kube-system/barrier" in scheduler.log.read_bytes())
        wait_for(
            lambda: all(map(_condition, api.list("Pod", fieldSelector="spec.nodeName="))),
            "the nominated pods' attempts",
        )
        try:
            yield oracle
        except BaseException:
            print(scheduler.log.read_text()[-5000:])
            raise


class Oracle:
    """`objects` is the cluster as the API server returns it. Every question is asked of it."""

    def __init__(self, api, log, watch, pods, objects):
        self.objects = objects
        self._api = api
        self._log = log
        self._watch = watch
        self._pods = {pod_key(pod): pod for pod in pods}

    def ask(self, probe):
        """Return the pod as the API server stored it, and kube-scheduler's verdict on it."""
        created = _create(self._api, probe)
        uid = created["metadata"]["uid"]
        pod = next(p for _, p in self._watch if p["metadata"]["uid"] == uid and _condition(p))
        verdict = _read_verdict(pod, self._log.read().decode())
        self._delete(pod)
        if verdict.nominated:
            self._undo_preemption(verdict)
        self._await_cache(uid)
        return created, verdict

    def _undo_preemption(self, verdict):
        for victim in verdict.victims:
            self._delete(self._pods[victim])
            _create(self._api, self._pods[victim])
        nomination = {"status": {"nominatedNodeName": verdict.nominated}}
        for pod in self._pods.values():
            if pod.get("status") == nomination["status"]:
                name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
                self._api.patch("Pod", name, nomination, namespace, subresource="status")

    def _delete(self, pod):
        self._api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])

    def _await_cache(self, token):
        """Bound pods reach the cache in order, so once it logs this change it has all others."""
        self._api.patch("Pod", "barrier", {"metadata": {"labels": {"after": token}}}, "kube-system")
        seen = bytearray()

        def logged():
            seen.extend(self._log.read())
            return re.search(rb'Update event for scheduled pod".*kube-system/barrier', seen)

        wait_for(logged, "kube-scheduler's cache to catch up")


def _condition(pod):
    conditions = pod["status"].get("conditions", ())
    return next((c for c in conditions if c["type"] == "PodScheduled"), None)


def _read_verdict(pod, log):
    if not (node := pod["spec"].get("nodeName")):
        return Verdict(
            refusal=_condition(pod)["message"],
            nominated=pod["status"].get("nominatedNodeName", ""),
            victims=frozenset(_VICTIM.findall(log)),
        )
    # A lone feasible node is not scored.
    verdict = Verdict({name: int(total) for name, total in _TOTAL.findall(log)} or {node: 0})
    for plugin, name, score in _PLUGIN_SCORE.findall(log):
        verdict.plugin_scores.setdefault(plugin, {})[name] = int(score)
    assert verdict.totals[node] == max(verdict.totals.values()), f"misread the log: {log}"
    return verdict


def _create_all(api, objects):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda item: _create(api, item), objects))


def _create(api, manifest):
    meta = manifest["metadata"]

    def admitted():
        try:
            return api.create(manifest)
        except SandboxApiError as error:
            # Admission reads namespaces and classes from caches of its own, which may lag.
            if re.search("no PriorityClass with name|is being terminated", str(error)):
                return None
            raise

    created = wait_for(admitted, f"{meta['name']} to be admitted")
    if "deletionTimestamp" in meta:
        api.delete("Pod", meta["name"], meta["namespace"], grace=3600)
    return created


def _settled_list(api, kind):
    """List a kind once the API server's cache, where informers start, has caught up with etcd."""
    stored = api.list(kind)

    def versions(items):
        return {item["metadata"]["resourceVersion"] for item in items}

    wait_for(
        lambda: versions(api.list(kind, resourceVersion="0")) == versions(stored),
        f"the API server's cache of {kind}",
    )
    return stored
