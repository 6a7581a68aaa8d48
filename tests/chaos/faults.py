"""What goes wrong: upsets that run their course, and API faults that overlap with them."""

import signal
import time
from contextlib import contextmanager

from tests.support.waiting import wait_for

BIND = ("create", "pods/binding")
ALLOCATE = ("patch", "resourceclaims/status")
_CLAIM_WRITES = (ALLOCATE, ALLOCATE, ("patch", "resourceclaims"), ("create", "resourceclaims"))


# An upset is given the run, and returns when it is over.


def kill(run):
    with _takeover(run, "crash") as leader:
        leader.berth.stop()
    leader.start()


def terminate(run):
    with _takeover(run, "SIGTERM") as leader:
        leader.berth.send(signal.SIGTERM)
    assert leader.berth.exit_status() == 0
    leader.start()


def freeze(run):
    with _takeover(run, "freeze") as leader:
        leader.berth.send(signal.SIGSTOP)
    # A request that it had already sent may still land, which Berth does not claim to survive.
    run.wait_until_placed()
    leader.berth.send(signal.SIGCONT)


def cut_off(run):
    with _takeover(run, "cut-off") as leader:
        outage = leader.proxy.cut_off()
    outage.lift()


def restart_api_server(run):
    run.pair.control_plane.stop_api_server()
    run.pair.control_plane.start_api_server()


def silence_leader(run):
    """Nothing ends this silence: the leader has to notice it."""
    run.pair.roles()[0].proxy.silence_watches()


@contextmanager
def _takeover(run, cause):
    """Wait until the standby schedules, and record how long that took."""
    leader, standby = run.pair.roles()
    terms, changes = standby.terms_begun(), len(run.pair.holders)
    began = time.monotonic()
    yield leader
    wait_for(lambda: standby.terms_begun() > terms, f"a takeover after the {cause}", 120)
    scheduling = time.monotonic()
    wait_for(lambda: standby.identity in dict(run.pair.holders[changes:]), "the new holder")
    seen = dict(reversed(run.pair.holders[changes:]))
    run.seconds[f"{cause} to Lease taken"].append(seen[standby.identity] - began)
    run.seconds[f"{cause} to scheduling"].append(scheduling - began)
    if "" in seen:
        run.seconds["Lease released to Lease taken"].append(seen[standby.identity] - seen[""])


# An API fault returns a function that tells whether any request has met it.


def expired_history(pair, dice):
    resource = dice.choice(["pods", "pods", "nodes", "elasticquotas", "resourceclaims"])
    return _on_watches(pair, resource, status=410, in_stream=dice.random() < 0.5, times=1)


def throttled_watches(pair, dice):
    return _on_watches(pair, dice.choice(["pods", "nodes"]), status=429, retry_after=1, times=1)


def broken_watches(pair, dice):
    return _on_watches(pair, dice.choice(["pods", "nodes"]), cut=True, times=dice.randint(1, 3))


def throttled_binds(pair, dice):
    return _inject(pair, *BIND, status=429, retry_after=1, times=dice.randint(1, 20))


def failing_binds(pair, dice):
    return _inject(pair, *BIND, status=dice.choice([500, 503]), times=dice.randint(1, 20))


def failing_reads(pair, dice):
    struck = _inject(pair, "list", "pods", status=dice.choice([500, 502, 504]), times=2)
    expired_history(pair, dice)
    return struck


def slow_binds(pair, dice):
    return _inject(pair, *BIND, delay=dice.uniform(0.1, 0.6), times=dice.randint(1, 30))


def lost_bind_replies(pair, dice):
    return _inject(pair, *BIND, drop_reply=True, times=dice.randint(1, 20))


def failing_claim_writes(pair, dice):
    status = dice.choice([409, 429, 500, 503])
    return _inject(pair, *dice.choice(_CLAIM_WRITES), status=status, times=dice.randint(1, 10))


def slow_allocations(pair, dice):
    return _inject(pair, *ALLOCATE, delay=dice.uniform(0.1, 0.6), times=dice.randint(1, 10))


def lost_claim_replies(pair, dice):
    return _inject(pair, *dice.choice(_CLAIM_WRITES), drop_reply=True, times=dice.randint(1, 10))


def silent_standby(pair, _):
    for resource in ("pods", "resourceclaims"):
        pair.roles()[1].proxy.silence_watches(resource)
    return lambda: True


def rotated_token(pair, _):
    old = pair.token
    pair.switch_token()
    return _inject(pair, status=401, when=lambda request: old in request.authorization)


def _inject(pair, *target, **fault):
    faults = [proxy.inject(*target, **fault) for proxy in pair.proxies]
    return lambda: any(each.hits for each in faults)


def _on_watches(pair, resource, **fault):
    struck = _inject(
        pair, "watch", resource, when=lambda r: "fieldSelector" not in r.query, **fault
    )
    for proxy in pair.proxies:
        proxy.break_watches(resource)
    return struck


API_FAULTS = (
    expired_history,
    throttled_watches,
    broken_watches,
    throttled_binds,
    failing_binds,
    failing_reads,
    slow_binds,
    lost_bind_replies,
    failing_claim_writes,
    slow_allocations,
    lost_claim_replies,
    silent_standby,
    rotated_token,
)
