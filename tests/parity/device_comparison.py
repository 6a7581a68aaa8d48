"""Comparing verdicts on pods with claims, and checking what either scheduler then allocates."""

import copy
import json
from dataclasses import replace
from difflib import unified_diff
from itertools import groupby
from pprint import pformat

from tests.parity.adapter import BerthSide
from tests.parity.comparison import Comparison, reasons
from tests.parity.dice import GPU, HOSTNAME, Dice
from tests.parity.oracle import start_oracle
from tests.parity.random_devices import NAMESPACE
from tests.parity.scenario import first_sentence
from tests.support import allocations
from tests.support.berth_process import Berth
from tests.support.control_plane import DEVICE_GATES
from tests.support.devices import claim, claiming, request
from tests.support.known_selectors import amount
from tests.support.outcomes import condition_of, wait_until_refused
from tests.support.waiting import wait_for

_ASKED, _KUBE, _BERTH = "berth", "placing-kube", "placing-berth"
# Without these kube-scheduler writes nothing to claims, so asking it changes nothing.
_DECIDE_ONLY = {
    point: {"disabled": [{"name": "DynamicResources"}]}
    for point in ("postFilter", "reserve", "preBind")
}
_KUBE_PROFILES = [{"schedulerName": _ASKED, "plugins": _DECIDE_ONLY}, {"schedulerName": _KUBE}]
_ERRORS = ("no such key", "is currently being updated", "does not exist", "invalid")


class DeviceComparison(Comparison):
    """A pod that fits is then placed by `berth run` and by kube-scheduler in turn, and often stays.

    So each scheduler meets the other's allocations, and the checker is tried on both.
    """

    def _run(self, scenario, tally, observe):
        plane, config = self._control_plane, {"profiles": [{"schedulerName": _BERTH}]}
        theirs = replace(scenario, profiles=_KUBE_PROFILES)
        with (
            start_oracle(plane, theirs, DEVICE_GATES) as oracle,
            Berth(plane.directory, plane.kubeconfig, "--no-leader-elect", config=config) as berth,
        ):
            berth.wait_until_ready()
            cluster = _Cluster(plane.api, oracle, scenario, tally, observe)
            for *claims, pod in scenario.probes:
                if problem := cluster.probe(claims, pod):
                    asked = json.dumps([*(each["spec"] for each in claims), pod["spec"]])
                    where = f"Scenario {scenario.name}, pod {pod['metadata']['name']}"
                    tally.disagreements.append(f"{where}\n  {problem}\n  {asked}")
        self._cleaner.clean()


class _Cluster:
    def __init__(self, api, oracle, scenario, tally, observe):
        self._api, self._oracle, self._tally, self._observe = api, oracle, tally, observe
        self._name, self._config = scenario.name, scenario.config
        self._barriers = 0

    def probe(self, claims, manifest):
        """Say what went wrong with this pod, if anything."""
        dice = Dice(f"{self._name}/{manifest['metadata']['name']}")
        self._api.create_all(claims)
        before = allocations.stored(self._api)
        pod, expected = self._oracle.ask(manifest)
        actual = BerthSide(self._config, before).ask(pod)
        extra = expected.totals.keys() - actual.totals.keys()
        if (
            extra
            and expected.totals.keys() >= actual.totals.keys()
            and all(self._misallocates(_pinned(manifest, node), before) for node in extra)
        ):
            self._tally.outcomes["misallocated by kube-scheduler"] += 1
            return None
        self._tally.outcomes[expected.outcome] += 1
        if _essence(expected) != _essence(actual):
            return f"kube-scheduler: {_essence(expected)}\n  Berth: {_essence(actual)}"
        if not expected.totals:
            self._tally.reached.update(_errors(expected) or reasons(expected))
            return None
        pinned = _pinned(manifest, dice.choice(sorted(expected.totals)))
        written, problems = {}, []
        for placer in dice.sample((_BERTH, _KUBE), 2):
            problem, written[placer] = self._place(pinned, placer, before)
            problems += filter(None, [problem])
            if problems or len(written) == 1 or dice.chance(0.4):
                self._undo(pinned, written[placer], before)
            self._await_caches()
        self._tally.reached.update(goal for each in written[_BERTH] for goal in self._observe(each))
        if problems:
            return "\n  ".join(problems)
        theirs, ours = (_comparable(written[each]) for each in (_KUBE, _BERTH))
        if _choices(theirs) == _choices(ours):
            lines = (pformat(each).splitlines() for each in (theirs, ours))
            return "\n  ".join(unified_diff(*lines, "kube-scheduler", "Berth", lineterm=""))
        differ = _first_alternative(pinned, theirs) != _first_alternative(pinned, ours)
        return differ and f"kube-scheduler chose {_choices(theirs)}\n  Berth {_choices(ours)}"

    def _place(self, manifest, placer, before):
        """What is wrong with the outcome, and the claims that it changed."""
        name = manifest["metadata"]["name"]
        self._api.create(_for(placer, manifest))
        outcome = wait_for(lambda: condition_of(self._api, name, namespace=NAMESPACE), name)
        after = allocations.stored(self._api)
        changed = [item for item in after if item["kind"] == "ResourceClaim" and item not in before]
        found = list(allocations.faults(after)) if outcome["status"] == "True" else [outcome]
        statuses = _choices(_comparable(changed))
        return found and f"{placer}: {found}\n  {statuses}", changed

    def _misallocates(self, manifest, before):
        """Whether kube-scheduler serves the pod with an allocation that the checker rejects."""
        problem, changed = self._place(manifest, _KUBE, before)
        self._undo(manifest, changed, before)
        self._await_caches()
        return problem and changed

    def _undo(self, pod, changed, before):
        self._api.delete("Pod", pod["metadata"]["name"], NAMESPACE)
        for each in changed:
            name = each["metadata"]["name"]
            if "ownerReferences" in each["metadata"]:
                self._api.patch(
                    "ResourceClaim", name, {"metadata": {"finalizers": None}}, NAMESPACE
                )
                self._api.delete("ResourceClaim", name, NAMESPACE)
                continue
            status = {"allocation": None, "reservedFor": None} | _status(name, before)
            self._api.patch(
                "ResourceClaim", name, {"status": status}, NAMESPACE, subresource="status"
            )
            if not status["allocation"]:
                self._api.patch(
                    "ResourceClaim", name, {"metadata": {"finalizers": None}}, NAMESPACE
                )

    def _await_caches(self):
        """Claims arrive in order, so a scheduler that refuses a new one has seen all the others."""
        self._barriers += 1
        name = f"barrier-{self._barriers}"
        self._api.create(claim(name, request(of="barrier"), namespace=NAMESPACE))
        pod = claiming(name, name, namespace=NAMESPACE)
        self._oracle.ask(pod)
        self._api.create(_for(_BERTH, pod))
        wait_until_refused(self._api, name, "device class barrier", NAMESPACE)
        self._api.delete("Pod", name, NAMESPACE)


def _for(scheduler, pod):
    return pod | {"spec": pod["spec"] | {"schedulerName": scheduler}}


def _pinned(pod, node):
    return pod | {"spec": pod["spec"] | {"nodeSelector": {HOSTNAME: node}}}


def _errors(verdict):
    return [each for each in _ERRORS if each in verdict.refusal]


def _essence(verdict):
    """Of several reasons to lack devices on a node, the two schedulers may name different ones."""
    if reasons(verdict) & {"cannot allocate all claims", f"Insufficient {GPU}"}:
        return "no devices"
    return sorted(verdict.totals) or _errors(verdict) or first_sentence(verdict.refusal)


def _status(name, objects):
    claims = (each for each in objects if each["kind"] == "ResourceClaim")
    return next((each["status"] for each in claims if each["metadata"]["name"] == name), {})


def _comparable(claims):
    """Without what must differ: UIDs, times, the generated name, and the spelling of quantities."""
    found = {}
    for each in filter(lambda each: each["status"], claims):
        meta, status = each["metadata"], copy.deepcopy(each["status"])
        status["reservedFor"] = [
            [entry["resource"], entry["name"]] for entry in status["reservedFor"]
        ]
        allocation = status["allocation"]
        allocation["allocationTimestamp"] = "allocationTimestamp" in allocation
        # kube-scheduler 1.34 repeats an entry for each request that it lists.
        config = allocation["devices"].get("config", ())
        allocation["devices"]["config"] = [entry for entry, _ in groupby(config)]
        for result in allocation["devices"]["results"]:
            result["shareID"] = "shareID" in result
            result.pop("tolerations", None)  # kube-scheduler copies them only after 1.34.
            consumed = result.get("consumedCapacity", {})
            result["consumedCapacity"] = {key: amount(text) for key, text in consumed.items()}
        owners = [owner | {"uid": ""} for owner in meta.get("ownerReferences", ())]
        kept = {key: meta.get(key) for key in ("finalizers", "annotations")}
        name = "" if owners else meta["name"]
        found[name] = kept | {"owners": owners, "spec": each["spec"], "status": status}
    return found


def _results(claim):
    return claim["status"]["allocation"]["devices"]["results"]


def _choices(claims):
    return {
        name: [(each["request"], each["pool"], each["device"]) for each in _results(claim)]
        for name, claim in claims.items()
    }


def _first_alternative(pod, claims):
    """Later requests are not judged, since theirs may depend on which device the first took."""
    names = [entry["resourceClaimName"] for entry in pod["spec"]["resourceClaims"]]
    return names and _results(claims[names[0]])[0]["request"]
