"""A compiled selector, which remembers its results."""

import re
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any

from berth.model.devices import Traits, Version
from berth.plugins.devices.cel import values
from berth.plugins.devices.cel.cost import TooCostlyError, check_cost
from berth.plugins.devices.cel.reads import OWN_DOMAIN, TABLES, Reads

_MAX_LENGTH = 10 * 1024
"""The API server's limit."""
_MAX_RESULTS = 512
_TOO_COSTLY = "the expression is too costly to evaluate: use fewer or shorter loops and lists"

_Table = tuple[tuple[str, Any], ...]


class SelectorError(Exception):
    """A selector does not compile, or gives no answer for a device."""


class CelSelector:
    def __init__(self, expression: str) -> None:
        self.expression = expression
        self.error: str | None = None
        """Why it does not compile."""
        self._results: dict[Hashable, bool | str] = {}
        self._affordable: set[tuple[int, int, int]] = set()
        try:
            self._compile()
        except TooCostlyError:
            self.error = f"CEL compile error: {_TOO_COSTLY}"
        except (RuntimeError, ValueError, TypeError) as error:
            self.error = f"CEL compile error: {_plain(error)}"

    def matches(self, traits: Traits) -> bool:
        if self.error:
            raise SelectorError(self.error)
        driver = traits.driver
        key = (
            driver,
            traits.shareable,
            self._attributes and self._attributes.key(traits.attributes, driver),
            self._capacity and self._capacity.key(traits.capacity, driver),
        )
        result = self._results.get(key)
        if result is None:
            if len(self._results) >= _MAX_RESULTS:
                self._results.clear()
            result = self._results[key] = self._evaluate(traits)
        if isinstance(result, str):
            raise SelectorError(result)
        return result

    def _compile(self) -> None:
        # Most clusters have no selectors, and need not pay for the library's memory.
        from berth.plugins.devices.cel import library

        if len(self.expression.encode()) > _MAX_LENGTH:
            raise ValueError(f"the expression is longer than {_MAX_LENGTH} bytes")
        tree = library.parse(self.expression)
        # Checking types can itself take exponential time.
        check_cost(tree, 1, 1, 1)
        library.check(self.expression)
        reads = Reads(tree)
        self._tree = tree
        self._run = library.program(reads.tree)
        self._attributes, self._capacity = (_SelectorReader.of(reads, table) for table in TABLES)

    def _evaluate(self, traits: Traits) -> bool | str:
        attributes = traits.attributes if self._attributes else ()
        capacity = traits.capacity if self._capacity else ()
        tables = (
            _by_domain(
                (name, values.version(value.text) if isinstance(value, Version) else value)
                for name, value in attributes
            ),
            _by_domain((name, values.pack("Quantity", amount)) for name, amount in capacity),
        )
        texts = [traits.driver, *(value for _, value in attributes if isinstance(value, str))]
        shape = (
            max(map(len, tables)),
            max((len(names) for table in tables for names in table.values()), default=0),
            max(64, *map(len, texts)),
        )
        device = dict(zip(TABLES, tables, strict=True))
        try:
            if shape not in self._affordable:
                check_cost(self._tree, *shape)
                self._affordable.add(shape)
            return self._run(
                {"driver": traits.driver, "allowMultipleAllocations": traits.shareable, **device}
            )
        except TooCostlyError:
            return f"CEL runtime error: {_TOO_COSTLY}"
        except (RuntimeError, ValueError, TypeError) as error:
            return f"CEL runtime error: {_plain(error)}"


@lru_cache(maxsize=512)
def selector(expression: str) -> CelSelector:
    """Never raises: a selector that does not compile fails when it is matched."""
    return CelSelector(expression)


class _SelectorReader:
    """Picks from a device's attributes, or its capacity, what an expression can read."""

    def __init__(self, paths: set[tuple[str, ...]], tested: set[tuple[str, ...]]) -> None:
        self._whole = any(len(path) < 2 for path in paths)
        named = {path[:2] for path in paths | tested if len(path) > 1}
        self._names = [f"{domain}/{name}" for domain, name in named if domain != OWN_DOMAIN]
        self._own_names = [f"/{name}" for domain, name in named if domain == OWN_DOMAIN]
        self._domains = [path[0] for path in tested if len(path) == 1]

    @classmethod
    def of(cls, reads: Reads, table: str) -> "_SelectorReader | None":
        paths, tested = (
            {path[1:] for path in each if path[:1] in ((), (table,))}
            for each in (reads.paths, reads.tested)
        )
        return cls(paths, tested) if paths or tested else None

    def key(self, table: _Table, driver: str) -> Hashable:
        # Python holds `True` equal to 1, and CEL does not.
        if self._whole:
            return table, *[value is True or value is False for _, value in table]
        by_name = dict(table)
        found = [*map(by_name.get, self._names)]
        for name in self._own_names:
            found.append(by_name.get(driver + name))
        for domain in self._domains:
            prefix = f"{driver if domain == OWN_DOMAIN else domain}/"
            found.append(any(name.startswith(prefix) for name in by_name))
        return *found, *map(type, found)


def _by_domain(table: Iterable[tuple[str, object]]) -> dict[str, dict[str, object]]:
    domains: dict[str, dict[str, object]] = {}
    for qualified, value in table:
        domain, _, name = qualified.partition("/")
        domains.setdefault(domain, {})[name] = value
    return domains


def _plain(error: Exception) -> str:
    """The library's first complaint, in upstream's words where they differ."""
    text = str(error).partition("\n")[0]
    text = re.sub(r"^(?:[A-Z_]+: |\w+Error: )+| \[[A-Z_]+\]$| \(in container ''\)", "", text)
    text = re.sub(r'^Key not found in map : "?(.*?)"?$', r"no such key: \1", text)
    text = text.replace("No matching overloads found :", "no such overload:")
    return _TOO_COSTLY if "Iteration budget" in text else text.removeprefix("<input>:")[:300]
