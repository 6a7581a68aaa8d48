"""Indexes that plugins declare and the cache keeps, through trials too."""

import inspect
import logging
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from berth.cache.arrays import Ints
from berth.cache.counts import BaseCounts
from berth.cache.node_counts import NO_ROW, NodeCounts
from berth.cache.nodes import Nodes
from berth.cache.selector_index import SelectorIndex
from berth.model.kinds import NODES, PODS
from berth.model.meta import Kind
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.quantity import MAX_AMOUNT
from berth.model.topology import PodSelector

if TYPE_CHECKING:
    from berth.cache.cluster import ClusterCache

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

Name = tuple[Kind[Any], str, str]
"""An object's kind, namespace and name."""

_NO_COUNTS = NodeCounts()


@dataclass(frozen=True, eq=False)
class Index(Generic[K]):
    """Says which keys a pod or object counts under. As a plugin's attribute it reads as `Counts`.

    `keys(item)` gives keys that count 1 each, or a mapping from keys to amounts.
    """

    keys: Callable[..., Iterable[K] | None]
    _: KW_ONLY
    kinds: tuple[Kind[Any], ...] = (PODS,)
    reads: tuple[Kind[Any], ...] = ()
    """With these, `keys` also gets a `Context.get`, and is asked again as what it got changes."""
    node: Callable[[Any], str] | None = None
    """The node that an object other than a pod or a node counts on."""
    group: Callable[[K], Hashable] | None = None
    selector: Callable[[K], PodSelector] | None = None
    lazy: bool = False
    """Whether to keep it only from its first use on, which must then count everything."""

    def __post_init__(self) -> None:
        for kinds in (self.kinds, self.reads):
            if not isinstance(kinds, tuple | list):
                raise TypeError("an index's kinds and reads must be tuples, as in (berth.NODES,)")
        try:
            inspect.signature(self.keys).bind(*[None] * (2 if self.reads else 1))
        except TypeError:
            raise TypeError(
                "an index's function takes one item, and `get` if it has reads"
            ) from None

    def __get__(self, owner: Any, _: type | None = None) -> "Counts[K]":
        return cast("Counts[K]", self if owner is None else owner.context._counts(self))


@dataclass(eq=False, slots=True)
class _KeyGroup:
    keys: dict[Any, None] = field(default_factory=dict)
    distinct: NodeCounts = field(default_factory=NodeCounts)


@dataclass(eq=False, slots=True)
class _Key:
    key: Any
    group: Hashable
    selector: PodSelector | None
    counts: NodeCounts = field(default_factory=NodeCounts)
    filings: "dict[_Filing, None]" = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class _Filing:
    """The items that have the same keys and amounts, as replicas do."""

    signature: tuple[tuple[Any, ...], tuple[int, ...] | None]
    keys: list[_Key]
    items: dict[Hashable, Any] = field(default_factory=dict)


class Counts(BaseCounts[K]):
    """It remembers what it filed each item under, so taking one out never asks the plugin again."""

    def __init__(self, cluster: "ClusterCache", index: Index[K]) -> None:
        super().__init__(cluster)
        self.last_refiled: Any = None
        """The latest item whose keys changed."""
        self._index = index
        self._keys: dict[K, _Key] = {}
        self._groups: dict[Hashable, _KeyGroup] = {}
        self._selectors: SelectorIndex[_Key] = SelectorIndex()
        self._filings: dict[Hashable, _Filing] = {}
        self._filed: dict[Hashable, tuple[_Filing, int]] = {}
        self._lookups: dict[Hashable, set[Name]] = {}
        self._readers: dict[Name, dict[Hashable, Any]] = {}

    def by_row(self, key: K) -> NodeCounts:
        return self._keys[key].counts if key in self._keys else _NO_COUNTS

    def members(self, key: K) -> Iterator[Any]:
        for filing in self._keys[key].filings if key in self._keys else ():
            yield from filing.items.values()

    def has(self, key: K, pod: Pod) -> bool:
        return pod.uid in self._filed and key in self._filed[pod.uid][0].signature[0]

    def total(self, key: K, against: Pod | None = None) -> int:
        """With `against`, it adds what is held against that pod."""
        # A pod that has its node was there first.
        waits = against is not None and not against.node_name
        return super().total(key) + (self._held_against(key, against) if against and waits else 0)

    def _held_against(self, key: K, pod: Pod) -> int:
        # What was promised to a nominee comes before what a job only waits for.
        reasons = ("nomination",) if pod.nominated_node else ("nomination", "gang", "pod")
        held, total = self.held, 0
        for filing in held._keys[key].filings if held and key in held._keys else ():
            keys, amounts = filing.signature
            amount = keys.count(key) if amounts is None else amounts[keys.index(key)]
            for other in filing.items.values():
                if other.priority >= pod.priority and other.uid != pod.uid:
                    total += amount * (self._cluster.holds.by_uid[other.uid].reason in reasons)
        return total

    def keys(self, group: Hashable) -> list[K]:
        """The keys in use that belong to a group."""
        return list(self._group(group).keys)

    def distinct(self, group: Hashable, nodes: Nodes) -> Ints:
        """How many different keys of a group each node has."""
        return nodes.read(self._group(group).distinct.column(self._cluster.table.length))

    def selecting(self, pod: Pod) -> list[K]:
        """The keys in use whose selector selects the pod."""
        if self._cluster.contested is not None and self.held is not None:
            for key in self.held.selecting(pod):
                self._read(key)
        namespaces = self._cluster.namespace_labels
        candidates = self._selectors.candidates(pod) if self._keys else ()
        return [k.key for k in candidates if k.selector and k.selector.selects(pod, namespaces)]

    def update(self, identity: Hashable, item: Any, row: int | None) -> None:
        """File an item anew, or with None take it out. With no `row`, the index finds its node."""
        for name in self._lookups.pop(identity, ()) if self._lookups else ():
            del self._readers[name][identity]
            if not self._readers[name]:
                del self._readers[name]
        index, filing = self._index, None
        if item is not None:
            try:
                if index.reads:
                    given = index.keys(item, partial(self._get, identity, item))
                else:
                    given = index.keys(item)
                if given:
                    filing = self._filing(given)
                    row = self._row(identity, item) if row is None else row
            except Exception as error:
                filing, meta = None, getattr(item, "metadata", item)
                message = "An index cannot count %s, and leaves it out: %r"
                log.warning(message, meta.name, error, extra={"topic": index})
        old = self._filed.get(identity)
        if filing is None and old is None:
            return
        if old is None or old[0] is not filing:
            self.last_refiled = item
        if filing is not None and row is not None:
            filing.items[identity] = item
            if old == (filing, row):
                return
            self._filed[identity] = (filing, row)
            self._count(filing, row, 1)
        else:
            del self._filed[identity]
        if old is not None:
            if old[0] is not filing:
                del old[0].items[identity]
            self._count(*old, -1)

    def refile_readers(self, name: Name) -> None:
        for identity, item in list(self._readers.get(name, {}).items()):
            on_node = isinstance(item, Pod | Node)
            node_name = (item.node_name if isinstance(item, Pod) else item.name) if on_node else ""
            self.update(identity, item, self._cluster.table.row_of[node_name] if on_node else None)

    def _group(self, group: Hashable) -> _KeyGroup:
        if self._cluster.contested is not None and self.held is not None:
            self._cluster.contested.update(self.held._group(group).distinct.rows.tolist())
        return self._groups.get(group) or _KeyGroup()

    def _filing(self, given: Any) -> _Filing | None:
        """It does all that can raise, and changes no count."""
        if not (keys := (given,) if isinstance(given, str) else tuple(given)):
            return None
        amounts = tuple(given.values()) if isinstance(given, Mapping) else None
        if filing := self._filings.get((keys, amounts)):
            return filing
        if amounts and not all(0 <= operator.index(each) <= MAX_AMOUNT for each in amounts):
            raise ValueError("an amount must be a whole number from 0 to 2^53")
        entries = {key: self._keys.get(key) or self._new_key(key) for key in keys}
        return _Filing((keys, amounts), [entries[key] for key in keys])

    def _new_key(self, key: K) -> _Key:
        group, selector = self._index.group, self._index.selector
        entry = _Key(key, group and group(key), selector and selector(key))
        hash(entry.group)
        if selector and not isinstance(entry.selector, PodSelector):
            raise TypeError("selector must give a PodSelector")
        return entry

    def _row(self, identity: Hashable, item: Any) -> int:
        if self._index.node is None:
            return NO_ROW
        name, table = self._index.node(item), self._cluster.table
        self._note_lookup(identity, item, (NODES, "", name))
        return NO_ROW if table.node(name) is None else table.row_of[name]

    def _get(
        self, identity: Hashable, item: Any, kind: Kind[Any], name: str, namespace: str = ""
    ) -> Any:
        if kind not in self._index.reads:
            raise LookupError(f"name {kind.name} in the index's `reads` to read its objects")
        self._note_lookup(identity, item, (kind, namespace, name))
        return self._cluster.get(kind, name, namespace)

    def _note_lookup(self, identity: Hashable, item: Any, name: Name) -> None:
        self._readers.setdefault(name, {})[identity] = item
        self._lookups.setdefault(identity, set()).add(name)

    def _count(self, filing: _Filing, row: int, sign: int) -> None:
        if sign > 0 and len(filing.items) == 1:
            self._open(filing)
        for entry, amount in zip(filing.keys, filing.signature[1] or repeat(1), strict=False):
            had = entry.counts[row] if entry.group is not None else 0
            entry.counts.add(row, sign * amount)
            if entry.group is not None:
                self._groups[entry.group].distinct.add(row, bool(entry.counts[row]) - bool(had))
        if not filing.items:
            self._close(filing)

    def _open(self, filing: _Filing) -> None:
        self._filings[filing.signature] = filing
        for entry in filing.keys:
            if not entry.filings:
                self._keys[entry.key] = entry
                if entry.selector is not None:
                    self._selectors.add(entry, entry.selector.matchers[0])
                if entry.group is not None:
                    self._groups.setdefault(entry.group, _KeyGroup()).keys[entry.key] = None
            entry.filings[filing] = None

    def _close(self, filing: _Filing) -> None:
        del self._filings[filing.signature]
        for entry in dict.fromkeys(filing.keys):
            del entry.filings[filing]
            if entry.filings:
                continue
            del self._keys[entry.key]
            if entry.selector is not None:
                self._selectors.remove(entry)
            if entry.group is not None:
                del self._groups[entry.group].keys[entry.key]
                if not self._groups[entry.group].keys:
                    del self._groups[entry.group]
