"""The kinds whose pods Berth can make. Any version of each is read alike."""

from collections.abc import Callable
from typing import Any

from berth.model.meta import Kind
from berth.planning.manifests.operators.jobs import CronJob, JobSet, cron_job, job_set
from berth.planning.manifests.operators.kubeflow import MPIJob, PyTorchJob, mpi_job, pytorch_job
from berth.planning.manifests.operators.leader_worker_set import LeaderWorkerSet, leader_worker_set
from berth.planning.manifests.operators.ray import RayCluster, RayJob, ray_cluster, ray_job
from berth.planning.manifests.operators.recipe import Recipe
from berth.planning.manifests.operators.spark import SparkApplication, spark_application
from berth.planning.manifests.operators.volcano_job import VolcanoJob, volcano_job
from berth.planning.manifests.reading import Manifest

_ROWS: tuple[tuple[str, str, Any, Callable[[Any], Recipe]], ...] = (
    ("CronJob", "batch/v1", CronJob, cron_job),
    ("JobSet", "jobset.x-k8s.io/v1alpha2", JobSet, job_set),
    ("LeaderWorkerSet", "leaderworkerset.x-k8s.io/v1", LeaderWorkerSet, leader_worker_set),
    ("PyTorchJob", "kubeflow.org/v1", PyTorchJob, pytorch_job),
    ("MPIJob", "kubeflow.org/v2beta1", MPIJob, mpi_job),
    ("RayCluster", "ray.io/v1", RayCluster, ray_cluster),
    ("RayJob", "ray.io/v1", RayJob, ray_job),
    ("SparkApplication", "sparkoperator.k8s.io/v1beta2", SparkApplication, spark_application),
    ("Job", "batch.volcano.sh/v1alpha1", VolcanoJob, volcano_job),
)
RECIPES: dict[Kind[Any], Callable[[Any], Recipe]] = {
    Kind(name, version, f"{name.lower()}s", wire_type): recipe
    for name, version, wire_type, recipe in _ROWS
}
"""Each raises ManifestError."""

_BY_NAME = {(kind.group, kind.name.lower()): kind for kind in RECIPES}


def operator_kind(manifest: Manifest) -> Kind[Any] | None:
    return _BY_NAME.get((manifest.group, manifest.kind.lower()))
