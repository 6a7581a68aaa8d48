"""Operators' resources become the pods and the gangs that their operators would make."""

import json

import msgspec
import pytest
from typer.testing import CliRunner

from berth.cli.main import app
from berth.model.kinds import CLAIMS, JOBS, POD_GROUPS, PODS, VOLCANO_GROUPS
from berth.model.meta import InputError
from berth.model.requests import pod_requests
from tests.support.manifests import manifest, node, pod, priority_class, with_metadata
from tests.support.operators import (
    cron_job,
    job_set,
    job_template,
    leader_worker_set,
    mpi_job,
    pytorch_job,
    ray_cluster,
    ray_job,
    replicas,
    spark,
    template,
    volcano_job,
)
from tests.support.simulation import answer, applied, outcome, pods_of, simulated

MIB = 2**20
TORCH = {"Master": replicas(cpu=1), "Worker": replicas(2, cpu=1)}
TWO = {"replicas": 2}
RAY_JOB = "w-xxxxx-head w-xxxxx-g-worker-0 w-xxxxx-g-worker-1"
DYNAMIC = {"enabled": True, "initialExecutors": 1, "minExecutors": 2}

NAMES = {
    "CronJob": (cron_job(job_template(3, {"completions": 2})), "w-next-0 w-next-1"),
    "CronJob whose run is under way": (
        cron_job(job_template(), concurrencyPolicy="Forbid") | {"status": {"active": [{}]}},
        "",
    ),
    "JobSet": (
        job_set({"a": (None, job_template()), "b": (2, job_template(2))}),
        "w-a-0-0 w-b-0-0 w-b-0-1 w-b-1-0 w-b-1-1",
    ),
    "LeaderWorkerSet": (leader_worker_set(2, 3), "w-0 w-1 w-0-1 w-0-2 w-1-1 w-1-2"),
    "LeaderWorkerSet by default": (leader_worker_set(None, None), "w-0"),
    "PyTorchJob": (pytorch_job(TORCH), "w-master-0 w-worker-0 w-worker-1"),
    "PyTorchJob with no master, in lower case": (pytorch_job({"worker": replicas()}), "w-worker-0"),
    "PyTorchJob that has ended": (
        pytorch_job(TORCH) | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}},
        "",
    ),
    "MPIJob": (mpi_job(replicas(2)), "w-launcher w-worker-0 w-worker-1"),
    "MPIJob has no workers by default": (mpi_job(replicas(), "v1"), "w-launcher"),
    "RayCluster": (ray_cluster(TWO), "w-head w-g-worker-0 w-g-worker-1"),
    "Ray's hosts": (
        ray_cluster({"minReplicas": 1, "numOfHosts": 2}),
        "w-head w-g-worker-0 w-g-worker-1",
    ),
    "Ray's maximum": (ray_cluster(TWO | {"maxReplicas": 1}), "w-head w-g-worker-0"),
    "Ray's suspended group": (ray_cluster(TWO | {"suspend": True}), "w-head"),
    "RayJob": (ray_job(TWO), f"{RAY_JOB} w-0"),
    "RayJob with no submitter": (ray_job(TWO, submissionMode="HTTPMode"), RAY_JOB),
    "RayJob for a cluster that exists": (ray_job(TWO, clusterSelector={"a": "b"}), "w-0"),
    "Spark": (spark(), "w-driver w-exec-1"),
    "Spark's client mode": (spark({"instances": 2}, mode="client"), "w-exec-1 w-exec-2"),
    "Spark's dynamic allocation": (spark(dynamicAllocation=DYNAMIC), "w-driver w-exec-1 w-exec-2"),
    "Spark's properties": (
        spark(sparkConf={"spark.executor.instances": "0", "spark.kubernetes.driver.pod.name": "d"}),
        "d",
    ),
    "Volcano": (
        volcano_job(replicas(1) | {"name": "ps"}, replicas(2), replicas()),
        "w-ps-0 w-default1-0 w-default1-1",
    ),
}


@pytest.mark.parametrize(("resource", "names"), NAMES.values(), ids=NAMES)
def test_which_pods_are_made(resource, names):
    result = answer(node("a", cpu=64, resources={"ephemeral-storage": "5Gi"}), resource)
    assert sorted(result.outcome.placed) == sorted(f"default/{each}" for each in names.split())
    assert set(result.workloads().values()) <= {f"{resource['kind']} default/w"}
    assert not result.snapshot.left_out


@pytest.mark.parametrize("case", [case for case in NAMES if "CronJob" not in case])
def test_the_pods_that_it_has_are_not_made_again(case):
    resource, names = NAMES[case]
    first = applied(resource)
    lost = first.replacing(PODS, first.of(PODS)[1:])
    again = applied(resource, onto=lost)
    assert len(again.of(PODS)) == len(names.split())
    assert set(map(id, lost.of(PODS))) <= set(map(id, again.of(PODS)))


def test_a_dump_with_a_ray_job_and_its_cluster_makes_each_pod_once():
    owner = {"apiVersion": "ray.io/v1", "kind": "RayJob", "name": "w", "controller": True}
    job = with_metadata(ray_job(TWO, submissionMode="HTTPMode"), resourceVersion="1")
    cluster = with_metadata(
        ray_cluster(TWO), name="w-7bq2k", resourceVersion="2", ownerReferences=[owner]
    )
    head = pod(
        "w-7bq2k-head-abcde", labels={"ray.io/cluster": "w-7bq2k", "ray.io/group": "headgroup"}
    )
    assert list(pods_of(job, cluster, head)) == [
        "w-7bq2k-head-abcde",
        "w-7bq2k-g-worker-0",
        "w-7bq2k-g-worker-1",
    ]


def test_a_replacement_joins_the_gang_of_the_pods_that_are_there():
    labels = {"volcano.sh/job-name": "w", "volcano.sh/task-spec": "default0"}
    old = pod("w-default0-1", labels=labels, annotations={"scheduling.k8s.io/group-name": "w-uid"})
    snapshot = applied(old, volcano_job(replicas(2)))
    gangs = [p.metadata.annotations["scheduling.k8s.io/group-name"] for p in snapshot.of(PODS)]
    assert (gangs, list(snapshot.of(VOLCANO_GROUPS))) == (["w-uid", "w-uid"], [])


def executor(memory, cpu=1000, **more):
    return "w-exec-1", {"cpu": cpu, "memory": memory * MIB, **more}


GPU = "nvidia.com/gpu"
OFF_HEAP = {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": str(100 * MIB)}
BY_PROPERTY = {
    "spark.executor.memory": "2048",
    "spark.executor.cores": "3",
    "spark.executor.resource.gpu.amount": "2",
    "spark.executor.resource.gpu.vendor": "nvidia.com",
}
SIDECAR = {"name": "s", "resources": {"limits": {"cpu": "500m"}}}
REQUESTS = {
    "Spark's defaults": (spark(), "w-driver", {"cpu": 1000, "memory": (1024 + 384) * MIB}),
    "a tenth more on the JVM": (spark({"memory": "8g", "cores": 2}), *executor(8192 + 819, 2000)),
    "two fifths more for Python": (spark({"memory": "8G"}, type="Python"), *executor(8192 + 3276)),
    "a factor": (spark({"memory": "8gb"}, memoryOverheadFactor="0.5"), *executor(8192 + 4096)),
    "an overhead in MiB": (spark({"memory": "512m", "memoryOverhead": "10"}), *executor(522)),
    "beside the heap": (
        spark(type="Python", sparkConf=OFF_HEAP | {"spark.executor.pyspark.memory": "50"}),
        *executor(1024 + 409 + 100 + 50),
    ),
    "coreRequest, a GPU and a sidecar": (
        spark(
            {
                "cores": 4,
                "coreRequest": "100m",
                "gpu": {"name": GPU, "quantity": 1},
                "sidecars": [SIDECAR],
            }
        ),
        *executor(1408, 600, **{GPU: 1}),
    ),
    "fields over properties": (
        spark({"cores": 2}, sparkConf=BY_PROPERTY),
        *executor(2048 + 384, 2000, **{GPU: 2}),
    ),
    "Spark over its template": (
        spark({"template": template(cpu=9, requests={GPU: 1})}),
        *executor(1408, **{GPU: 1}),
    ),
    "Ray's autoscaler and submitter beside the head": (
        ray_job(
            {},
            submissionMode="SidecarMode",
            rayClusterSpec=ray_cluster({}, enableInTreeAutoscaling=True)["spec"],
        ),
        "w-xxxxx-head",
        {"cpu": 2000, "memory": 712 * MIB},
    ),
    "Ray's submitter": (ray_job({}), "w-0", {"cpu": 500, "memory": 200 * MIB}),
    "a leader's own template": (
        leader_worker_set(1, 2, {"leaderTemplate": template(cpu=3)}),
        "w-0",
        {"cpu": 3000},
    ),
    "PyTorch's init container": (
        pytorch_job(TORCH),
        "w-worker-0",
        {"cpu": 1000, "memory": 10 * MIB},
    ),
}


@pytest.mark.parametrize(("resource", "name", "requests"), REQUESTS.values(), ids=REQUESTS)
def test_what_a_pod_requests(resource, name, requests):
    [made] = [each for each in applied(resource).of(PODS) if each.metadata.name == name]
    asked = pod_requests(made.spec).real
    assert {key: amount for key, amount in asked.items() if key != "pods"} == requests


LABELS = {
    "CronJob": (cron_job(job_template()), "w-next-0", {"job-name": "w-next"}),
    "JobSet": (
        NAMES["JobSet"][0],
        "w-b-1-0",
        {
            "jobset.sigs.k8s.io/replicatedjob-name": "b",
            "jobset.sigs.k8s.io/job-index": "1",
            "jobset.sigs.k8s.io/job-global-index": "2",
            "batch.kubernetes.io/job-name": "w-b-1",
            "batch.kubernetes.io/job-completion-index": "0",
        },
    ),
    "a subgroup beside an extra leader": (
        leader_worker_set(1, 5, {"subGroupPolicy": {"subGroupSize": 2}}),
        "w-0-2",
        {"leaderworkerset.sigs.k8s.io/subgroup-index": "0"},
    ),
    "PyTorch's first worker leads if there is no master": (
        pytorch_job({"Worker": replicas(2, labels={"own": "kept"})}),
        "w-worker-0",
        {"training.kubeflow.org/job-role": "master", "own": "kept"},
    ),
    "an MPI launcher that works too": (
        mpi_job(replicas(1), runLauncherAsWorker=True),
        "w-worker-0",
        {"training.kubeflow.org/job-role": "worker", "training.kubeflow.org/replica-index": "1"},
    ),
    "Ray": (
        ray_cluster(TWO),
        "w-g-worker-0",
        {"ray.io/cluster": "w", "ray.io/node-type": "worker"},
    ),
    "Spark": (spark(labels={"team": "a"}), "w-exec-1", {"spark-role": "executor", "team": "a"}),
}


@pytest.mark.parametrize(("resource", "name", "labels"), LABELS.values(), ids=LABELS)
def test_the_labels_that_rules_can_select(resource, name, labels):
    assert labels.items() <= pods_of(resource)[name].labels.items()


def policy(**fields):
    return {"runPolicy": {"schedulingPolicy": fields}}


QUEUED = {"queue": "q", "priorityClassName": "high"}
RAY_QUEUED = {"volcano.sh/queue-name": "q", "ray.io/priority-class-name": "high"}
GANGS = {
    "PyTorchJob that does not say": (pytorch_job(TORCH), {}),
    "PyTorchJob": (pytorch_job(TORCH, **policy()), {"w": {"minMember": 3}}),
    "PyTorchJob in a queue": (
        pytorch_job(TORCH, **policy(minAvailable=2, queue="q", priorityClass="high")),
        {"w": {"minMember": 2, **QUEUED}},
    ),
    "MPIJob, by its annotation and its pods' class": (
        mpi_job(
            replicas(2, priorityClassName="high"),
            annotations={"scheduling.volcano.sh/queue-name": "q"},
        ),
        {"w": {"minMember": 3, **QUEUED}},
    ),
    "a gang for each leader": (
        leader_worker_set(2, 3, {"workerTemplate": template(schedulerName="volcano")}),
        {"w-0": {"minMember": 3}, "w-1": {"minMember": 3}},
    ),
    "RayCluster": (
        ray_cluster(TWO, labels={"ray.io/gang-scheduling-enabled": "true"}),
        {"w": {"minMember": 3}},
    ),
    "RayCluster that scales": (
        ray_cluster(TWO | {"minReplicas": 1}, enableInTreeAutoscaling=True, labels=RAY_QUEUED),
        {"ray-w-pg": {"minMember": 2, **QUEUED}},
    ),
    "RayJob": (ray_job(TWO, labels=RAY_QUEUED), {"ray-w-pg": {"minMember": 3, **QUEUED}}),
    "Spark": (
        spark({"instances": 2, "cores": 2}, batchScheduler="volcano", batchSchedulerOptions=QUEUED),
        {"spark-w-pg": {"minMember": 1, "minResources": {"cpu": "5000m"}, **QUEUED}},
    ),
    "Volcano": (
        volcano_job(replicas(1), replicas(4) | {"minAvailable": 2}, **QUEUED),
        {"w": {"minMember": 3, "minTaskMember": {"default0": 1, "default1": 2}, **QUEUED}},
    ),
}


@pytest.mark.parametrize(("resource", "groups"), GANGS.values(), ids=GANGS)
def test_which_pod_groups_are_made(resource, groups):
    snapshot = applied(priority_class("high", 5), resource)
    assert groups == {
        each.metadata.name: {k: v for k, v in msgspec.to_builtins(each.spec).items() if v}
        for each in (*snapshot.of(POD_GROUPS), *snapshot.of(VOLCANO_GROUPS))
    }


ON_TWO_CPUS = {
    "no gang": (pytorch_job(TORCH), 2),
    "a gang": (pytorch_job(TORCH, **policy()), 0),
    "a lower minimum": (pytorch_job(TORCH, **policy(minAvailable=2)), 2),
    "Volcano": (volcano_job(replicas(3, cpu=1)), 0),
    "Volcano's lower minimum": (volcano_job(replicas(3, cpu=1), minAvailable=2), 2),
    "a queue that is not there": (volcano_job(replicas(1), queue="absent"), 0),
    "a Spark driver waits for its executors' CPU": (
        spark({"instances": 2}, batchScheduler="berth"),
        0,
    ),
}


@pytest.mark.parametrize(("resource", "placed"), ON_TWO_CPUS.values(), ids=ON_TWO_CPUS)
def test_gangs_start_whole(resource, placed):
    result = outcome(node("a", cpu=2), resource)
    assert (len(result.placed), bool(result.pending)) == (placed, True)


EXCLUSIVE = {
    "JobSet": job_set(
        {"a": (3, job_template(2))},
        annotations={"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"},
    ),
    "LeaderWorkerSet": leader_worker_set(
        3, 2, annotations={"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}
    ),
}


@pytest.mark.parametrize("resource", EXCLUSIVE.values(), ids=EXCLUSIVE)
def test_exclusive_placement_gives_each_group_a_domain(resource):
    nodes = [node(f"{rack}{n}", labels={"rack": rack}) for rack in "xy" for n in range(2)]
    result = outcome(*nodes, resource)
    groups = {(name.replace("-a-", "-").split("-")[1], on[0]) for name, on in result.placed.items()}
    assert sorted(rack for _, rack in groups) == ["x", "y"]
    assert len(result.pending) == 2


def test_claims_and_time_limits_come_with_the_pods():
    claim = {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}
    job = job_template(spec={"activeDeadlineSeconds": 60})
    job["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "data"}]
    snapshot = applied(
        job_set({"a": (1, job)}, volumeClaimPolicies=[{"templates": [claim]}]),
        leader_worker_set(1, 2, {"volumeClaimTemplates": [claim]}),
        volcano_job(replicas(1), volumes=[{"volumeClaim": claim["spec"]}]),
    )
    mounted = [v.claim_name("") for each in snapshot.of(PODS) for v in each.spec.volumes]
    assert mounted == ["data-w", "data-w-0", "data-w-0-1", "w-pvc-0"]
    assert mounted == [each.metadata.name for each in snapshot.of(CLAIMS)]
    [made] = snapshot.of(JOBS)
    assert made.spec.active_deadline_seconds == 60
    assert snapshot.of(PODS)[0].metadata.controller.uid == made.metadata.uid


def test_what_is_left_out_is_counted():
    manifests = [
        node("a"),
        manifest("trainer.kubeflow.org/v1alpha1", "TrainJob", "t"),
        cron_job(job_template(), suspend=True),
        job_set({"a": (10**9, job_template())}, suspend=True),
        pytorch_job(TORCH, runPolicy={"suspend": True}),
        ray_cluster(TWO, suspend=True),
        ray_job(TWO, suspend=True),
        spark(suspend=True),
    ]
    result = simulated(stdin=manifests)
    assert [each["kind"] for each in result["leftOut"]] == [each["kind"] for each in manifests[1:]]
    why = "it is suspended, so its pods are not simulated"
    assert result["leftOut"][1] == {"kind": "CronJob", "name": "default/w", "why": why}
    text = CliRunner().invoke(app, ["simulate", "-f", "-"], json.dumps(manifests)).stdout
    assert text.endswith("0 preempted. Nodes in use: 0 of 1. Left out: 7 objects.\n")


HUGE = 2 * 10**9
TORCH_AT = "spec.pytorchReplicaSpecs"
FAULTS = {
    "no spec": (manifest("ray.io/v1", "RayCluster", "w"), "object missing required field `spec`"),
    "negative": (pytorch_job({"Worker": replicas(-1)}), f"{TORCH_AT}.Worker.replicas: expected"),
    "unknown type": (pytorch_job({"Workers": replicas()}), f"{TORCH_AT}.Workers: unknown value"),
    "slip": (ray_cluster({"replica": 4}), "spec.workerGroupSpecs[0].replica: unknown field"),
    "bad quantity": (
        volcano_job(replicas(1, cpu="lots")),
        "spec.tasks[0].template.spec.containers[0].resources.requests.cpu: ",
    ),
    "no template": (cron_job({}), "spec.jobTemplate.spec.template.spec.containers: a pod needs"),
    "unknown class": (
        mpi_job(replicas(1, priorityClassName="x")),
        "spec.mpiReplicaSpecs.Worker.template.spec.priorityClassName: there is no",
    ),
    "Spark's unknown class": (spark({"priorityClassName": "x"}), "spec.executor.priorityClassName"),
    "Kubernetes' units": (
        spark({"memory": "4Gi"}),
        "spec.executor.memory: '4Gi' is not a JVM size",
    ),
    "bad property": (
        spark(sparkConf={"spark.driver.cores": "x"}),
        "spec.sparkConf.spark.driver.cores: 'x' is not",
    ),
    "empty groups": (leader_worker_set(1, 0), "spec.leaderWorkerTemplate.size: expected"),
    "minimum too high": (volcano_job(replicas(1), minAvailable=2), "spec.minAvailable: the tasks"),
    "namesakes": (
        volcano_job(*[replicas() | {"name": "a"}] * 2),
        "spec.tasks[1].name: 'a' is used",
    ),
    "huge PyTorchJob": (
        pytorch_job({"Worker": replicas(HUGE)}),
        f"{TORCH_AT}.Worker.replicas: that",
    ),
    "huge JobSet": (
        job_set({"a": (HUGE, job_template(9))}),
        "spec.replicatedJobs[0].replicas: that",
    ),
    "huge groups": (leader_worker_set(2, HUGE), "spec.leaderWorkerTemplate.size: that makes"),
    "huge hosts": (
        ray_cluster(TWO | {"numOfHosts": HUGE}),
        "spec.workerGroupSpecs[0].numOfHosts: ",
    ),
    "huge Spark": (spark({"instances": HUGE}), "spec.executor.instances: that makes"),
}


@pytest.mark.parametrize(("resource", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_names_its_file_object_and_field(resource, message):
    with pytest.raises(InputError) as refusal:
        applied(resource)
    place = f"in.yaml, document 1 (line 10), {resource['kind']} w: "
    assert str(refusal.value).startswith(place + message)
