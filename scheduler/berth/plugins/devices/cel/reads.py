"""Finds what an expression reads of a device, so that devices alike in that share one result."""

from collections.abc import Mapping

from msgspec.structs import replace

from berth.plugins.devices.cel.syntax import Expr, string

Path = tuple[str, ...]
"""From `device` down: `("attributes", "gpu.nvidia.com", "type")`."""

TABLES = ("attributes", "capacity")
OWN_DOMAIN = "/"
"""Stands for `[device.driver]`. No domain has a slash."""

_LOOKUPS = ("_[_]", "_[?_]", "_?._")
_Scope = Mapping[str, Path | None]


class Reads:
    def __init__(self, tree: Expr) -> None:
        self.paths: set[Path] = set()
        """The result may depend on anything at or under these."""
        self.tested: set[Path] = set()
        """It depends on whether these exist."""
        self.tree = self._use(tree, {"device": ()})
        """The tree to run. In it an unknown domain is an empty map, as in Kubernetes."""

    def _use(self, expr: Expr, scope: _Scope) -> Expr:
        expr, path = self._follow(expr, scope)
        if path is not None:
            self.paths.add(path)
        return expr

    def _follow(self, expr: Expr, scope: _Scope) -> tuple[Expr, Path | None]:
        """The expression to run, and the part of the device that it is, if it is just that."""
        if expr.kind == "ident":
            return expr, scope.get(expr.name.removeprefix("."))
        if expr.kind == "loop":
            return self._loop(expr, scope), None
        if expr.kind in ("select", "has"):
            operand, path = self._follow(expr.parts[0], scope)
            expr = replace(expr, parts=(operand,))
            if path is None:
                return expr, None
            if expr.kind == "has":
                self.tested.add((*path, expr.name))
                return expr, None
            if _is_table(path):
                expr = _or_empty(Expr("call", "_?._", (operand, string(expr.name))))
            return expr, (*path, expr.name)
        if expr.name in (*_LOOKUPS, "@in"):
            return self._lookup(expr, scope)
        return replace(expr, parts=tuple(self._use(part, scope) for part in expr.parts)), None

    def _lookup(self, expr: Expr, scope: _Scope) -> tuple[Expr, Path | None]:
        order = -1 if expr.name == "@in" else 1
        (operand, path), (key, key_path) = (self._follow(p, scope) for p in expr.parts[::order])
        expr = replace(expr, parts=(operand, key)[::order])
        if key_path is not None:
            self.paths.add(key_path)
        if path is None:
            return expr, None
        tests = expr.name == "@in"
        if _is_table(path) and expr.name == "_[_]":
            expr = _or_empty(replace(expr, name="_[?_]"))
        if isinstance(key.value, str) and "/" not in key.value:
            path = (*path, key.value)
        elif _is_table(path) and key_path == ("driver",):
            path = (*path, OWN_DOMAIN)
        else:
            self.paths.add(path)
            return expr, None
        if tests:
            self.tested.add(path)
        return expr, None if tests else path

    def _loop(self, expr: Expr, scope: _Scope) -> Expr:
        items, first, *body = expr.parts
        first, path = self._follow(first, scope)
        # `cel.bind` is a loop over nothing, and its name is the accumulator.
        inner = {**scope, **dict.fromkeys(expr.variables), expr.variables[2]: path}
        after = {**scope, expr.variables[2]: path}
        condition, result = self._use(body[0], inner), self._use(body[2], after)
        step = body[1] if body[1].kind == "ident" else self._use(body[1], inner)
        return replace(expr, parts=(self._use(items, scope), first, condition, step, result))


def _is_table(path: Path) -> bool:
    return len(path) == 1 and path[0] in TABLES


def _or_empty(optional: Expr) -> Expr:
    return Expr("method", "orValue", (optional, Expr("map")))
