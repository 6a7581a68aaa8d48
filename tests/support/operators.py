"""Manifests of operators' resources, each named `w`."""

from tests.support.manifests import manifest, pod


def template(**options):
    """The keywords are those of `pod`. Like most in operators' resources, it names no scheduler."""
    made = pod("", **options)
    if "schedulerName" not in options:
        del made["spec"]["schedulerName"]
    return {"metadata": {"labels": options.get("labels", {})}, "spec": made["spec"]}


def _resource(api_version, kind, spec, labels=None, annotations=None, **more):
    meta = {"namespace": "default", "labels": labels, "annotations": annotations}
    return manifest(api_version, kind, "w", **meta, spec=spec | more)


def replicas(count=None, **options):
    return {"replicas": count, "template": template(**options)}


def job_template(parallelism=1, spec=None, **options):
    return {"spec": {"parallelism": parallelism, "template": template(**options), **(spec or {})}}


def cron_job(job, **more):
    return _resource("batch/v1", "CronJob", {"schedule": "@daily", "jobTemplate": job}, **more)


def job_set(jobs, **more):
    """`jobs` has the replicas and the Job's template by name."""
    listed = [{"name": name, "replicas": n, "template": job} for name, (n, job) in jobs.items()]
    return _resource("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": listed}, **more)


def leader_worker_set(groups, size, group=None, **more):
    group = {"size": size, "workerTemplate": template(cpu=1), **(group or {})}
    spec = {"replicas": groups, "leaderWorkerTemplate": group}
    return _resource("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec, **more)


def pytorch_job(types, **more):
    return _resource("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": types}, **more)


def mpi_job(workers, version="v2beta1", **more):
    types = {"Launcher": replicas(), "Worker": workers}
    return _resource(f"kubeflow.org/{version}", "MPIJob", {"mpiReplicaSpecs": types}, **more)


def _ray(group):
    workers = [{"groupName": "g", "template": template(cpu=1), **group}]
    return {"headGroupSpec": {"template": template(cpu=1)}, "workerGroupSpecs": workers}


def ray_cluster(group, **more):
    return _resource("ray.io/v1", "RayCluster", _ray(group), **more)


def ray_job(group, **more):
    return _resource("ray.io/v1", "RayJob", {"rayClusterSpec": _ray(group)}, **more)


def spark(executor=None, **more):
    spec = {"type": "Scala", "driver": {}, "executor": executor or {}}
    return _resource("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec, **more)


def volcano_job(*tasks, **more):
    return _resource("batch.volcano.sh/v1alpha1", "Job", {"tasks": list(tasks)}, **more)
