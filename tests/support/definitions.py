"""The chart's definitions: PodGroup, ElasticQuota, VolcanoPodGroup and Queue."""

import yaml

from tests.support.paths import CHART
from tests.support.waiting import wait_for

_FILES = {"VolcanoPodGroup": "volcano/podgroups", "Queue": "volcano/queues"}


def definition(kind):
    name = _FILES.get(kind, f"{kind.lower()}s")
    return yaml.safe_load((CHART / "files" / "crds" / f"{name}.yaml").read_text())


def install_definitions(api, *kinds):
    specs = [api.create(definition(kind))["spec"] for kind in kinds]
    wanted = {f"{s['group']}/{s['versions'][0]['name']}/{s['names']['kind']}" for s in specs}
    wait_for(lambda: wanted <= {r.full_kind for r in api.discover()}, f"{kinds} to be served")


def remove_definition(api, kind):
    api.delete("CustomResourceDefinition", definition(kind)["metadata"]["name"])
