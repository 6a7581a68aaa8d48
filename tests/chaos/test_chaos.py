"""Through crashes and API faults, no pod is stranded, no node overfilled and no device misgiven."""

import os

from tests.chaos.devices import CONTROLLERS, Witness
from tests.chaos.faults import cut_off, freeze, kill, restart_api_server, silence_leader, terminate
from tests.chaos.replicas import Pair
from tests.chaos.run import Run
from tests.chaos.workload import create_cluster
from tests.support.control_plane import ControlPlane

SEED = int(os.environ.get("BERTH_CHAOS_SEED", "1"))
if os.environ.get("BERTH_CHAOS_LONG"):
    NODES, LEAST_FAULTS, LEAST_PODS = 30, 200, 20_000
    UPSETS = (
        [kill, terminate] * 7 + [freeze] * 4 + [cut_off, restart_api_server, silence_leader] * 2
    )
else:
    NODES, LEAST_FAULTS, LEAST_PODS = 5, 25, 400
    UPSETS = [kill, terminate, freeze, restart_api_server]


def test_chaos(tmp_path):
    with ControlPlane() as control_plane:
        create_cluster(control_plane.api, NODES)
        control_plane.start_controller_manager(*CONTROLLERS)
        with Witness(control_plane.api) as witness, Pair(control_plane, tmp_path) as pair:
            run = Run(pair, witness, NODES, SEED)
            try:
                run.play(UPSETS)
            finally:
                print(f"{run.summary()}\nThe replicas' logs are in {tmp_path}")
    assert run.faults.total() >= LEAST_FAULTS
    assert len(run.bound) >= LEAST_PODS
    assert len(witness.allocated) >= NODES * len(UPSETS)
