"""A small family of CEL selectors, evaluated in Python with no CEL library."""

import json
import re
from functools import cache

from kubernetes.utils import parse_quantity

amount = cache(parse_quantity)


def lookup(values, driver, domain, name):
    """An attribute or a capacity, or None. A name without a domain has the driver's."""
    return values.get(f"{domain}/{name}") or (values.get(name) if domain == driver else None)


def selects(expression, driver, device):
    """Whether a device passes. One that lacks a value that is read does not."""
    return all(_holds(term, driver, device) for term in expression.split(" && "))


def _version(text):
    return [int(part) for part in text.split(".")]


_OF_DEVICE = {
    r'driver == "(.+)"': lambda driver, _, wanted: driver == wanted,
    r"allowMultipleAllocations": lambda _, device: device.get("allowMultipleAllocations", False),
}
_OF_VALUE = {
    r" == (.+)": lambda value, literal: value == json.loads(literal),
    r" >= (\d+)": lambda value, least: value >= int(least),
    r" in (\[.+\])": lambda value, options: value in json.loads(options),
    r'\.matches\("(.+)"\)': lambda value, pattern: bool(re.search(pattern, value)),
    r'\.compareTo\(quantity\("(.+)"\)\) >= 0': lambda value, least: amount(value) >= amount(least),
    r'\.isGreaterThan\(semver\("(.+)"\)\)': lambda value, low: _version(value) > _version(low),
}
_VALUE = re.compile(
    r'device\.(attributes|capacity)\["(.+?)"\]\.\??(\w+)(?:\.orValue\((.+?)\))?(.*)'
)


def _holds(term, driver, device):
    for pattern, test in _OF_DEVICE.items():
        if found := re.fullmatch(rf"device\.{pattern}", term):
            return test(driver, device, *found.groups())
    if path := _VALUE.fullmatch(term):
        section, domain, name, default, rest = path.groups()
        typed = lookup(device.get(section, {}), driver, domain, name)
        if typed is None and default is None:
            return False
        value = typed.get("value", next(iter(typed.values()))) if typed else json.loads(default)
        for pattern, test in _OF_VALUE.items():
            if found := re.fullmatch(pattern, rest):
                return test(value, *found.groups())
    raise ValueError(f"The checker does not know the selector {term}")
