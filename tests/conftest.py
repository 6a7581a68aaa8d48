"""Fixtures for tests that need a real API server."""

import pytest

from berth.sandbox.kubelet import Kubelet
from tests.support.berth_process import start_berth  # noqa: F401
from tests.support.cleaning import Cleaner
from tests.support.control_plane import ControlPlane
from tests.support.fault_proxy import proxy  # noqa: F401


@pytest.fixture(scope="session")
def control_plane():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="session")
def cleaner(control_plane):
    return Cleaner(control_plane.api)


@pytest.fixture
def api(control_plane, cleaner):
    """A client for an empty cluster. Whatever the test creates is removed after it."""
    yield control_plane.api
    cleaner.clean()


@pytest.fixture
def kubelet(api):
    with Kubelet(api):
        yield
