"""Positions and starts, in pods' conditions and from `berth queue`, on a real API server."""

import json
import time
from datetime import datetime

from berth.model.outlook import read_outlook
from tests.support.definitions import install_definitions
from tests.support.forecasts import finished, running, waiting, waiting_gang
from tests.support.manifests import namespace, pod
from tests.support.queues import queue
from tests.support.views import gpu_node, having_run, json_of, printed
from tests.support.waiting import wait_for


def message(api, name):
    conditions = api.get("Pod", name)["status"].get("conditions", ())
    return next((each.get("message", "") for each in conditions), "")


def outlook(api, name, test=bool):
    return wait_for(
        lambda: (found := read_outlook(message(api, name))) and test(found) and found,
        f"the outlook of {name}",
    )


def test_a_condition_follows_the_forecast_and_the_command_agrees(api, control_plane, start_berth):
    now = int(time.time())
    install_definitions(api, "Queue")
    api.create_all([gpu_node("n"), gpu_node("m"), queue("a"), queue("b")])
    api.create(finished("a-old", 1200, limit=7200))
    api.create_all(running(f"a-{on}", on, limit=7200, since=now) for on in "nm")
    api.create_all(waiting_gang("b-gang", 2, limit=600))
    start_berth()
    assert outlook(api, "b-gang-1")[:2] == (1, now + 1200)

    api.create(waiting("b-next"))
    assert outlook(api, "b-next")[:2] == (2, now + 1800)
    assert message(api, "b-next").startswith("0/2 nodes are available: 2 Insufficient nvidia")
    jobs = json_of(control_plane.kubeconfig, "queue")["jobs"]
    starts = [
        datetime.fromisoformat(j[k]).timestamp()
        for j in jobs
        for k in ("likelyStart", "latestStart")
    ]
    assert [job["name"] for job in jobs] == ["default/b-gang", "default/b-next"]
    assert [each - now for each in starts] == [1200, 7200, 1800, 7800]
    assert "default/b-gang" in printed(control_plane.kubeconfig, "queue", "--queue", "b")

    version = api.get("Pod", "b-next")["metadata"]["resourceVersion"]
    api.create(waiting("b-last"))
    outlook(api, "b-last")
    assert api.get("Pod", "b-next")["metadata"]["resourceVersion"] == version

    for name in ("b-gang-0", "b-gang-1"):
        api.delete("Pod", name)
    assert outlook(api, "b-next", lambda found: found.position == 1).likely == now + 1200


def test_run_times_outlast_their_pods_and_the_process(api, control_plane, start_berth):
    now = int(time.time())
    api.create_all([gpu_node("n"), namespace("berth-system")])
    api.create(first := running("first", "n", since=now - 5000))
    election = {"leaderElection": {"resourceNamespace": "berth-system"}}
    berth = start_berth(config=election)
    ended = having_run(first, now - 5000, now - 2000)["status"]
    api.patch("Pod", "first", {"status": ended}, subresource="status")
    api.delete("Pod", "first")
    api.create(running("second", "n", since=now))
    api.create_all([waiting("third"), pod("plain", cpu=99)])
    assert outlook(api, "third").likely == now + 3000
    assert "Position" not in message(api, "plain")
    assert berth.terminate() == 0
    stored = api.get("ConfigMap", "berth-usage", "berth-system")["data"]["run-times.json"]
    assert json.loads(stored)["runs"] == [["default/", 0, 8, 1, [3000]]]

    api.delete("Pod", "third")
    api.create(waiting("fourth"))
    start_berth(config=election)
    assert outlook(api, "fourth").likely == now + 3000
