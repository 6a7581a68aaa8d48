"""Decoding that refuses what it does not know, and says what was probably meant."""

import difflib
import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from berth.model.selectors import NODE_OPERATORS, Requirement

T = TypeVar("T")

_LONGEST_QUOTE = 80
_MOST_CHOICES_LISTED = 6
_MSGSPEC_PATH = re.compile(r"(.*) - at `(?:key` in `)?\$(.*)`", re.DOTALL)
_LABEL_TEXT = re.compile(r"[\w./-]*", re.ASCII)
_SEQUENCES = (inspect.ListType, inspect.VarTupleType, inspect.SetType, inspect.FrozenSetType)


class FieldError(Exception):
    """A fault at one place in the configuration."""

    def __init__(self, path: str, problem: str) -> None:
        problem = problem if problem.endswith((".", "?")) else f"{problem}."
        super().__init__(f"{path.lstrip('.')}: {problem}" if path else problem)


def unknown(what: str, given: object, valid: Iterable[str]) -> str:
    """Say that `given` is not one of `valid`, and which comes closest."""
    text = str(given)[:_LONGEST_QUOTE]
    choices = {choice.lower(): choice for choice in valid}
    problem = f"unknown {what} {text!r}."
    if not choices:
        return f"{problem} There are none here."
    nearest = difflib.get_close_matches(text.lower(), choices, n=1, cutoff=0)[0]
    if difflib.SequenceMatcher(a=nearest, b=text.lower()).ratio() >= 0.6:
        return f"{problem} Did you mean {choices[nearest]!r}?"
    if len(choices) <= _MOST_CHOICES_LISTED:
        return f"{problem} Choose from: {', '.join(choices.values())}."
    return f"{problem} The nearest is {choices[nearest]!r}."


def decode(value: Any, struct: type[T], path: str) -> T:
    """Convert plain data. Unknown fields are refused at any depth, and null means absent."""
    return _convert(_checked(value, inspect.type_info(struct), path), struct, path)


def _convert(value: Any, struct: type[T], path: str) -> T:
    try:
        return msgspec.convert(value, struct)
    except msgspec.ValidationError as error:
        located = _MSGSPEC_PATH.fullmatch(str(error))
        problem, inner_path = located.groups() if located else (str(error), "")
        raise FieldError(path + inner_path, problem) from error


def _checked(value: Any, shape: inspect.Type, path: str) -> Any:
    """Check names only: msgspec reports values of the wrong type."""
    match shape, value:
        case inspect.Metadata(type=inner), _:
            return _checked(value, inner, path)
        case inspect.UnionType(types=options), _:
            present = [option for option in options if not isinstance(option, inspect.NoneType)]
            if len(present) == 1 and value is not None:
                return _checked(value, present[0], path)
        case inspect.StructType(fields=fields) | inspect.DataclassType(fields=fields), dict():
            known = _checked_fields(value, {field.encode_name: field for field in fields}, path)
            if shape.cls is Requirement:
                _check_requirement(_convert(known, Requirement, path), path)
            return known
        case inspect.DictType(value_type=inner), dict():
            return {key: _checked(item, inner, f"{path}[{key!r}]") for key, item in value.items()}
        case _, list() if isinstance(shape, _SEQUENCES):
            return [_checked(item, shape.item_type, f"{path}[{i}]") for i, item in enumerate(value)]
        case inspect.LiteralType(values=choices), str():
            _check_choice(value, choices, path)
        case inspect.EnumType(cls=members), str():
            _check_choice(value, [member.value for member in members], path)
        case inspect.IntType(), float() if value.is_integer():
            return int(value)
    return value


def _checked_fields(
    given: dict[str, Any], fields: dict[str, inspect.Field], path: str
) -> dict[str, Any]:
    for key in given:
        if key not in fields:
            raise FieldError(path, unknown("field", key, fields))
    return {
        key: _checked(value, fields[key].type, f"{path}.{key}")
        for key, value in given.items()
        if not _is_absent(value, fields[key])
    }


def _is_absent(value: Any, field: inspect.Field) -> bool:
    # Go cannot tell an empty choice from one left out.
    return value is None or (value == "" and isinstance(field.type, inspect.LiteralType))


def _check_choice(value: str, choices: Iterable[Any], path: str) -> None:
    names = [str(choice) for choice in choices]
    if value not in names:
        raise FieldError(path, unknown("value", value, filter(None, names)))


def _check_requirement(requirement: Requirement, path: str) -> None:
    """The API server vets a pod's requirements, so the type itself lets anything through."""
    operator, values = requirement.operator, requirement.values
    _check_choice(operator, sorted(NODE_OPERATORS), f"{path}.operator")
    if operator in ("In", "NotIn") and not values:
        raise FieldError(f"{path}.values", f"{operator} needs at least one value")
    if operator in ("Exists", "DoesNotExist") and values:
        raise FieldError(f"{path}.values", f"{operator} takes no values")
    if operator in ("Gt", "Lt") and not (len(values) == 1 and values[0].isdecimal()):
        raise FieldError(f"{path}.values", f"{operator} needs one whole number")
    for text in (requirement.key, *values):
        if not _LABEL_TEXT.fullmatch(text):
            raise FieldError(path, f"{text[:_LONGEST_QUOTE]!r} cannot be part of a label")
