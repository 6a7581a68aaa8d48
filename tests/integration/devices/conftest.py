"""One Berth and one controller manager serve all the tests of a file, which saves their start."""

import pytest

from tests.support.allocations import faults, leaks, stored
from tests.support.berth_process import Berth
from tests.support.devices import device_class
from tests.support.fault_proxy import FaultProxy
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def running(control_plane, cleaner, tmp_path_factory):
    directory, config = tmp_path_factory.mktemp("berth"), {"podMaxBackoffSeconds": 1}
    with (
        FaultProxy(control_plane) as proxy,
        control_plane.start_controller_manager("resource-claim-controller", "garbagecollector"),
        Berth(directory, proxy.kubeconfig, "--no-leader-elect", config=config) as berth,
    ):
        berth.wait_until_ready()
        yield proxy, berth
    cleaner.clean()  # Berth's last events


@pytest.fixture
def cluster(api, running):
    """The proxy in front of Berth. The class gpu exists, and the checker has the last word."""
    proxy, berth = running
    seen = len(berth.output)
    proxy.requests.clear()
    api.create(device_class(extendedResourceName="nvidia.com/gpu"))
    yield proxy
    proxy.heal()
    print(output := berth.output[seen:])
    assert "Traceback" not in output
    assert not [*faults(stored(api))]
    wait_for(lambda: not [*leaks(stored(api))], "unused claims to be cleared")
