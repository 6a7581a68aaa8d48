"""Terse builders of the manifests that tests send to the API server."""

from datetime import UTC, datetime

from berth.testing import make_node as node
from berth.testing import make_object as manifest
from berth.testing import make_pod as pod

__all__ = ["manifest", "node", "pod"]


def namespace(name, labels=None):
    return manifest("v1", "Namespace", name, labels=labels)


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def timestamp(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def with_metadata(made, **fields):
    return made | {"metadata": made["metadata"] | fields}


def created(seconds, *manifests):
    """Copies that were created so many seconds after 1970. A Harness begins at 1000."""
    return [with_metadata(each, creationTimestamp=timestamp(seconds)) for each in manifests]
