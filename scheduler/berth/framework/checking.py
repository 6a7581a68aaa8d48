"""Checks what users' plugins return, so that a wrong answer fails one pod and not the engine."""

import copy
import math
import operator
import traceback
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from berth.cache.nodes import Nodes
from berth.framework.context import Context, profile_of
from berth.framework.explaining import Obstacle, Violation
from berth.framework.groups import Membership
from berth.framework.plugin import (
    ALL_HOOKS,
    MAX_SCORE,
    OWN_HOOKS,
    PAUSING_POINTS,
    Arguments,
    Plugin,
    VictimRule,
    has_hook,
    is_async,
)
from berth.framework.queues import QueueMembership
from berth.framework.verdicts import Candidate, NoRemedy, Preemption, Refusal, Rejection, Wait
from berth.model.groups import GroupSpec
from berth.model.meta import InputError, Kind
from berth.model.pod import ExtraRequests, Pod

_ASYNC_HOOKS = (
    "pre_bind",
    "bind",
    "post_bind",
    "clean_up",
    "review_candidates",
    "cancel_booking",
    "poll",
)
_MAYBE_ASYNC_HOOKS = ("filter", "score")
_METHODS = (*ALL_HOOKS.values(), "normalize", "unreserve", "wakes", "register_handlers")
_METHODS_FOR_PAUSING = ("applies_to", "cancel_booking")
_COMPANIONS = {
    "group": ("group_spec",),
    "queuePolicy": ("queue_rank", "reserving_queues"),
    "rebalance": ("rule_costs",),
    "backfill": ("yields_room",),
}
"""By point, the further hooks that are called only on its plugins."""


def is_built_in(kind: type[Plugin]) -> bool:
    return kind.__module__.startswith("berth.")


def start_plugin(kind: type[Plugin], args: Arguments | None, context: Context) -> Plugin:
    try:
        plugin = kind(args, context)
        _check_definition(plugin)
        context._start_indexes(plugin)
    except Exception as error:
        cause = _located(error, kind) or error
        raise InputError(f"The plugin {kind.name} failed to start: {cause}") from error
    # Checking costs time on every pod, and the built-in plugins have their tests.
    unused = _unused_hooks(kind)
    for hook, check in () if is_built_in(kind) else _CHECKS.items():
        if hook not in unused and not is_async(method := getattr(plugin, hook)):
            setattr(plugin, hook, _checked(plugin, method, check))
    return plugin


async def checked_answer(plugin: Plugin, hook: str, *args: object) -> Any:
    """Await an async filter, score or review. `args` begin with the pod and what is asked about."""
    try:
        call = getattr(plugin, hook)(*args)
        answer = [each async for each in call] if isinstance(call, AsyncIterator) else await call
        if is_built_in(type(plugin)):
            return answer
        return _CHECKS[hook](answer, plugin.context, *args[:2])
    except Exception as error:
        if not is_built_in(type(plugin)) and (located := _located(error, type(plugin))):
            raise RuntimeError(located) from error
        raise


def _check_definition(plugin: Plugin) -> None:
    if not hasattr(plugin, "context"):
        raise TypeError("its __init__ must call super().__init__(args, context)")
    if not issubclass(plugin.Args, Arguments):
        raise TypeError("its Args must be a subclass of berth.Arguments")
    watches: object = plugin.watches
    if not (isinstance(watches, tuple | list) and all(isinstance(k, Kind) for k in watches)):
        raise TypeError("its watches must be a tuple of kinds from berth.custom_resource")
    if plugin.rechecks not in ("always", "on change", "never", None, True, False):
        raise TypeError('its rechecks must be "always", "on change" or "never"')
    if plugin.implements("group") and type(plugin).group_spec is Plugin.group_spec:
        raise TypeError("it has group_membership, so it needs group_spec too")
    if has_hook(type(plugin), "yields_room") and not plugin.implements("backfill"):
        raise TypeError("it has yields_room, so it needs latest_end too")
    if plugin.implements("needs") and not plugin.implements("filter"):
        raise TypeError("its resource_needs only describes a filter, so it needs a filter too")
    if plugin.implements("needs") and plugin.pauses_at("filter"):
        raise TypeError("its resource_needs would stand in for an async filter. Remove one")
    pauses, unused = any(map(plugin.pauses_at, PAUSING_POINTS)), _unused_hooks(type(plugin))
    if pauses and not (isinstance(plugin.concurrent_calls, int) and plugin.concurrent_calls > 0):
        raise TypeError("its concurrent_calls must be a whole number above 0")
    if "poll" not in unused and not (_is_number(plugin.poll_seconds) and plugin.poll_seconds > 0):
        raise TypeError("its poll_seconds must be a number above 0")
    for name in (*_METHODS, *(_METHODS_FOR_PAUSING if pauses else ())):
        wanted = name in _ASYNC_HOOKS
        if name not in (*unused, *_MAYBE_ASYNC_HOOKS) and is_async(getattr(plugin, name)) != wanted:
            raise TypeError(f"its {name} must {'be' if wanted else 'not be'} async")


def _unused_hooks(kind: type[Plugin]) -> set[str]:
    """What a plugin has under these names is its own affair."""
    unused = {
        hook for hook in ("evictable_amounts", "explain_rejection") if not has_hook(kind, hook)
    }
    for point, hook in OWN_HOOKS.items():
        if not kind.implements(point):
            unused.update((hook, *_COMPANIONS.get(point, ())))
    return unused


def _checked(
    plugin: Plugin, hook: Callable[..., Any], check: Callable[..., Any]
) -> Callable[..., Any]:
    def call(*args: object) -> Any:
        try:
            return check(hook(*args), plugin.context, *args)
        except Exception as error:
            if isinstance(error, ValueError) and check is _group_spec:
                raise  # It says why the gang waits.
            if located := _located(error, type(plugin)):
                raise RuntimeError(located) from error
            raise

    return call


def _located(error: Exception, kind: type[Plugin]) -> str | None:
    """The error with its line in the plugin's module, if it has one. Nobody sees a traceback."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__") == kind.__module__:
            file = PurePath(frame.f_code.co_filename).name
            return f"{error} ({type(error).__name__} in {file}, line {line})".lstrip()
    return None


def _one_of(*allowed: type) -> Callable[..., Any]:
    def check(answer: object, *_: object) -> object:
        if answer is not None and not isinstance(answer, allowed):
            names = ", ".join(each.__name__ for each in allowed)
            raise TypeError(f"it must return {names} or None, not {answer!r}")
        if not all(
            isinstance(getattr(answer, field, ""), str) for field in ("message", "reason", "note")
        ):
            raise TypeError(f"a message or reason must be a string, not as in {answer!r}")
        delay = getattr(answer, "seconds", getattr(answer, "retry_after", 0) or 0)
        if not (_is_number(delay) and math.isfinite(delay)):
            raise ValueError(f"it must wait a finite time, not {delay!r}")
        return answer

    return check


def _is_number(value: object) -> bool:
    """NaN is not, and would put a heap out of order."""
    return isinstance(value, int | float | np.integer | np.floating) and not math.isnan(value)


def _sort_key(answer: object, *_: object) -> object:
    if not (isinstance(answer, tuple) and all(map(_is_number, answer))):
        raise TypeError(f"it must return a tuple of numbers, not {answer!r}")
    return answer


def one_for_each(answers: Any, nodes: Nodes) -> "np.ndarray[Any, Any]":
    """A single value stands for every node."""
    if np.ndim(answers) and np.shape(answers) != (len(nodes),):
        raise ValueError(
            f"it must give one value for each of {len(nodes)} node(s), "
            f"not an array of shape {np.shape(answers)}"
        )
    return np.broadcast_to(answers, len(nodes))


def _rejections(answer: object, _: Context, __: Pod, nodes: Nodes) -> list[Rejection]:
    if isinstance(answer, Rejection | np.ndarray) or not isinstance(answer, Iterable):
        raise TypeError(f"it must yield Rejection(reason, mask), not return {answer!r}")
    checked = []
    for each in answer:
        if not (isinstance(each, Rejection) and isinstance(each.reason, str)):
            raise TypeError(f"it must yield Rejection(reason, mask), not {each!r}")
        ruled_out, final = (one_for_each(mask, nodes) for mask in each[1:])
        if ruled_out.dtype != np.bool_ or final.dtype != np.bool_:
            raise TypeError("the masks of a Rejection must be boolean")
        hash(each.evidence)
        checked.append(each.on(ruled_out, final))
    return checked


def _scores(answer: object, *_: object) -> object:
    scores = np.asarray(answer)
    if scores.dtype.kind != "i" or scores.min() < 0 or scores.max() > MAX_SCORE:
        raise ValueError(f"after normalize, scores must be integers from 0 to {MAX_SCORE}")
    return scores.astype(np.int64) if scores.ndim else int(scores)


def _raw_scores(answer: Any, _: Context, __: Pod, nodes: Nodes) -> object:
    """A single score for every node is final, since `normalize` is given only arrays."""
    return one_for_each(answer, nodes).copy() if np.ndim(answer) else _scores(answer)


def _remedy(answer: object, context: Context, *_: object) -> object:
    if not isinstance(answer, Preemption):
        return _one_of(Preemption, NoRemedy)(answer)
    cluster = profile_of(context).cluster
    if cluster.nodes.position(answer.node_name) is None:
        raise ValueError(f"there is no node {answer.node_name!r} to preempt on")
    if any(victim.uid not in cluster.pods for victim in answer.victims):
        raise ValueError("every victim must be a pod that is on a node")
    victims = {victim.uid: cluster.pods[victim.uid] for victim in answer.victims}
    return replace(answer, victims=tuple(victims.values()))


def _candidates(answer: Any, _: Context, __: Pod, offered: Sequence[Candidate]) -> object:
    kept, names = list(answer), {each.node_name for each in offered}
    for each in kept:
        if not (isinstance(each, Candidate) and all(isinstance(v, Pod) for v in each.victims)):
            raise TypeError(f"it must return Candidates, not {each!r}")
        if each.node_name not in names:
            raise ValueError(f"the node {each.node_name!r} was not among the candidates")
    return [each._replace(broken_budgets=operator.index(each.broken_budgets)) for each in kept]


def _needs(answer: object, *_: object) -> object:
    if not (
        isinstance(answer, Mapping) and all(isinstance(n, int) and n > 0 for n in answer.values())
    ):
        raise TypeError(f"it must return positive whole amounts by resource, not {answer!r}")
    return answer


def _extra_requests(answer: Any, _: Context, pod: Pod) -> object:
    if _one_of(ExtraRequests)(answer) is not None:
        hash(answer)
        _needs(amounts := dict(answer.amounts))
        if len(amounts) < len(answer.amounts) or not amounts.keys().isdisjoint(pod.demand):
            raise ValueError("it must name each resource once, and none that the pod requests")
    return answer


def _amounts(answer: object, _: Context, __: object, nodes: Nodes, *___: object) -> object:
    return one_for_each(answer, nodes).astype(np.int64)


def _victim_rule(answer: Any, context: Context, _: Pod) -> object:
    if _one_of(VictimRule)(answer) is None:
        return None
    rule, plugin = copy.copy(answer), context._plugin
    rule.protected = _checked(plugin, answer.protected, _uids)
    rule.narrow = _checked(plugin, answer.narrow, _amounts)
    return rule


def _uids(answer: Any, _: Context, pods: Sequence[Pod]) -> object:
    if not (isinstance(answer, Collection) and all(isinstance(each, str) for each in answer)):
        raise TypeError("protected must return a set of UIDs")
    return {pod.uid for pod in pods if pod.uid in answer}


def _membership(answer: Any, *_: object) -> object:
    if _one_of(Membership)(answer) and not (answer.name and isinstance(answer.name, str)):
        raise TypeError(f"a gang needs a name, not as in {answer!r}")
    if answer and not isinstance(answer.role, str):
        raise TypeError(f"a role must be a string, not as in {answer!r}")
    hash(answer)
    return answer


def _group_spec(answer: object, *_: object) -> object:
    if not isinstance(answer, GroupSpec):
        raise TypeError(f"it must return a GroupSpec, not {answer!r}")
    return answer


def _queue_membership(answer: Any, _: Context, pod: Pod) -> object:
    if _one_of(QueueMembership)(answer) is None:
        return None
    path, priority, wait = answer
    if not (isinstance(path, tuple) and path and all(isinstance(n, str) and n for n in path)):
        raise TypeError(f"a queue's path must be a tuple of names, not {path!r}")
    if not (_is_number(wait) and wait >= 0):
        raise ValueError(f"{wait!r} is not a number of seconds")
    return QueueMembership(path, min(operator.index(priority), pod.priority), wait)


def _names(answer: Any, _: Context, names: Collection[str]) -> object:
    if isinstance(answer, str) or not isinstance(answer, Collection):
        raise TypeError(f"it must return some of the names that it was given, not {answer!r}")
    return [name for name in names if name in answer]


def _time(answer: object, *_: object) -> object:
    if not (answer is None or _is_number(answer)):
        raise TypeError(f"it must return seconds since 1970 or None, not {answer!r}")
    return answer


def _obstacles(answer: Any, _: Context, __: Pod, nodes: Nodes, ___: Rejection) -> object:
    obstacles = list(answer)
    if not all(isinstance(each, Obstacle) for each in obstacles):
        raise TypeError("it must yield only Obstacle")
    return [replace(each, nodes=one_for_each(each.nodes, nodes).astype(bool)) for each in obstacles]


def _violations(answer: Any, _: Context, __: Pod, nodes: Nodes) -> object:
    answer = list(answer)
    if not all(isinstance(each, Violation) for each in answer):
        raise TypeError("it must yield only Violation")
    return [each._replace(counts=one_for_each(each.counts, nodes).astype(int)) for each in answer]


_CHECKS: dict[str, Callable[..., Any]] = {
    "sort_key": _sort_key,
    "pre_enqueue": _one_of(Refusal),
    "pre_filter": _one_of(Refusal, frozenset),
    "filter": _rejections,
    "post_filter": _remedy,
    "review_candidates": _candidates,
    "pre_score": lambda *_: None,
    "score": _raw_scores,
    "normalize": _scores,
    "reserve": _one_of(Refusal),
    "permit": _one_of(Refusal, Wait),
    "resource_needs": _needs,
    "extra_requests": _extra_requests,
    "victim_rule": _victim_rule,
    "evictable_amounts": _amounts,
    "group_membership": _membership,
    "group_spec": _group_spec,
    "queue_membership": _queue_membership,
    "queue_rank": _sort_key,
    "reserving_queues": _names,
    "latest_end": _time,
    "yields_room": lambda answer, *_: bool(answer),
    "explain_rejection": _obstacles,
    "rule_violations": _violations,
    "rule_costs": _violations,
}
