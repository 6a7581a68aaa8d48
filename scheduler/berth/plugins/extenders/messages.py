"""The JSON of the extender protocol. Every reader raises ValueError for a reply that is wrong."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Raw

from berth import Candidate
from berth.model.pod_object import PodObject

_LONGEST_TEXT = 300
# The protocol says 0 to 10, but kube-scheduler takes any score, and some extenders rely on that.
_Score = Annotated[int, Meta(ge=-(10**6), le=10**6)]
_Fields = dict[str, Raw]


class _Name(msgspec.Struct):
    name: str


class _NamedNode(msgspec.Struct):
    metadata: _Name


class Filtered(NamedTuple):
    accepted: set[str]
    failed: dict[str, str]
    """Nodes on which evicting pods might help, each with its reason."""
    unresolvable: dict[str, str]


def is_pending_with(pod: bytes, annotation: str) -> bool:
    found = msgspec.json.decode(pod, type=PodObject)
    return annotation in found.metadata.annotations and not found.spec.node_name


def nodes_request(pod: bytes, names: Sequence[str], whole: Iterable[bytes] | None) -> bytes:
    """For filter and prioritize. Without `whole` nodes, it has their names."""
    nodes = None if whole is None else {"metadata": {}, "items": list(map(Raw, whole))}
    fields = {"Pod": Raw(pod), "Nodes": nodes, "NodeNames": names if whole is None else None}
    return msgspec.json.encode(fields)


def preempt_request(
    pod: bytes, candidates: Sequence[Candidate], whole: Mapping[str, bytes] | None
) -> bytes:
    """Without `whole` victims, by UID, it has only their UIDs."""
    by_node = {
        node_name: {
            "Pods": [{"UID": v.uid} for v in victims]
            if whole is None
            else [Raw(whole[v.uid]) for v in victims if v.uid in whole],
            "NumPDBViolations": broken_budgets,
        }
        for node_name, victims, broken_budgets in candidates
    }
    return msgspec.json.encode(
        {
            "Pod": Raw(pod),
            "NodeNameToVictims": None if whole is None else by_node,
            "NodeNameToMetaVictims": by_node if whole is None else None,
        }
    )


def bind_request(namespace: str, name: str, uid: str, node_name: str) -> bytes:
    fields = {"PodName": name, "PodNamespace": namespace, "PodUID": uid, "Node": node_name}
    return msgspec.json.encode(fields)


def read_filtered(reply: bytes, offered: Collection[str], *, by_name: bool) -> Filtered:
    fields = _without_error(reply)
    names = _field(fields, "NodeNames", list[str]) if by_name else None
    if names is None:
        nodes = _folded(_field(fields, "Nodes", _Fields))
        names = [each.metadata.name for each in _field(nodes, "items", list[_NamedNode]) or ()]
    failed, unresolvable = (
        _field(fields, key, dict[str, str | None]) or {}
        for key in ("FailedNodes", "FailedAndUnresolvableNodes")
    )
    _require_offered((*names, *failed, *unresolvable), offered)
    return Filtered(
        set(names), *({n: _cut(r) for n, r in d.items()} for d in (failed, unresolvable))
    )


def read_scores(reply: bytes, offered: Collection[str]) -> dict[str, int]:
    scores: dict[str, int] = {}
    for fields in map(_folded, _decoded(reply, list[_Fields], "the reply") or ()):
        host = _field(fields, "Host", str) or ""
        scores[host] = scores.get(host, 0) + (_field(fields, "Score", _Score) or 0)
    _require_offered(scores, offered)
    return scores


def read_victims(reply: bytes, offered: Collection[str]) -> dict[str, tuple[list[str], int]]:
    """By node, the victims' UIDs and how many budgets they break."""
    fields = _folded(_decoded(reply, _Fields, "the reply"))
    by_node = _field(fields, "NodeNameToMetaVictims", dict[str, _Fields | None]) or {}
    _require_offered(by_node, offered)
    found = {}
    for node_name, victims in zip(by_node, map(_folded, by_node.values()), strict=True):
        pods = map(_folded, _field(victims, "Pods", list[_Fields]) or ())
        uids = [_field(pod, "UID", str) or "" for pod in pods]
        found[node_name] = uids, _field(victims, "NumPDBViolations", _Score) or 0
    return found


def read_bound(reply: bytes) -> None:
    _without_error(reply)


def _without_error(reply: bytes) -> _Fields:
    fields = _folded(_decoded(reply, _Fields, "the reply"))
    if error := _field(fields, "Error", str):
        raise ValueError(_cut(error))
    return fields


def _require_offered(names: Iterable[str], offered: Collection[str]) -> None:
    if (name := next((name for name in names if name not in offered), None)) is not None:
        raise ValueError(f"its reply names the node {name[:80]!r}, which was not offered")


def _folded(fields: _Fields | None) -> _Fields:
    """Go reads keys in any case, so extenders write them in several."""
    return {key.lower(): value for key, value in (fields or {}).items()}


def _field(fields: _Fields, key: str, shape: Any) -> Any:
    return _decoded(fields.get(key.lower(), b"null"), shape, f"{key} in the reply")


def _decoded(data: bytes | Raw, shape: Any, what: str) -> Any:
    try:
        return msgspec.json.decode(data, type=shape | None)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"{what} is malformed: {error}") from error


def _cut(text: str | None) -> str:
    """It goes into the pod's condition and events."""
    text = text or ""
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
