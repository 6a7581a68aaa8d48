"""Cuts a failing history down to what matters, and puts it into words."""

from tests.histories.checks import CheckError
from tests.histories.generator import Job
from tests.histories.run import Run


def failure_of(history):
    """The check that fails and the log up to then, or None."""
    run = Run(history)
    try:
        run.play()
    except CheckError as error:
        return error, run.model.log
    except Exception as error:
        error.add_note("\n".join([f"Seed {history.seed}:", *run.model.log]))
        raise
    return None


def shrink(history, kind):
    """A history that fails the same check, and does not if anything more is left out."""
    while True:
        before = history
        for index in reversed(range(len(history.events))):
            for replacement in _simpler(history.events[index]):
                events = [*history.events[:index], *replacement, *history.events[index + 1 :]]
                failure = failure_of(candidate := history._replace(events=events))
                if failure and failure[0].kind == kind:
                    history = candidate
                    break
        if history is before:
            return history


def describe(history, kind):
    small = shrink(history, kind)
    error, log = failure_of(small)
    return "\n".join(
        [
            f"Seed {history.seed}: {error}",
            f"Cut down from {len(history.events)} events, it is:",
            "History([",
            *(f"    {event!r}," for event in small.events),
            f"], seed={small.seed}, strict_budgets={small.strict_budgets}, sliced={small.sliced}, "
            f"devices={small.devices!r})",
            *log,
        ]
    )


def _simpler(event):
    yield []
    if event[0] == "submit":
        job = event[1]
        for field, default in Job._field_defaults.items():
            is_needed = {"minimum": _is_tied(job), "pod_group": job.has_leader}.get(field)
            if getattr(job, field) != default and not is_needed:
                yield [("submit", job._replace(**{field: default}))]
        for slot in range(len(job.members)) if len(job.members) > 1 else ():
            members = job.members[:slot] + job.members[slot + 1 :]
            minimum = min(job.minimum, len(members))
            yield [("submit", job._replace(members=members, minimum=minimum))]


def _is_tied(job):
    """Whether it has settings that only a gang can have."""
    return job.pod_group or job.one_zone or job.remade == "with the rest"
