"""`berth top` and `berth usage` on a real API server, and the ledger that a leader keeps there."""

import asyncio
import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from berth.framework.settings import LeaderElectionSettings
from berth.kube.client import with_client
from berth.kube.writer import Writer
from berth.planning.explain.installs import CONFIG_MAPS
from berth.planning.usage.accounts import Account, Span
from berth.planning.usage.ledger import HOUR, Ledger
from berth.runtime.usage.home import UsageHome
from berth.runtime.usage.ledger_keeper import LedgerKeeper
from berth.runtime.usage.ledger_record import LEDGER_KEY, decode_ledger, encode_ledger
from berth.runtime.usage.record import KEY
from tests.support.engine import Harness
from tests.support.manifests import manifest
from tests.support.views import GPU, gpu_node, gpu_pod, having_run, json_of
from tests.support.waiting import wait_for

HOME = ("berth-usage", "kube-system")
FREQUENT_SAVES = f"--plugin={Path(__file__).parent / 'batch' / 'frequent_saves.py'}"
DEFAULT, GONE = Account("default", GPU, "H100"), Account("gone", GPU, "H100")


def store(api, text):
    api.create(manifest("v1", "ConfigMap", HOME[0], namespace=HOME[1], data={LEDGER_KEY: text}))


def stored(api):
    return api.get("ConfigMap", *HOME)["data"]


def ledger(api):
    return decode_ledger(stored(api)[LEDGER_KEY])


def gpu_hours(answer):
    return {each["name"]: each["gpuHours"] for each in answer["queues"]}


def test_use_outlasts_a_crash_a_takeover_and_its_pods(api, control_plane, start_berth):
    """The ledger ends an hour ago, and `steady` has run for the last two."""
    now = int(time.time())
    earlier = Ledger().extended([Span(GONE, 5, 0, now)], now - 3 * HOUR, now - HOUR)
    store(api, encode_ledger(earlier))
    api.create_all([gpu_node("a", 2000), having_run(gpu_pod("steady", 1000, "a"), now - 2 * HOUR)])
    config = {
        "leaderElection": {"leaseDuration": "2s", "renewDeadline": "1.5s", "retryPeriod": "0.2s"}
    }
    pair = [start_berth(FREQUENT_SAVES, elect=True, config=config, wait=False) for _ in range(2)]
    wait_for(lambda: ledger(api).until > now, "a write")
    leader = wait_for(lambda: [each for each in pair if "Scheduling" in each.output], "a leader")[0]
    (standby,) = (each for each in pair if each is not leader)
    standby.wait_until_ready()
    leader.send(signal.SIGKILL)
    leader.exit_status()
    standby.wait_for_log("Scheduling pods")
    stopped = time.time()
    assert standby.terminate() == 0

    found = ledger(api)
    _, (start, end) = found.covered
    assert end > stopped
    assert found.between(0, end)[DEFAULT] == pytest.approx(1000 * (end - start), abs=3)
    answer = json_of(control_plane.kubeconfig, "usage", "--since=1d")
    assert [each["source"] for each in answer["periods"]] == ["pods", "ledger"] * 2 + ["pods"]
    hours = gpu_hours(answer)
    assert hours["gone"] == pytest.approx(10)
    assert stopped < now - HOUR + hours["default"] * HOUR / 1000 < time.time()
    api.delete("Pod", "steady")
    after = gpu_hours(json_of(control_plane.kubeconfig, "usage"))
    assert after["default"] == pytest.approx(1000 * (end - start) / HOUR, abs=0.01)


def lead_for_a_minute(kubeconfig):
    """One term of the ledger's keeper, from 1000 to 1060 on its clock, with a pod of 2 GPUs."""

    async def lead(client):
        harness = Harness()
        keeper = LedgerKeeper(
            harness.scheduler, Writer(client, lambda: 1), LeaderElectionSettings()
        )
        running = asyncio.create_task(keeper.run())
        await asyncio.sleep(0)  # It has begun its term, and has no GPUs to write about yet.
        running.cancel()
        harness.apply(gpu_node("a"), having_run(gpu_pod("p", 2, "a"), 1))
        for now in (1030, 1060):
            harness.now = now
            await keeper.finish()
            # As fair share does, and a release from before the ledger.
            home = UsageHome(HOME[1], "berth")
            await client.write("apply", CONFIG_MAPS, HOME[1], HOME[0], home.holding(KEY, "{}"))

    with_client(kubeconfig, None, lead)


def reaching(end):
    return encode_ledger(Ledger().extended([], end - 100, end))


FOUND = {
    "none": (None, [(1000, 1060)], 120, 0),
    "a short gap is filled": (reaching(900), [(800, 1060)], 320, 0),
    "a long gap is left": (reaching(600), [(500, 600), (1000, 1060)], 120, 0),
    "a clock that was ahead": (reaching(1050), [(950, 1060)], 20, 0),
    "a clock that was wrong": (reaching(1e6), [(1000, 1060)], 120, 1),
    "unreadable": ("{", [(1000, 1060)], 120, 1),
}


@pytest.mark.parametrize(("text", "covered", "seconds", "warnings"), FOUND.values(), ids=FOUND)
def test_a_new_leader_goes_on_from_what_it_finds(
    api, control_plane, caplog, text, covered, seconds, warnings
):
    if text is not None:
        store(api, text)
    lead_for_a_minute(control_plane.kubeconfig)
    assert (ledger(api).covered, ledger(api).between(0, 2000)) == (covered, {DEFAULT: seconds})
    assert (stored(api)[KEY], caplog.text.count("starts afresh")) == ("{}", warnings)


def test_a_newer_ledger_is_left_alone(api, control_plane, caplog):
    store(api, '{"format": 2}')
    lead_for_a_minute(control_plane.kubeconfig)
    assert (stored(api)[LEDGER_KEY], caplog.text.count("has format 2")) == ('{"format": 2}', 1)
    assert "has format 2" in str(json_of(control_plane.kubeconfig, "usage")["notes"])


@contextmanager
def watching(kubeconfig, *flags, **streams):
    command = [sys.executable, "-m", "berth", "top", "-w", f"--kubeconfig={kubeconfig}", *flags]
    # Tests that run as a shell's background job would pass on an ignored SIGINT.
    command = ["env", "--default-signal=INT", *command]
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams) as child:
        try:
            yield child
            child.send_signal(signal.SIGINT)
            assert child.wait(30) == 0
        finally:
            child.kill()


def test_watch_outlasts_an_outage_in_a_pipe_and_on_a_terminal(api, proxy):
    api.create(gpu_node("a"))
    screen, terminal = pty.openpty()
    shown = bytearray()

    def read_until(text):
        shown.clear()
        while text not in shown:
            shown.extend(os.read(screen, 65536))

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        watching(proxy.kubeconfig, "-o", "json", **pipes) as piped,
        watching(proxy.kubeconfig, stdout=terminal),
    ):
        used = (json.loads(line)["nodes"][0]["requested"][GPU] for line in piped.stdout)
        assert next(used) == 0
        read_until(b"........")
        outage = proxy.cut_off()
        assert "Trying again" in piped.stderr.readline()
        read_until(b"Trying again")
        api.create(gpu_pod("p", 3, "a"))
        outage.lift()
        assert 3 in used
        read_until(b"###")
    read_until(b"\x1b[?1049l")  # It has left the alternate screen.
    os.close(screen)
    os.close(terminal)
    assert {request.verb for request in proxy.requests} <= {"get", "list"}
