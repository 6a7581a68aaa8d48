"""Clusters with storage of every kind, and pods that ask for some."""

from tests.parity.dice import HOSTNAME, ZONE
from tests.parity.scenario import Scenario
from tests.support import storage
from tests.support.manifests import node, priority_class
from tests.support.storage import DRIVER

_ZONES = ("a", "b", "c")
_OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
_REGION = "topology.kubernetes.io/region"
_EBS, _GCE = "ebs.csi.aws.com", "pd.csi.storage.gke.io"
_CLASSES = ("local", "local", "local", "disks", "disks", "metered", "metered", "in-tree")
_MODES = ("ReadWriteOnce", "ReadWriteMany", "ReadOnlyMany")
_CLAIMS = 30
# Without these kube-scheduler writes nothing to volumes, so every pod meets the same cluster.
_DECIDE_ONLY = {
    point: {"disabled": [{"name": "VolumeBinding"}]} for point in ("reserve", "preBind")
}


def volume_scenario(dice, name, probe_count):
    names = [f"n{index}" for index in range(dice.randint(2, 7))]
    objects = [node(each, labels=_location(dice)) for each in names]
    objects += _classes(dice, names)
    objects += [_csi_node(dice, each) for each in names if dice.chance(0.8)]
    objects += [_volume(dice, f"free{index}", names) for index in range(dice.randint(5, 30))]
    for index in range(_CLAIMS):
        make = dice.choices((_bound, _unbound, _faulty), (10, 10, 1))[0]
        objects += make(dice, f"c{index}", names)
    attached = dice.some(range(_CLAIMS), 2, 6)
    objects += [storage.attachment(f"pv-c{index}", dice.choice(names)) for index in attached]
    objects += [priority_class("urgent", 10), storage.claim("taken-v0")]
    for index in range(len(names) * 2):
        resident = storage.pod_using(f"r{index}", *_uses(dice), nodeName=dice.choice(names))
        started = {"phase": "Running", "startTime": f"2025-01-01T00:00:{index:02}Z"}
        objects.append(resident | {"status": started})
    probes = [_probe(dice, f"p{index}", names) for index in range(probe_count - 2)]
    probes += [storage.pod_using(each, storage.ephemeral()) for each in ("early", "taken")]
    objects = _with_one_holder_each(objects)
    return Scenario(name, objects, probes, [{"schedulerName": "berth", "plugins": _DECIDE_ONLY}])


def _with_one_holder_each(objects):
    """A kubelet would not run a second pod on a ReadWriteOncePod claim; see docs/parity.md."""
    claims = (each for each in objects if each["kind"] == "PersistentVolumeClaim")
    single = {
        c["metadata"]["name"] for c in claims if "ReadWriteOncePod" in c["spec"]["accessModes"]
    }
    kept, taken = [], set()
    for each in objects:
        volumes = each["spec"]["volumes"] if each["kind"] == "Pod" else ()
        own = single & {v.get("persistentVolumeClaim", {}).get("claimName") for v in volumes}
        if taken.isdisjoint(own):
            kept.append(each)
            taken |= own
    return kept


def _location(dice):
    zone = dice.choice(_ZONES)
    if dice.chance(0.15):
        return {}
    return {ZONE: zone} | dice.optional(0.4, **{_OLD_ZONE: zone, _REGION: dice.choice("xy")})


def _classes(dice, names):
    objects = [
        storage.storage_class("local", storage.NO_PROVISIONER),
        storage.storage_class("disks", zones=dice.some(_ZONES, 0, 2)),
        storage.storage_class("metered", "lvm.example.com", zones=dice.some(_ZONES, 0, 3)),
        storage.storage_class("in-tree", "kubernetes.io/aws-ebs"),
        storage.storage_class("eager", mode="Immediate"),
        storage.csi_driver("lvm.example.com"),
        storage.csi_driver(DRIVER, reports_capacity=False),
    ]
    for index in range(dice.randint(1, 4)):
        places = ({HOSTNAME: dice.choice(names)}, {ZONE: dice.choice(_ZONES)}, {}, None)
        where = dice.choices(places, (4, 4, 1, 1))[0]
        largest = dice.optional(0.3, maximumVolumeSize=_size(dice))
        objects.append(storage.capacity(f"s{index}", _size(dice), where, of="metered", **largest))
    return objects


def _csi_node(dice, name):
    drivers = dice.some((DRIVER, _EBS, _GCE), 2, 3)
    return storage.csi_node(name, {each: dice.choice((None, 0, 1, 2, 2, 3)) for each in drivers})


def _size(dice):
    # Few sizes would make ties, which kube-scheduler breaks at random.
    return f"{dice.randint(1, 10**6)}{dice.choice(('Ki', 'k'))}"


def _place(dice, names):
    return dice.choice(
        (
            {},
            {"on": dice.choice(names)},
            {"on": dice.choice(names)},
            {"zone": dice.choice(_ZONES)},
            {"nodeAffinity": storage.affinity(HOSTNAME, *dice.some(names))},
            {"nodeAffinity": storage.affinity(ZONE, dice.choice(_ZONES), operator="NotIn")},
        )
    )


def _volume(dice, name, names):
    return storage.volume(
        name,
        _size(dice),
        of=dice.choice(_CLASSES[:-1]),
        modes=dice.some(_MODES, 2, 3),
        labels=dice.labels({"speed": ("fast", "slow")}, 0.8),
        **_place(dice, names),
        **dice.optional(0.1, volumeMode="Block", phase="Released", promised_to="another"),
    )


def _bound(dice, name, names):
    modes = ("ReadWriteOncePod",) if dice.chance(0.15) else ("ReadWriteOnce",)
    zones = "__".join(dice.some(_ZONES))
    labels = dice.optional(0.15, **{ZONE: zones, _OLD_ZONE: zones, _REGION: dice.choice("xy")})
    sources = (
        None,
        None,
        {"csi": {"driver": DRIVER, "volumeHandle": "shared"}},
        {"awsElasticBlockStore": {"volumeID": f"vol-{dice.randint(1, 3)}"}},
        {"nfs": {"server": "files.example.com", "path": "/"}},
    )
    options = {"source": dice.choice(sources), **_place(dice, names)}
    return storage.bound_pair(name, modes=modes, labels=labels, **options)


def _unbound(dice, name, names):
    of = dice.choice(_CLASSES)
    selector = {"matchLabels": {"speed": "fast"}}
    annotations = dice.optional(0.1, **{storage.SELECTED_NODE: dice.choice(names)})
    options = dice.optional(0.1, volumeMode="Block", selector=selector)
    modes = dice.some(_MODES, 1, 1)
    objects = [
        storage.claim(name, _size(dice), of=of, modes=modes, annotations=annotations, **options)
    ]
    if dice.chance(0.15):
        promised = {"of": of, "promised_to": name, **_place(dice, names)}
        objects.append(storage.volume(f"pv-{name}", _size(dice), **promised))
    return objects


def _faulty(dice, name, _):
    return dice.choice(
        (
            [],
            [storage.claim(name, of="eager")],
            [storage.claim(name, of="unknown")],
            [storage.claim(name, volumeName="free0")],
            [storage.claim(name, bound_to="gone")],
            [storage.claim(name, bound_to="gone") | {"status": {"phase": "Lost"}}],
        )
    )


def _inline(dice):
    number, access = dice.randint(1, 2), {"readOnly": dice.chance(0.5)}
    iscsi = {"targetPortal": "storage.example.com", "iqn": f"iqn.2025-01.com.example:{number}"}
    rbd = {"monitors": dice.some(("m1", "m2", "m3")), "image": f"image{number}"}
    return dice.choice(
        (
            {"awsElasticBlockStore": {"volumeID": f"vol-{number}", **access}},
            {"gcePersistentDisk": {"pdName": f"disk{number}", **access}},
            {"iscsi": {**iscsi, "lun": 0, **access}},
            {"rbd": {**rbd, **access}},
        )
    )


def _uses(dice):
    claims = [f"c{index}" for index in dice.some(range(_CLAIMS), 1, 3)]
    return [*claims, _inline(dice)] if dice.chance(0.5) else claims


def _probe(dice, name, names):
    if dice.chance(0.3):
        # One volume and one node, so that a resident is often the only obstacle.
        pinned = {"nodeSelector": {HOSTNAME: dice.choice(names)}, "priorityClassName": "urgent"}
        return storage.pod_using(name, _uses(dice)[-1], **pinned)
    return storage.pod_using(name, *_uses(dice), **dice.optional(0.5, priorityClassName="urgent"))
