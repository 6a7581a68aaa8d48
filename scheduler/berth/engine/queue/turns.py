"""Whose turn it is among the queues that have work, level by level down their tree."""

from collections.abc import Callable, Iterable

from berth.engine.queue.heap import Heap

Key = tuple[int | str, ...]
"""A priority, and then the path of a queue."""
Rank = tuple[float, ...]

_RERANKED_AT_ONCE = 128


class Turns:
    """A higher priority goes first. Siblings go by rank, and then by their oldest pod."""

    def __init__(self, rank: Callable[[str], Rank]) -> None:
        self._rank = rank
        self._ranks: dict[int | str, Rank] = {}
        self._active: set[Key] = set()
        self._children: dict[Key, Heap[Key]] = {(): Heap()}
        self._since: dict[Key, float] = {}
        """For each active key and each of their prefixes."""
        self._outdated: set[tuple[str, ...]] = set()
        self._to_rerank: list[Key] = []

    @property
    def is_reranking(self) -> bool:
        return bool(self._to_rerank)

    def add(self, key: Key, since: float) -> None:
        self._active.add(key)
        while key and (key not in self._since or since < self._since[key]):
            self._since[key] = since
            self._push(key)
            key = key[:-1]

    def discard(self, key: Key) -> None:
        self._active.discard(key)
        while key in self._since and key not in self._active and not self._children.get(key):
            self._children.pop(key, None)
            self._children[key[:-1]].discard(key)
            del self._since[key]
            key = key[:-1]

    def first(self) -> Key:
        self._update()
        key: Key = ()
        while key not in self._active:
            key = self._children[key].first()
        return key

    def ranks_of(self, key: Key) -> tuple[Rank, ...]:
        self._update()
        return tuple(map(self._rank_of, key))

    def outdate(self, path: tuple[str, ...]) -> None:
        self._outdated.add(path)

    def outdate_all(self, keys: Iterable[Key]) -> None:
        """`keys` are all that are active or may soon be. Finish with `rerank` before `first`."""
        self._ranks.clear()
        self._outdated.clear()
        self._to_rerank = list({key[: n + 1]: None for key in keys for n in range(len(key))})

    def rerank(self) -> None:
        """Only a few, so that many queues do not make one long step."""
        for key in self._to_rerank[:_RERANKED_AT_ONCE]:
            if key in self._since:
                self._push(key)
            else:
                self._rank_of(key[-1])
        del self._to_rerank[:_RERANKED_AT_ONCE]

    def _update(self) -> None:
        while self._outdated:
            path = self._outdated.pop()
            for name in path:
                self._ranks.pop(name, None)
            for top in self._children[()]:
                for depth in range(len(path)):
                    if (key := (*top, *path[: depth + 1])) in self._since:
                        self._push(key)

    def _push(self, key: Key) -> None:
        if (siblings := self._children.get(key[:-1])) is None:
            siblings = self._children[key[:-1]] = Heap()
        siblings.push(key, (self._rank_of(key[-1]), self._since[key]))

    def _rank_of(self, name: int | str) -> Rank:
        if (rank := self._ranks.get(name)) is None:
            rank = self._ranks[name] = self._rank(name) if isinstance(name, str) else (-name,)
        return rank
