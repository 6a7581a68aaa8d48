import msgspec
import pytest

from berth.model.groups import PodGroup
from berth.runtime.controllers.pod_group_status import pod_group_status
from tests.support.engine import Harness
from tests.support.gangs import in_phase, member, pod_group

GROUP = pod_group("g", minMember=2)


def patch_for(phases, status, **fields):
    pods = [in_phase(member(f"p{i}", "g", **fields), phase) for i, phase in enumerate(phases)]
    scheduler = Harness(GROUP, *pods).scheduler
    return pod_group_status(scheduler, msgspec.convert(GROUP, PodGroup), status)


@pytest.mark.parametrize(
    ("pods", "phase"),
    [
        ("", "Pending"),
        ("Pending", "Pending"),
        ("Pending Running", "Scheduling"),
        ("Succeeded Running", "Running"),
        ("Succeeded Succeeded Running", "Running"),
        ("Succeeded Succeeded Failed", "Finished"),
        ("Running Failed", "Failed"),
        ("Running Failed Pending", "Scheduling"),
        ("Running Failed Running", "Running"),
    ],
)
def test_phase(pods, phase):
    assert patch_for(pods.split(), {})["phase"] == phase


def test_what_is_left_alone():
    assert patch_for(["Running"] * 2, {"phase": "Running", "running": 2}) == {}
    assert patch_for([], {"phase": "Finished", "succeeded": 2}) == {}
    assert patch_for(["Running"], {}, schedulerName="other") == {}
