"""Clusters with devices of every kind, and pods that claim some.

They avoid the faults of kube-scheduler 1.34.3 that docs/parity.md lists.
"""

from tests.parity.dice import GPU, ZONE
from tests.parity.scenario import Scenario
from tests.support.devices import (
    DRIVER,
    alternative,
    cel,
    claim,
    claiming,
    device,
    device_class,
    first_available,
    request,
    resource_slice,
)
from tests.support.manifests import namespace, node

NAMESPACE = "main"
ADMIN_NAMESPACE = namespace(NAMESPACE, {"resource.kubernetes.io/admin-access": "true"})
_NIC, _FABRIC = "nic.example.com", "fabric.example.com"
_ROOT = "resource.kubernetes.io/pcieRoot"
_ZONES = ("a", "b")
_MODELS = ("A100", "H100", "L4")
_MEMORY = ("24Gi", "40Gi", "80Gi", "80G")
_OWN = f'device.attributes["{DRIVER}"]'
_CLASS_WEIGHTS = {"gpu": 30, "whole": 10, "part": 7, "any": 18, "shared": 12} | {
    "nic": 10,
    "fabric": 12,
    "missing": 1,
}
_SHAREABLE = ("any", "shared", "nic")
_DECOYS = 7
"""At least as many as one request can be given."""
_POLICIES = (
    None,
    {"default": "20"},
    {"default": "25", "validValues": ["10", "25", "50"]},
    {"default": "30", "validRange": {"min": "10", "step": "20", "max": "70"}},
    {"default": "15", "validRange": {"min": "15"}},
)


def device_scenario(dice, name, probe_count):
    """A probe is a list: the claims to create, then the pod. It may name earlier probes' claims."""
    names = [f"n{index}" for index in range(dice.randint(2, 5))]
    objects = [ADMIN_NAMESPACE, *_classes(dice), *_network_slices(dice, names)]
    has_partitions = dice.chance(0.35)
    for each in names:
        by_plugin = {GPU: dice.randint(1, 3)} if dice.uses("device plugin", 0.2) else {}
        objects.append(node(each, labels={ZONE: dice.choice(_ZONES)}, resources=by_plugin))
        objects += _gpu_slices(dice, each, has_partitions) if dice.chance(0.9) else []
        if dice.chance(0.6):
            objects.append(resource_slice(each, [_nic(dice)], driver=_NIC))
    probes, earlier = [], []
    for index in range(probe_count):
        probes.append(_probe(dice, f"p{index}", earlier, has_partitions))
        earlier += [each["metadata"]["name"] for each in probes[-1][:-1]]
    return Scenario(name, [*map(with_decoys, objects)], probes, profiles=[])


def with_decoys(item):
    """Begin each slice with huge devices that no class selects.

    kube-scheduler 1.34.3 also checks the capacity of a request's Nth device against the Nth of
    that device's slice, and crashes if there is none.
    """
    spec = item.get("spec", {})
    if item["kind"] == "DeviceClass":
        real = 'device.attributes["test.example.com"].?decoy.orValue(false) == false'
        spec["selectors"][:0] = cel(real)
    elif item["kind"] == "ResourceSlice":
        place = {"allNodes": True} if spec.get("perDeviceNodeSelection") else {}
        sizes = dict.fromkeys(("memory", "cores", "bandwidth"), "1Pi")
        names = (f"decoy-{item['metadata']['name'][-1]}-{index}" for index in range(_DECOYS))
        marked = {"test.example.com/decoy": True}
        spec["devices"][:0] = (device(name, marked, sizes, **place) for name in names)
    return item


def _config(dice, **fields):
    return {"opaque": {"driver": DRIVER, "parameters": {"n": dice.randrange(999)}}, **fields}


def _classes(dice):
    ours = f'device.driver == "{DRIVER}"'
    return [
        device_class("any", ours, config=dice.several(lambda: _config(dice), 0, 2)),
        device_class("gpu", ours, f'{_OWN}.form in ["whole", "part"]', config=[_config(dice)]),
        device_class("whole", ours, f'{_OWN}.form == "whole"', extendedResourceName=GPU),
        device_class("part", f'{ours} && {_OWN}.form == "part"', config=[_config(dice)]),
        device_class("shared", ours, "device.allowMultipleAllocations"),
        device_class("nic", f'device.driver == "{_NIC}"'),
        device_class("fabric", f'device.driver == "{_FABRIC}"'),
    ]


def _gpu_slices(dice, name, has_partitions):
    model = dice.choice(_MODELS)
    if has_partitions and dice.chance(0.6):
        return [_partitioned(dice, name, model)]
    sharing = 0.7 if dice.uses("sharing", 0.35) else 0
    devices = [
        _gpu(dice, f"gpu-{index}", model, shared=dice.chance(sharing))
        for index in range(dice.randint(1, 5))
    ]
    parts = [devices[::2], devices[1::2]] if dice.chance(0.3) else [devices]
    count = len(parts) + dice.uses("incomplete pools", 0.03)
    slices = [
        resource_slice(name, part, name=f"{name}-{index}", generation=2, slices=count)
        for index, part in enumerate(parts)
    ]
    if dice.uses("old generations", 0.3):
        old = [_gpu(dice, each, dice.choice(_MODELS)) for each in ("gpu-0", "retired")]
        slices.append(resource_slice(name, old, name=f"{name}-old"))
    return slices


def _gpu(dice, name, model, *, form="whole", shared=False, **fields):
    attributes = {
        "form": "shared" if shared else form,
        dice.choice(("model", f"{DRIVER}/model")): model,
        "id": name,
        "numa": dice.randrange(2),
        "cuda": {"version": dice.choice(("9.2.0", "12.4.1"))},
        **dice.optional(0.8, ecc=dice.chance(0.7), **{_ROOT: dice.choice(("pci0", "pci1"))}),
    }
    capacity = {"memory": dice.choice(_MEMORY)}
    if shared:
        fields["allowMultipleAllocations"] = True
        capacity["memory"] = {"value": capacity["memory"], "requestPolicy": {"default": "8Gi"}}
        capacity["cores"] = {"value": "100", "requestPolicy": dice.choice(_POLICIES)}
    if "consumesCounters" not in fields and dice.uses("taints", 0.15):
        effect = dice.choice(("NoSchedule", "NoExecute"))
        fields["taints"] = [{"key": "health", "value": dice.choice("xy"), "effect": effect}]
    return device(name, attributes, capacity, **fields)


def _partitioned(dice, name, model):
    """One card, which is on offer whole and as parts that overlap."""

    def counters(slices, memory):
        return {"slices": {"value": str(slices)}, "memory": {"value": f"{memory}Gi"}}

    def offer(title, form, slices, memory):
        uses = [{"counterSet": "card", "counters": counters(slices, memory)}]
        return _gpu(dice, title, model, form=form, consumesCounters=uses)

    devices = [offer("card", "whole", 7, 80)]
    for index in range(dice.randint(2, 4)):
        devices.append(offer(f"part-{index}", "part", dice.randint(1, 4), dice.choice((20, 40))))
    dice.shuffle(devices)
    card = {"name": "card", "counters": counters(7, 80)}
    return resource_slice(name, devices, sharedCounters=[card])


def _nic(dice):
    attributes = {_ROOT: dice.choice(("pci0", "pci1"))}
    return device(
        "nic", attributes, {"bandwidth": "10G"}, allowMultipleAllocations=dice.chance(0.5)
    )


def _network_slices(dice, names):
    def place():
        zone = {"key": ZONE, "operator": dice.choice(("In", "NotIn")), "values": ["a"]}
        selector = {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}
        return dice.choice(({"allNodes": True}, *[{"nodeSelector": selector}] * 2))

    slices = [
        resource_slice(f"rack-{index}", dice.randint(1, 2), driver=_FABRIC, **place())
        for index in range(dice.randint(0, 2))
    ]
    if dice.chance(0.5):
        places = [place(), {"nodeName": dice.choice(names)}]
        links = [device(f"link-{index}", **each) for index, each in enumerate(places)]
        slices.append(resource_slice("mesh", links, driver=_FABRIC, perDeviceNodeSelection=True))
    return slices


def _probe(dice, name, earlier, has_partitions):
    if dice.uses("extended resources", 0.12):
        # Never beside a claim: kube-scheduler 1.34 then serves the request twice on some nodes.
        made = claiming(name, namespace=NAMESPACE, requests={GPU: dice.randint(1, 2)})
        if dice.chance(0.4):
            limits = {"limits": {"cpu": "1m", GPU: "1"}}
            made["spec"]["initContainers"] = [{"name": "init", "image": "app", "resources": limits}]
        return [made]
    if dice.chance(0.03):
        broken = claim(f"{name}-broken", request("r", f"{_OWN}.absent == 1"), namespace=NAMESPACE)
        return [broken, claiming(name, f"{name}-broken", namespace=NAMESPACE)]
    if dice.chance(0.1):
        admin = dice.optional(0.3, adminAccess=True)
        every = _asking(dice, request, "r", of=dice.choice(_SHAREABLE), count="All", **admin)
        return [
            claim(lone := f"{name}-lone", every, namespace=NAMESPACE),
            claiming(name, lone, namespace=NAMESPACE),
        ]
    usable = [each for each in earlier if not each.endswith(("broken", "lone"))]
    shared = dice.some(usable[-6:], 1, 1) if usable and dice.chance(0.25) else []
    count = dice.choice((0, 0, 1) if shared else (1, 1, 1, 1, 2))
    claims = [_claim(dice, f"{name}-{index}", has_partitions) for index in range(count)]
    own = [each["metadata"]["name"] for each in claims]
    return [*claims, claiming(name, *own, *shared, namespace=NAMESPACE)]


def _claim(dice, name, has_partitions):
    requests = [_request(dice, f"r{index}") for index in range(dice.choice((1, 1, 1, 2, 2, 3)))]
    names = [each["name"] for each in requests]
    names += [f"{r['name']}/{o['name']}" for r in requests for o in r.get("firstAvailable", ())]
    counts = {o.get("count") for r in requests for o in r.get("firstAvailable") or [r["exactly"]]}
    fields = {}
    if not has_partitions and None not in counts and dice.uses("constraints", 0.5):
        attribute = dice.choice((f"{DRIVER}/numa", f"{DRIVER}/cuda", f"{DRIVER}/model", _ROOT))
        is_distinct = counts == {1} and dice.chance(0.5)
        rule = (
            {"distinctAttribute": f"{DRIVER}/id"} if is_distinct else {"matchAttribute": attribute}
        )
        fields["constraints"] = [rule | dice.optional(0.4, requests=dice.some(names))]
    if dice.chance(0.3):
        fields["config"] = [_config(dice, **dice.optional(0.6, requests=dice.some(names)))]
    return claim(name, *requests, namespace=NAMESPACE, **fields)


def _request(dice, name):
    if dice.uses("alternatives", 0.25):
        options = (_asking(dice, alternative, f"o{index}") for index in range(dice.randint(2, 3)))
        return first_available(name, *options)
    admin = {"adminAccess": True} if dice.uses("admin access", 0.12) else {}
    return _asking(dice, request, name, **admin)


def _asking(dice, make, name, of=None, count=None, **fields):
    of = of or dice.choices(list(_CLASS_WEIGHTS), _CLASS_WEIGHTS.values())[0]
    is_gpu = of not in ("nic", "fabric")
    selectors = [_selector(dice)] if is_gpu and dice.chance(0.4) else []
    if of == "nic":
        fields |= dice.optional(0.6, capacity={"bandwidth": dice.choice(("2500M", "6G", "11G"))})
    elif is_gpu and dice.chance(0.8 if of == "shared" else 0.15):
        cores = {"cores": dice.choice((5, 20, 30, 45, 60, 80))}
        memory = {"memory": dice.choice(("10Gi", "30Gi"))}
        fields["capacity"] = dice.choice((cores, memory, cores | memory))
    if is_gpu and dice.uses("taints", 0.3):
        toleration = dice.choice(({"operator": "Exists"}, {"operator": "Equal", "value": "x"}))
        fields["tolerations"] = [
            {"key": "health", **toleration, **dice.optional(0.4, effect="NoSchedule")}
        ]
    count = count or dice.choice((1, 1, 1, 1, 2, 2, 3, 2 if of in _SHAREABLE else "All"))
    return make(name, *selectors, of=of, count=count, **fields)


def _selector(dice):
    size = dice.choice(_MEMORY)
    return dice.choice(
        (
            f'{_OWN}.model == "{dice.choice(_MODELS)}"',
            f'{_OWN}.model in ["A100", "L4"]',
            f'{_OWN}.model.matches("^[AH]1")',
            f"{_OWN}.numa >= 1",
            f"{_OWN}.?ecc.orValue(false) == true",
            f'{_OWN}.cuda.isGreaterThan(semver("10.0.0"))',
            f'device.capacity["{DRIVER}"].memory.compareTo(quantity("{size}")) >= 0',
            'device.attributes["resource.kubernetes.io"].?pcieRoot.orValue("") == "pci0"',
        )
    )
