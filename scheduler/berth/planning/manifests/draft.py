"""A snapshot while it is being edited."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from typing import Any

from berth.model.meta import Kind, Labels, ObjectMeta, OwnerReference, T
from berth.planning.snapshot import LeftOut, Snapshot


class Draft:
    """Objects by name, in insertion order, which is the order in which pending pods queue."""

    def __init__(self, base: Snapshot) -> None:
        self.notes = list(base.notes)
        self._left_out = list(base.left_out)
        self.now = datetime.fromtimestamp(base.now, UTC)
        self.unreadable_kinds = base.unreadable_kinds
        self._base = base
        self._objects: dict[Kind[Any], dict[tuple[str, str], Any]] = defaultdict(dict)
        self._uids: set[str] = set()
        self._numbers: dict[tuple[Kind[Any], str, str], count[int]] = defaultdict(count)
        for kind, items in base.objects.items():
            for item in items:
                self.put(kind, item)

    def of(self, kind: Kind[T]) -> Collection[T]:
        return self._objects[kind].values()

    def get(self, kind: Kind[T], name: str, namespace: str = "") -> T | None:
        return self._objects[kind].get((namespace, name))

    def put(self, kind: Kind[T], item: T) -> None:
        self._objects[kind][item.metadata.namespace, item.metadata.name] = item
        self._uids.add(item.metadata.uid)

    def remove(self, kind: Kind[T], item: T) -> None:
        del self._objects[kind][item.metadata.namespace, item.metadata.name]

    def has_held(self, uid: str) -> bool:
        """Whether the object is here, or was."""
        return uid in self._uids

    def unused_uid(self, wanted: str = "") -> str:
        uid = wanted
        while not uid or uid in self._uids:
            uid = f"planned-{len(self._uids)}{uid and '+' + uid}"
        self._uids.add(uid)
        return uid

    def unused_name(self, kind: Kind[Any], prefix: str, namespace: str = "") -> str:
        names = (f"{prefix}{number}" for number in self._numbers[kind, namespace, prefix])
        return next(name for name in names if self.get(kind, name, namespace) is None)

    def new_metadata(
        self,
        name: str,
        namespace: str = "",
        labels: Labels | None = None,
        annotations: Labels | None = None,
        owner: OwnerReference | None = None,
    ) -> ObjectMeta:
        return ObjectMeta(
            name=name,
            namespace=namespace,
            uid=self.unused_uid(),
            labels=dict(labels or {}),
            annotations=dict(annotations or {}),
            owner_references=(owner,) if owner else (),
            creation_timestamp=self.now,
        )

    def leave_out(self, place: str, kind: str, name: str, why: str) -> None:
        self.notes.append(f"{place}: {why}.")
        self._left_out.append(LeftOut(kind, name, why))

    def snapshot(self) -> Snapshot:
        objects = {kind: list(items.values()) for kind, items in self._objects.items()}
        notes = list(dict.fromkeys(self.notes))
        return replace(self._base, objects=objects, notes=notes, left_out=self._left_out)


def owned_by(kind: Kind[Any], meta: ObjectMeta) -> OwnerReference:
    return OwnerReference(kind.api_version, kind.name, meta.name, meta.uid, controller=True)
