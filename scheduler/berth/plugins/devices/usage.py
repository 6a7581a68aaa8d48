"""Which devices are held, and whether one has room for another holder."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from berth.model.device_claims import AllocatedDevice
from berth.model.quantity import to_nanos
from berth.plugins.devices.catalog import DeviceId, Published

Share = dict[str, int] | None
"""The billionths of each capacity that one holder consumes, or None for the whole device."""
Holding = tuple[DeviceId, Share]


def holding_of(result: AllocatedDevice) -> Holding:
    consumed = {name: to_nanos(n) for name, n in (result.consumed_capacity or {}).items()}
    return (result.driver, result.pool, result.device), consumed if result.share_id else None


def thousandths(share: Share, sizes: dict[str, int]) -> int:
    """How much of a device a share is: its largest part of any one capacity."""
    parts = (-(-1000 * n // sizes[name]) for name, n in (share or {}).items() if sizes.get(name))
    return 1000 if share is None else min(max(parts, default=0), 1000)


class Usage:
    """It knows devices by their IDs, since a claim can be seen before its device, or outlive it."""

    def __init__(self) -> None:
        self.shares: dict[DeviceId, list[Share]] = {}

    def add(self, device: DeviceId, share: Share) -> None:
        self.shares.setdefault(device, []).append(share)

    def remove(self, device: DeviceId, share: Share) -> None:
        self.shares[device].remove(share)
        if not self.shares[device]:
            del self.shares[device]

    @contextmanager
    def also(self, holdings: Sequence[Holding]) -> Iterator[None]:
        """For a search within the block."""
        for holding in holdings:
            self.add(*holding)
        try:
            yield
        finally:
            for holding in holdings:
                self.remove(*holding)

    def is_taken(self, device: Published) -> bool:
        """Whether a holder has it all to itself."""
        shares = self.shares.get(device.id)
        return shares is not None and (not device.model.shareable or None in shares)

    def left(self, device: Published, capacity: str) -> int:
        shares = filter(None, self.shares.get(device.id, ()))
        return device.sizes[capacity] - sum(share.get(capacity, 0) for share in shares)

    def has_room(
        self, device: Published, share: Share, admin: bool = False, also: Sequence[Published] = ()
    ) -> bool:
        """As upstream, admin access ignores a holder, but not counters or capacity."""
        if device.id not in self.shares or (admin and share is None):
            return not (device.counters and self.short_counter(device, also))
        return self.has_share(device, share)

    def has_share(self, device: Published, share: Share) -> bool:
        if share is None or self.is_taken(device):
            return False
        return all(amount <= self.left(device, name) for name, amount in share.items())

    def has_room_for(self, wanted: Iterable[tuple[Published, Share]]) -> bool:
        """For all of them together."""
        added: list[Holding] = []
        try:
            for device, share in wanted:
                if not self.has_room(device, share):
                    return False
                self.add(device.id, share)
                added.append((device.id, share))
            return True
        finally:
            for holding in added:
                self.remove(*holding)

    def short_counter(
        self, device: Published, also: Sequence[Published] = ()
    ) -> tuple[str, str] | None:
        """A counter of which the devices in use, and `also`, leave too little for this one."""
        pool = device.pool
        left = {key: pool.counters.get(key, 0) - amount for key, amount in device.counters}
        for use in device.spec.consumes_counters:
            for other in pool.consumers.get(use.counter_set, ()):
                times = (other.id in self.shares) + also.count(other)
                for key, amount in other.counters if times else ():
                    if key in left and key[0] == use.counter_set:
                        left[key] -= amount * times
        return next((key for key, amount in left.items() if amount < 0), None)
