"""Objects other than pods and nodes."""

from collections.abc import Collection
from typing import Generic, TypeVar

from berth.model.meta import ApiObject

T = TypeVar("T", bound=ApiObject)


class Objects(Generic[T]):
    """The objects of one kind. Change them through `ClusterCache`."""

    def __init__(self) -> None:
        self.by_uid: dict[str, T] = {}
        self.turnover = 0
        """How many objects have been created or deleted."""
        self._by_name: dict[tuple[str, str], T] = {}

    def get(self, name: str, namespace: str = "") -> T | None:
        return self._by_name.get((namespace, name))

    def all(self) -> Collection[T]:
        return self.by_uid.values()

    def put(self, item: T) -> T | None:
        """Returns the object that `item` replaces."""
        meta = item.metadata
        old = self.get(meta.name, meta.namespace)
        if old is not None:
            del self.by_uid[old.metadata.uid]
        self.turnover += old is None
        self.by_uid[meta.uid] = self._by_name[meta.namespace, meta.name] = item
        return old

    def remove(self, uid: str) -> T | None:
        old = self.by_uid.pop(uid, None)
        if old is not None:
            del self._by_name[old.metadata.namespace, old.metadata.name]
            self.turnover += 1
        return old
