"""Which of its node's devices a pod gets."""

from berth import Context, Pod
from berth.plugins.devices.catalog import Published
from berth.plugins.devices.inventory import Inventory


class FullestFirst:
    """Shares join devices that are in use, so that others stay whole."""

    def __init__(self, context: Context) -> None:
        self.profiles: set[str] = set()
        """The others share the inventory, and keep kube-scheduler's order."""
        self._inventory = context.shared(Inventory)
        self._inventory.prefer = self._order

    def _order(self, pod: Pod, devices: list[Published]) -> list[Published]:
        if pod.scheduler_name not in self.profiles:
            return devices
        free = self._inventory.free
        return sorted(devices, key=lambda device: free[device.slot])
