"""What the GPUs that are handed out through claims are doing, on each node."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from berth.cache.arrays import Mask
from berth.framework.verdicts import PluginError
from berth.model.gpus import gpu_classes, is_named_gpu
from berth.model.kinds import DEVICE_CLASSES, DEVICE_TAINT_RULES, RESOURCE_CLAIMS
from berth.model.pod import Pod
from berth.model.taints import untolerated
from berth.model.wording import taint_text
from berth.planning.gpu_devices import GpuDevice, GpuDevices
from berth.planning.snapshot import OfflineScheduler

_NEARLY = 1e-6
"""Thirds of a GPU do not quite add up to one."""


@dataclass
class DeviceTally:
    """Of one model on one node."""

    total: int = 0
    used: float = 0
    fully_used: int = 0
    partly_used: int = 0
    untouched: int = 0
    """Those that are neither used nor tainted."""
    tainted: float = 0
    """What is left of the tainted ones."""
    taint: str = ""


def tallies(engine: OfflineScheduler) -> Iterator[tuple[GpuDevice, DeviceTally]]:
    """Each with one of its GPUs. Every claim counts, whether a pod uses it or not."""
    cluster, devices = engine.cluster, GpuDevices(engine.cluster)
    taken: dict[GpuDevice, float] = defaultdict(float)
    for claim in cluster.objects(RESOURCE_CLAIMS).all():
        for gpu, share in devices.held_by(claim):
            taken[gpu] += share
    rules = cluster.objects(DEVICE_TAINT_RULES).all()
    found: dict[GpuDevice, DeviceTally] = defaultdict(DeviceTally)
    for gpu, device in devices.all():
        tally = found[gpu._replace(pool="", name="")]
        used = 1 if taken[gpu] > 1 - _NEARLY else taken[gpu]
        tally.total += 1
        tally.used += used
        tally.fully_used += used == 1
        tally.partly_used += 0 < used < 1
        ruled = (each.spec.taint for each in rules if each.selects(gpu.driver, gpu.pool, gpu.name))
        if (taints := untolerated((*device.taints, *ruled), ())) and used < 1:
            tally.tainted += 1 - used
            tally.taint = tally.taint or f"device taint {taint_text(taints[0])}"
        else:
            tally.untouched += not used
    yield from found.items()


class ClaimedGpus:
    """What pods ask of those GPUs."""

    def __init__(self, engine: OfflineScheduler) -> None:
        self._engine = engine
        classes = engine.cluster.objects(DEVICE_CLASSES).all()
        self._classes = gpu_classes(classes)
        self._served = set(filter(is_named_gpu, (c.spec.extended_resource_name for c in classes)))
        self.resources = self._classes | self._served

    def of(self, pod: Pod) -> float:
        claimed = sum(pod.requests.get(each, 0) for each in self._classes) / 1000
        return claimed or sum(pod.requests.get(each, 0) for each in self._served)

    def nodes_for(self, pod: Pod) -> Mask:
        """Where its devices could be allocated now."""
        profile, nodes = self._engine.profile_for(pod), self._engine.cluster.nodes
        plugins = [p for p in profile.at["filter"] if RESOURCE_CLAIMS in p.watches]
        try:
            with profile.cluster.trial():
                first = [each for each in profile.at["preFilter"] if each in plugins]
                diagnosis = profile.pre_filter(pod, nodes, first)
                if diagnosis.refusal is None:
                    return profile.filter(pod, diagnosis, plugins).fitting
        except PluginError:
            pass  # A pod whose selector fails can use no node.
        return nodes.mask(False)
