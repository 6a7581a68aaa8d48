"""Jobs in queues on GPU nodes, and what `berth queue` makes of them at the time 10,000."""

from berth.cli.queue_view import queue_view
from berth.config.presets import settings_from
from berth.model import volcano
from berth.model.outlook import Outlook
from tests.support.gangs import gang
from tests.support.manifests import created, with_metadata
from tests.support.views import GPU, gpu_pod, having_run, snapshot_of

NOW = 10_000


def _fields(name, limit, fields):
    """A job's queue is the part of its name before the first dash, if it has one."""
    queue = {volcano.QUEUE_NAME: name.partition("-")[0]} if "-" in name else {}
    usual = {"activeDeadlineSeconds": limit, "terminationGracePeriodSeconds": 0}
    return usual | fields | {"annotations": queue | fields.get("annotations", {})}


def waiting(name, gpus=8, limit=None, since=NOW - 10, **fields):
    return created(since, gpu_pod(name, gpus, **_fields(name, limit, fields)))[0]


def waiting_gang(name, size, limit=None, since=NOW - 10, **fields):
    return created(since, *gang(name, size, requests={GPU: 8}, **_fields(name, limit, fields)))


def running(name, on, gpus=8, limit=None, since=NOW - 100, until=None, **fields):
    return having_run(waiting(name, gpus, limit, since, nodeName=on, **fields), since, until)


def finished(name, seconds, gpus=8, limit=None, **fields):
    return running(name, "gone", gpus, limit, 1000, 1000 + seconds, **fields)


def told(made, position, version):
    """With the condition that a leader's write, of that resourceVersion, has left."""
    message = f"No room.{Outlook(position, NOW)}"
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}
    return with_metadata(made, resourceVersion=str(version)) | {"status": status}


def view_of(*manifests, plugins=(), config=None, **stored):
    settings = settings_from(config or {}, plugins=plugins)
    return queue_view(snapshot_of(*manifests, now=NOW), settings, **stored)


def starts_of(*manifests, **options):
    """By job, the likely and the latest start in seconds from now, or why there is none."""
    return {
        job.name.removeprefix("default/"): tuple(
            why if time is None else time - NOW for time, why in job.forecast
        )
        for job in view_of(*manifests, **options).jobs
    }
