"""Loaded as a plugin, it makes the runtime fail after the engine has taken the pod `poison`."""

from berth import node_filter
from berth.runtime.informers import Informers

_update = Informers.update


def _update_and_fail(self, kind, item):
    _update(self, kind, item)
    if item.metadata.name == "poison":
        raise ValueError("a bug")


Informers.update = _update_and_fail


@node_filter("were refused")
def anywhere(pod, node):
    return True
