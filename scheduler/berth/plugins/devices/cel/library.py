"""The CEL library, set up as Kubernetes sets up its own. Importing this loads it."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import permutations, product
from typing import Any

import msgspec
from cel_expr_python import cel
from msgspec.structs import replace

from berth.plugins.devices.cel import syntax
from berth.plugins.devices.cel.functions import FUNCTIONS

_T = cel.Type
_EXTENSIONS = ("bindings", "optional", "strings", "lists", "sets", "two-var-comprehensions")
_TYPES = {
    "bool": _T.BOOL,
    "int": _T.INT,
    "uint": _T.UINT,
    "double": _T.DOUBLE,
    "string": _T.STRING,
    "dyn": _T.DYN,
    "list": _T.LIST,
    "map": _T.MAP,
}
_SIGNATURE = re.compile(r"(?:([A-Z]\w+|list|string)\.)?(.+)\((.*)\) (\w+)")
_Functions = Mapping[str, Callable[..., Any] | None]


def parse(expression: str) -> syntax.Expr:
    return syntax.decode(_CHECKER.compile(expression, disable_check=True).serialize())


def check(expression: str) -> None:
    result = _CHECKER.compile(expression).return_type()
    if result not in (_T.BOOL, _T.DYN):
        raise ValueError(f"must evaluate to bool or the unknown type, not {result.name().lower()}")


def program(tree: syntax.Expr) -> Callable[[dict[str, Any]], bool]:
    compiled = _RUNNER.deserialize(syntax.encode(_guarded(tree)))

    def run(device: dict[str, Any]) -> bool:
        return bool(_value(compiled, {"device": device}, _T.BOOL))

    return run


def _guarded(expr: syntax.Expr) -> syntax.Expr:
    """The library crashes if it hands Python an optional, at any depth. `format` refuses one."""
    parts = tuple(map(_guarded, expr.parts))
    if expr.kind in ("call", "method") and expr.name in _TAKE_ANYTHING:
        items, _, *rest = _IF_PRINTABLE.parts
        parts = tuple(replace(_IF_PRINTABLE, parts=(items, part, *rest)) for part in parts)
    return replace(expr, parts=parts)


def _value(compiled: cel.Expression, variables: dict[str, Any], wanted: cel.Type) -> Any:
    result = compiled.eval(data=variables)
    if result.type() == _T.ERROR:
        raise ValueError(result.value())
    if result.type() != wanted:
        kind = result.type().name().lower()
        raise ValueError(f"CEL result of type {kind} could not be converted to bool")
    return result.value()


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    # Python's `re` can take exponential time, so the library's RE2 marks the matches.
    marked: str = _value(_MARK_MATCHES, {"text": text, "pattern": pattern}, _T.STRING)
    return marked.split("\uffff")[1::2][: limit if limit >= 0 else None]


def _merged(entries: dict[Any, Any], more: dict[Any, Any]) -> dict[Any, Any]:
    if repeated := entries.keys() & more.keys():
        raise ValueError(f"insert failed: key {min(repeated, key=str)} already exists")
    return entries | more


def _environment(
    variables: Mapping[str, dict[str, object]],
    functions: _Functions,
    extensions: Sequence[str] = _EXTENSIONS,
) -> cel.Env:
    """A function with no body is only checked, and then a quantity is not a version."""
    # Only an extension may add to a function that exists, and only the configuration has new types.
    extended: dict[str, dict[str, cel.Overload]] = defaultdict(dict)
    configured: dict[str, list[object]] = defaultdict(list)
    for signature, body in functions.items():
        receiver, name, parameters, result = _SIGNATURE.findall(signature)[0]
        choices = [each.split("|") for each in (receiver, *parameters.split(",")) if each]
        for names in product(*choices):
            if body is None and not _TYPES.keys() >= {*names, result}:
                declared = [_type(each) for each in names]
                target = {"target": declared.pop(0)} if receiver else {}
                key = f"{signature}{names}"
                overload = {"id": key, "args": declared, "return": _type(result), **target}
                configured[name].append(overload)
            else:
                gives, *takes = (_TYPES.get(each, _T.BYTES) for each in (result, *names))
                key = "_".join([name, str(bool(receiver)), *(each.name() for each in takes)])
                extended[name][key] = cel.Overload(key, gives, takes, bool(receiver), body)
    config = {
        "extensions": [{"name": name} for name in extensions],
        "variables": [{"name": name, **kind} for name, kind in variables.items()],
        "functions": [{"name": name, "overloads": each} for name, each in configured.items()],
    }
    added = [cel.FunctionDecl(name, [*each.values()]) for name, each in extended.items()]
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(msgspec.json.encode(config).decode()),
        extensions=[cel.CelExtension("kubernetes", added)],
    )


def _type(name: str) -> dict[str, object]:
    return {"type_name": name}


def _map(value: dict[str, object]) -> dict[str, object]:
    return {"type_name": "map", "params": [_type("string"), value]}


_FUNCTIONS: _Functions = {
    **FUNCTIONS,
    "string.find(string) string": lambda text, pattern: "".join(_find_all(text, pattern, 1)),
    "string.findAll(string) list": _find_all,
    "string.findAll(string,int) list": _find_all,
}
# The library can run these, but its checker does not know it.
_MIXED_COMPARISONS: _Functions = {
    f"_{operator}_({left},{right}) bool": None
    for operator in ("<", "<=", ">", ">=")
    for left, right in permutations(("int", "uint", "double"), 2)
}
_CHECKER = _environment(
    {
        "device": _map(_type("dyn")),
        "device.driver": _type("string"),
        "device.allowMultipleAllocations": _type("bool"),
        "device.attributes": _map(_map(_type("dyn"))),
        "device.capacity": _map(_map(_type("Quantity"))),
    },
    dict.fromkeys([*_FUNCTIONS, *_MIXED_COMPARISONS]),
)
# And it checks `transformMap` and `transformMapEntry`, but cannot run their steps.
_MAP_STEPS: _Functions = {
    "cel.@mapInsert(map,dyn,dyn) map": lambda entries, key, value: _merged(entries, {key: value}),
    "cel.@mapInsert(map,map) map": _merged,
}
_RUNNER = _environment({"device": _type("dyn")}, {**_FUNCTIONS, **_MAP_STEPS})
_MARK_MATCHES = _environment(
    {"text": _type("string"), "pattern": _type("string")}, {}, ("optional", "regex")
).compile(r"regex.replace(text, pattern, '\uffff\\0\uffff')")
_TAKE_ANYTHING = {
    _SIGNATURE.findall(signature)[0][1]
    for signature in [*_FUNCTIONS, *_MAP_STEPS]
    if re.search(r"(list|map|dyn).*\)", signature)
}
_IF_PRINTABLE = parse("cel.bind(it, 0, '%s'.format([it]) == '' ? it : it)")
