"""Decorators that make a plugin of a plain function.

The plugin takes the function's name. A third parameter, annotated with a subclass of `Arguments`,
receives its `pluginConfig` arguments.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, TypeVar, get_type_hints

import numpy as np
from numpy.typing import ArrayLike

from berth.cache.arrays import Ints, Mask
from berth.cache.nodes import Nodes
from berth.framework.checking import one_for_each
from berth.framework.plugin import MAX_SCORE, Arguments, Plugin
from berth.framework.verdicts import Rejection
from berth.model.node import Node
from berth.model.pod import Pod

A = TypeVar("A", bound=Arguments)
N = TypeVar("N", Node, Nodes)
R = TypeVar("R")

Rule = Callable[[Pod, N], R] | Callable[[Pod, N, A], R]


def node_filter(reason: str) -> Callable[[Rule[Node, bool | Awaitable[bool], A]], type[Plugin]]:
    """`function(pod, node)` says whether the pod may run there. `reason` follows "3 node(s)"."""
    return _filter_decorator(reason, node_by_node=True)


def array_filter(reason: str) -> Callable[[Rule[Nodes, Mask | Awaitable[Mask], A]], type[Plugin]]:
    """`function(pod, nodes)` gives an array that is True where the pod may run."""
    return _filter_decorator(reason, node_by_node=False)


def node_score(function: Rule[Node, float, A]) -> type[Plugin]:
    """`function(pod, node)` gives any number. The highest becomes 100 and the lowest 0."""
    return _score_plugin(function, node_by_node=True)


def array_score(function: Rule[Nodes, ArrayLike, A]) -> type[Plugin]:
    """As `node_score`, but `function(pod, nodes)` gives every node's number at once."""
    return _score_plugin(function, node_by_node=False)


def _filter_decorator(
    reason: str, *, node_by_node: bool
) -> Callable[[Callable[..., Any]], type[Plugin]]:
    if not isinstance(reason, str):
        raise TypeError('a filter needs a reason, as in @berth.node_filter("were too old")')

    def rejection(allowed: "np.ndarray[Any, Any]") -> Rejection:
        if allowed.size and allowed.dtype != np.bool_:
            raise TypeError("a filter must give True or False for every node")
        return Rejection(f"node(s) {reason.removeprefix('node(s) ')}", np.logical_not(allowed))

    def decorate(function: Callable[..., Any]) -> type[Plugin]:
        class FunctionFilter(_FunctionPlugin):
            def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Rejection]:
                yield rejection(self.evaluate(function, pod, nodes, node_by_node))

        class AsyncFunctionFilter(_FunctionPlugin):
            async def filter(  # type: ignore[override]
                self, pod: Pod, nodes: Nodes
            ) -> AsyncIterator[Rejection]:
                subjects = nodes if node_by_node else (nodes,)
                answers = [await function(pod, each, *self.further) for each in subjects]
                yield rejection(one_for_each(answers if node_by_node else answers[0], nodes))

        pauses = inspect.iscoroutinefunction(function)
        return _named_after(function, AsyncFunctionFilter if pauses else FunctionFilter)

    return decorate


def _score_plugin(function: Callable[..., Any], *, node_by_node: bool) -> type[Plugin]:
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"{function.__name__} must not be async")

    class FunctionScore(_FunctionPlugin):
        def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
            numbers = self.evaluate(function, pod, nodes, node_by_node)
            if numbers.dtype.kind not in "biuf" or not np.isfinite(numbers).all():
                raise TypeError("a score must give a finite number for every node")
            above_least = numbers.astype(np.float64) - float(numbers.min())
            if not (span := above_least.max()):
                return 0
            scores: Ints = np.rint(above_least / span * MAX_SCORE).astype(np.int64)
            return scores

    return _named_after(function, FunctionScore)


class _FunctionPlugin(Plugin):
    @property
    def further(self) -> tuple[Arguments, ...]:
        """What the function takes after the pod and the nodes."""
        return () if self.Args is Plugin.Args else (self.args,)

    def evaluate(
        self, function: Callable[..., Any], pod: Pod, nodes: Nodes, node_by_node: bool
    ) -> "np.ndarray[Any, Any]":
        args = self.further
        if node_by_node:
            return one_for_each([function(pod, node, *args) for node in nodes], nodes)
        return one_for_each(function(pod, nodes, *args), nodes)


def _named_after(function: Callable[..., Any], base: type[Plugin]) -> type[Plugin]:
    attributes: dict[str, Any] = {"__module__": function.__module__, "__doc__": function.__doc__}
    match list(inspect.signature(function).parameters):
        case [_, _]:
            pass
        case [_, _, third] if _is_arguments(hint := get_type_hints(function).get(third)):
            attributes["Args"] = hint
        case _:
            raise TypeError(
                f"{function.__name__} must take a pod, a node or nodes, and optionally a third "
                "parameter annotated with a subclass of berth.Arguments"
            )
    return type(function.__name__, (base,), attributes)


def _is_arguments(hint: object) -> bool:
    return isinstance(hint, type) and issubclass(hint, Arguments)
