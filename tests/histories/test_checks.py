"""Each check can fail. Most are shown a change that is kept from the engine."""

from contextlib import contextmanager, suppress

import pytest

from berth.engine.instructions import Evict
from tests.histories import checks
from tests.histories.failures import describe
from tests.histories.generator import History, Job, Member, generate
from tests.histories.run import Run
from tests.support.engine import parsed


def job(name, *cpus, priority=0, team="a", **fields):
    return Job(name, team, tuple(Member(cpu, 0, priority) for cpu in cpus), **fields)


def settled(*jobs):
    """One node of 4 CPUs, to which the jobs come in turn."""
    events = [event for each in jobs for event in (("submit", each), ("settle",))]
    return Run(History([("add_node", "n", 4), *events])).play()


@contextmanager
def unseen(run):
    watcher, run.model.watcher = run.model.watcher, lambda *_: None
    yield run.model
    run.model.watcher = watcher


def fails(kind, detail):
    return pytest.raises(checks.CheckError, match=f"^{kind}: .*{detail}")


def evict(run, preemptor, *victims):
    run.model.set_status(preemptor, nominated="n")
    first, *rest = (parsed(run.model.pods[name].manifest()) for name in (preemptor, *victims))
    run.carry_out([Evict(first, tuple(rest), ("cause",) * len(rest))], [])


def test_an_overfull_node():
    run = settled()
    run.model.nodes["n"].cpu = 3
    run.model.submit(job("big", 4))
    with fails(checks.OVERFULL, "n is over its cpu"):
        run.settle()


def test_an_overfull_quota():
    run = settled()
    with unseen(run) as model:
        model.set_quota("a", {}, {"cpu": 3})
    model.submit(job("big", 4))
    with fails(checks.OVERFULL, "team a"):
        run.settle()


def test_a_pod_outside_every_queue():
    run = settled()
    with unseen(run) as model:
        model.submit(job("lost", 8))
    with fails(checks.LOST, "lost-0 is in no queue"):
        run.settle()


def test_a_pod_with_no_condition():
    run = settled(job("big", 8))
    run.model.set_status("big-0", reason="")
    with fails(checks.LOST, "no condition"):
        run.settle()


@pytest.mark.parametrize("waiting", [job("w", 6), job("w", 2, 5, minimum=2)], ids=["pod", "gang"])
def test_left_waiting_beside_room(waiting):
    run = settled(waiting)
    run.model.nodes["n"].cpu = 7
    with fails(checks.LEFT_WAITING, "there is room"):
        run.settle()


def test_a_fit_that_a_search_could_miss_is_not_demanded():
    run = settled(job("w", 6, 3, 3, minimum=2))
    run.model.nodes["n"].cpu = 6
    run.settle()


def test_left_waiting_beside_a_victim():
    run = settled(job("old", 4), job("new", 4))
    run.model.pods["new-0"].priority = 5
    with fails(checks.LEFT_WAITING, "could preempt"):
        run.settle()


def test_a_missed_wake_up(monkeypatch):
    run = settled(job("old", 4), job("new", 4))
    monkeypatch.setattr(
        "tests.histories.adapter.retry",
        lambda harness, _: harness.delete(run.model.pods["old-0"].manifest()),
    )
    with fails(checks.MISSED_WAKE_UP, "new-0"):
        run.settle()


def test_a_nomination_without_a_purpose():
    run = settled(job("old", 4), job("new", 4))
    with unseen(run) as model:
        model.set_status("new-0", nominated="n")
    with fails(checks.IDLE_NOMINATION, "new-0 waits in vain"):
        run.settle()


@pytest.mark.parametrize(
    ("victims", "detail"),
    [(["old-0"], "does not fit even without"), (["old-0", "old-1"], "fits beside old-0")],
)
def test_too_few_or_too_many_victims(victims, detail):
    run = settled(job("old", 1, 3), job("new", 3))
    with fails(checks.NEEDLESS_EVICTION, detail):
        evict(run, "new-0", *victims)


def test_an_eviction_beside_idle_room():
    run = settled(job("old", 4), job("new", 4))
    run.model.add_node("idle", 4)
    with fails(checks.NEEDLESS_EVICTION, "beside idle room"):
        evict(run, "new-0", "old-0")


def test_a_preemptor_that_never_starts():
    run = settled(job("old", 4), job("new", 4))
    evict(run, "new-0", "old-0")
    run.model.set_status("new-0", nominated="")
    with fails(checks.NEEDLESS_EVICTION, "still waits"):
        run.checks.preemptors_have_started()


def test_an_eviction_loop():
    run = settled(job("old", 4), job("new", 4))

    def keep_evicting():
        for _ in range(10):
            evict(run, "new-0", "old-0")

    with fails(checks.LOOP, "old-0 is evicted again and again"):
        keep_evicting()


def test_a_failure_is_cut_down_and_names_its_seed(monkeypatch):
    monkeypatch.setattr("tests.histories.adapter.queued", lambda harness: set())
    events = [("add_node", "n", 4), ("submit", job("big", 8, 1)), ("restart",), ("settle",)]
    text = describe(History(events, seed=7), checks.LOST)
    assert text.startswith("Seed 7: outside every queue")
    assert "Job('big'" in text
    assert "restart" not in text


def test_a_seed_always_gives_the_same_history():
    def log():
        run = Run(generate(3))
        with suppress(checks.CheckError):
            run.play()
        return run.model.log

    assert log() == log()
