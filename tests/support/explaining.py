"""Explains manifests with no cluster, and carries out suggestions as a program would."""

import copy

import msgspec

from berth.config.presets import settings_from
from berth.model.pod_object import PodObject
from berth.planning.explain.explanation import explain
from berth.planning.explain.subject import Subject
from berth.planning.snapshot import OfflineScheduler, Snapshot, kinds_read
from tests.support.engine import identified


def explained(target, *others, profile=None, plugins=(), unreadable=(), config=None):
    """The JSON for a pod of the cluster. `unreadable` names kinds that may not be listed."""
    settings = settings_from({"profiles": [profile or {}], **(config or {})}, plugins=plugins)
    kinds = {(kind.api_version, kind.name): kind for kind in kinds_read(settings)}
    snapshot = Snapshot(
        1000.0, unreadable_kinds=[k for k in kinds.values() if k.name in unreadable]
    )
    for each in map(identified, (*others, target)):
        if each["kind"] not in unreadable:
            kind = kinds[each["apiVersion"], each["kind"]]
            snapshot.objects.setdefault(kind, []).append(msgspec.convert(each, kind.wire_type))
    subject = Subject(msgspec.convert(identified(target), PodObject), target["spec"])
    engine = OfflineScheduler(snapshot, settings)
    return msgspec.to_builtins(explain(engine, subject, snapshot.unreadable_kinds))


def carried_out(suggestion, manifests):
    """The manifests after the suggestion's actions."""
    result = {(m["kind"], m["metadata"]["name"]): copy.deepcopy(m) for m in manifests}
    for action in suggestion["actions"]:
        key = action["kind"], action["name"]
        if action["verb"] == "delete":
            del result[key]
        for operation in action["patch"]:
            _apply(operation, result[key])
    return list(result.values())


def _apply(operation, target):
    keys = [key.replace("~1", "/").replace("~0", "~") for key in operation["path"].split("/")[1:]]
    for key in keys[:-1]:
        target = target[int(key)] if isinstance(target, list) else target[key]
    assert isinstance(target, dict), "`add` on a list would insert, not replace"
    if operation["op"] == "remove":
        del target[keys[-1]]
    else:
        target[keys[-1]] = operation["value"]
