"""A cluster, and bursts of pods that fill it exactly, in whatever order they are placed.

Each sort of pod is of one size and has a resource to itself, so none can take another's last place.
"""

from tests.chaos import devices
from tests.support.definitions import install_definitions
from tests.support.gangs import gang
from tests.support.manifests import namespace, node, pod
from tests.support.quotas import GPU, quota
from tests.support.rules import apart, term

TEAM = "team"
_LICENCE = "example.com/licence"
_CPUS, _GPUS, _PORTS, _LONERS = 8, 4, 3, 3
_GANG_SIZE = 4
_QUOTA_PER_NODE = 2


def create_cluster(api, size):
    install_definitions(api, "ElasticQuota", "PodGroup")
    api.create(namespace(TEAM))
    api.create(quota(TEAM, max={_LICENCE: size * _QUOTA_PER_NODE}))
    # Licences are plentiful on the nodes, so that only the quota holds the team back.
    room = {GPU: _GPUS, _LICENCE: 100}
    memory = f"{_PORTS + _LONERS}Gi"
    api.create_all(node(f"n{i}", cpu=_CPUS, memory=memory, resources=room) for i in range(size))
    api.create_all(devices.objects(size))


def burst(number, last, size, dice):
    """Lists of pods, and claims, that belong together, shuffled.

    The team has more pods than its quota allows until the last burst, which lets it catch up.
    """
    team_size = size * (_QUOTA_PER_NODE + (number == 0) - (number == last))
    singles = [pod(f"plain-{number}-{i}", cpu=1) for i in range(size * _CPUS)]
    singles += [
        pod(f"port-{number}-{i}", memory="1Gi", host_port=8000 + i % _PORTS)
        for i in range(size * _PORTS)
    ]
    for i in range(size * _LONERS):
        app = {"app": f"loner-{i % _LONERS}"}
        singles += [pod(f"loner-{number}-{i}", memory="1Gi", labels=app, affinity=apart(term(app)))]
    singles += [
        pod(f"team-{number}-{i}", namespace=TEAM, requests={_LICENCE: 1}) for i in range(team_size)
    ]
    units = [[single] for single in singles] + [
        gang(f"gang-{number}-{i}", _GANG_SIZE, cpu=None, requests={GPU: 1})
        for i in range(size * _GPUS // _GANG_SIZE)
    ]
    units += devices.burst(number, size)
    dice.shuffle(units)
    return units
