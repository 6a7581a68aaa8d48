import time

import pytest

from berth.framework.settings import LeaderElectionSettings
from berth.kube.credentials import CredentialSource
from berth.kube.lease import Elector
from berth.model.meta import InputError
from tests.support.manifests import manifest
from tests.support.waiting import wait_for

QUICK = LeaderElectionSettings(lease_seconds=3, renew_deadline_seconds=2, retry_seconds=0.2)
PATIENT = LeaderElectionSettings(lease_seconds=600, renew_deadline_seconds=500, retry_seconds=0.2)


@pytest.fixture
def contend(api, control_plane):
    electors = []

    def start(settings, kubeconfig=control_plane.kubeconfig, fit=lambda: True):
        electors.append(Elector(CredentialSource(kubeconfig), settings, fit))
        electors[-1].start(on_change=lambda: None)
        return electors[-1]

    yield start
    for elector in electors:
        elector.stop()
        elector.finished.exception(timeout=60)


def lease(api):
    return api.get("Lease", "berth", "kube-system")


def test_a_released_lease_passes_on_without_waiting_to_expire(api, contend):
    first = contend(PATIENT)
    wait_for(first.term, "a leader")
    api.patch("Lease", "berth", {"metadata": {"labels": {"keep": "me"}}}, "kube-system")
    second = contend(PATIENT)
    second.looked.result(timeout=60)
    assert not second.term()

    released_after = time.monotonic()
    first.stop()
    assert not first.term()
    wait_for(second.term, "the standby to lead")
    assert second.vacant_since > released_after
    assert lease(api)["spec"]["holderIdentity"] == second.identity
    assert lease(api)["spec"]["leaseTransitions"] == 1
    assert lease(api)["metadata"]["labels"] == {"keep": "me"}


def test_a_leader_whose_requests_hang_stops_before_another_starts(proxy, contend):
    first = contend(QUICK, proxy.kubeconfig)
    term = wait_for(first.term, "a leader")
    second = contend(QUICK)
    proxy.inject(hold=True)
    wait_for(second.term, "the standby to lead")
    assert not first.term()

    proxy.heal()
    second.stop()
    assert wait_for(first.term, "the first to lead again") > term


def test_a_leader_whose_loop_hangs_stops_renewing(contend):
    healthy = [True]
    first = contend(QUICK, fit=lambda: healthy[0])
    wait_for(first.term, "a leader")
    healthy[0] = False
    wait_for(contend(QUICK).term, "the standby to lead")
    assert not first.term()


def test_the_holders_clock_is_not_trusted(api, contend):
    spec = {
        "holderIdentity": "other",
        "leaseDurationSeconds": 1,
        "renewTime": "2000-01-01T00:00:00.000000Z",
    }
    api.create(
        manifest("coordination.k8s.io/v1", "Lease", "berth", namespace="kube-system", spec=spec)
    )
    began = time.monotonic()
    wait_for(contend(PATIENT).term, "a leader")
    assert time.monotonic() - began >= 1


def test_a_missing_namespace_is_reported(contend):
    elector = contend(LeaderElectionSettings(lease_namespace="nowhere"))
    with pytest.raises(InputError, match='namespaces "nowhere" not found'):
        elector.finished.result(timeout=60)


def test_a_deleted_lease_may_hide_another_leaders_term(api, proxy, contend):
    elector = contend(QUICK, proxy.kubeconfig)
    wait_for(elector.term, "a leader")
    outage = proxy.cut_off()
    wait_for(lambda: not elector.term(), "the term to lapse")
    api.delete("Lease", "berth", "kube-system")
    deleted_at = time.monotonic()
    outage.lift()
    wait_for(elector.term, "a new term")
    assert elector.vacant_since > deleted_at


def test_a_lapse_is_logged_though_the_next_renewal_succeeds(contend, caplog):
    def stall_until_the_term_lapses():
        if stalls:
            stalls.pop()
            wait_for(lambda: not elector.term(), "the term to lapse")
        return True

    # The pause before a renewal uses most of the term, so the renewal itself is in time.
    settings = LeaderElectionSettings(lease_seconds=3, renew_deadline_seconds=2, retry_seconds=1.6)
    stalls = []
    caplog.set_level("INFO")
    elector = contend(settings, fit=stall_until_the_term_lapses)
    wait_for(elector.term, "a leader")
    stalls.append(True)
    wait_for(lambda: caplog.text.count("Took the Lease") > 1, "a new term")
    changes = [text.split()[0] for text in caplog.messages if text.startswith(("Took", "Lost"))]
    assert changes[:3] == ["Took", "Lost", "Took"]


VERSIONS = {"/api/v1/pods": 7}


def test_a_handover_reaches_a_standby_that_may_not_watch(api, proxy, contend):
    first = contend(PATIENT)
    term = wait_for(first.term, "a leader")
    refusal = proxy.inject("watch", "leases", status=403)
    second = contend(PATIENT, proxy.kubeconfig)
    wait_for(lambda: refusal.hits, "the watch")
    first.stop(VERSIONS, term)
    wait_for(second.term, "the standby to lead")
    assert second.handover == VERSIONS
    assert "annotations" not in lease(api)["metadata"]


def annotated(text):
    return {"metadata": {"annotations": {"berth.scheduler/handover": text}}}


SPOILERS = {
    "released again by a program that keeps annotations": lambda _: {
        "spec": {"renewTime": "2030-01-01T00:00:00.000000Z"}
    },
    "taken by a leader that crashed": lambda _: {"spec": {"holderIdentity": "crashed"}},
    "a later format": lambda text: annotated(text.replace('"format":1', '"format":2')),
    "garbled": lambda text: annotated(text[:-1]),
    "absent": lambda _: annotated(None),
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_handover_that_may_not_hold_is_ignored(api, contend, spoil):
    first = contend(PATIENT)
    first.stop(VERSIONS, wait_for(first.term, "a leader"))
    first.finished.result(timeout=60)
    [text] = lease(api)["metadata"]["annotations"].values()
    api.patch("Lease", "berth", spoil(text), "kube-system")
    second = contend(PATIENT)
    wait_for(second.term, "the next leader")
    assert second.handover == {}
