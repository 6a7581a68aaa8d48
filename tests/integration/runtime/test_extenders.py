"""`berth run` with an extender over real HTTP."""

import base64
import threading

from berth.sandbox.process import free_port
from tests.support.extenders import (
    SHARE,
    Booking,
    Script,
    accepting,
    binding,
    pod_name,
    section,
    sharing,
)
from tests.support.gangs import gang
from tests.support.manifests import node, pod
from tests.support.outcomes import node_of, wait_for_event, wait_until_bound, wait_until_refused
from tests.support.servers import Server
from tests.support.views import json_of
from tests.support.waiting import wait_for


def test_an_extender_like_hami_stalls_nobody(api, control_plane, start_berth, tmp_path):
    answering, booking, locked = threading.Event(), Booking(a=2, b=3), {"p1"}

    def book(body):
        answering.wait()
        reply, name = booking(body), pod_name(body)
        if name in booking.booked:
            annotations = {"hami.io/vgpu-node": booking.booked[name]}
            api.patch("Pod", name, {"metadata": {"annotations": annotations}})
        return reply

    def bind(body):
        if body["PodName"] in locked:
            locked.clear()
            return {"Error": "the node is locked"}
        return binding(api)(body)

    api.create_all([node("a"), node("b"), node("c")])
    with Server(script := Script(filter=book, bind=bind), control_plane) as server:
        extender = section(server.url, "filter", "bind", enableHTTPS=True, httpTimeout="2m")
        berth = start_berth(config={"extenders": [extender]})
        api.create_all([*map(sharing, ("p0", "p1")), *gang("g", 2, requests={SHARE: 1})])
        wait_for(lambda: script.calls, "a filter call")
        api.create(pod("plain"))
        wait_until_bound(api, "plain")
        answering.set()
        placed = {name: wait_until_bound(api, name) for name in ("p0", "p1", "g-0", "g-1")}
        assert (placed, script.most_at_once, locked) == (booking.booked, 1, set())
        wait_for_event(api, "p1", "Scheduled")
        assert f'code="200",url="{server.url}/bind"}} 5' in berth.get("/metrics")[1]

        api.create_all(gang("large", 2, requests={SHARE: 1}))
        wait_until_refused(api, "large-0", "3 no share left")
        assert (node_of(api, "large-0"), node_of(api, "large-1")) == (None, None)
        # One member was booked the last share, which the gang must give back.
        api.create(sharing("last"))
        assert wait_until_bound(api, "last") == booking.booked["last"]

        assert berth.terminate() == 0
        calls, flag = len(script.calls), f"--config={next(tmp_path.glob('berth-*.json'))}"
        for command in (["explain", "large-0"], ["queue"], ["simulate", "--from-cluster"]):
            assert "only `berth run` asks it" in str(
                json_of(control_plane.kubeconfig, *command, flag)
            )
        assert len(script.calls) == calls


def test_each_fault_fails_only_its_own_pod(api, control_plane, start_berth):
    done, ca = threading.Event(), base64.b64encode(control_plane.ca_file.read_bytes()).decode()
    replies = {
        "slow": (lambda _: done.wait(), "did not answer in 2s"),
        "huge": (lambda _: b" " * (9 << 20) + b"{}", "is too large: over 8 MiB"),
        "status": (lambda _: (502, b"bad gateway"), "returned 502: bad gateway"),
        "fine": (accepting("a"), ""),
    }
    script = Script(filter=lambda body: replies[pod_name(body)][0](body))
    api.create(node("a"))
    with Server(script, control_plane) as server:

        def other(name, url, **fields):
            managed = [{"name": f"example.com/{name}", "ignoredByScheduler": True}]
            api.create(pod(name, requests={f"example.com/{name}": 1}))
            return section(url, managedResources=managed, **fields)

        closed = f"http://user:secret@127.0.0.1:{free_port()}"
        extenders = [
            section(
                server.url, httpTimeout="2s", tlsConfig={"caData": ca, "serverName": "kubernetes"}
            ),
            other("untrusted", server.url),
            other("misnamed", server.url, tlsConfig={"caData": ca, "serverName": "other"}),
            other("down", closed),
            other("ignorable", closed, ignorable=True),
        ]
        berth = start_berth(config={"extenders": extenders})
        api.create_all(map(sharing, replies))
        causes = {name: cause for name, (_, cause) in replies.items() if cause}
        causes |= {"untrusted": "verify failed", "misnamed": "mismatch", "down": "cannot call"}
        for name, cause in causes.items():
            assert wait_until_refused(api, name, cause)["reason"] == "SchedulerError"
        assert wait_until_bound(api, "fine") == wait_until_bound(api, "ignorable") == "a"
        assert "secret" not in berth.output + berth.get("/metrics")[1]
        done.set()


def test_a_certificate_that_cannot_be_read_stops_the_start(start_berth, tmp_path):
    extender = section("https://127.0.0.1:1", tlsConfig={"caFile": str(tmp_path / "absent.crt")})
    berth = start_berth(config={"extenders": [extender]}, wait=False)
    assert berth.exit_status() == 2
    assert "Cannot use the tlsConfig of extender https://127.0.0.1:1" in berth.output
