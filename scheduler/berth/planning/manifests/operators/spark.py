"""The Spark operator's SparkApplication: a driver, and the executors that it starts with."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from berth.model import volcano
from berth.model.meta import Wire
from berth.model.pod_object import Named
from berth.model.quantity import Quantity, to_nanos
from berth.model.taints import Toleration
from berth.planning.manifests.operators import templates
from berth.planning.manifests.operators.fields import Count, OperatorObject, Raw, Size, Strict
from berth.planning.manifests.operators.recipe import (
    GroupRecipe,
    PodSet,
    Recipe,
    Replica,
    by_labels,
    pod_group,
)
from berth.planning.manifests.operators.spark_conf import SparkConf
from berth.planning.manifests.reading import decode, within
from berth.planning.manifests.schema import (
    Template,
    WrittenAffinity,
    WrittenContainer,
    WrittenResources,
    WrittenVolume,
)
from berth.planning.manifests.validation import check_pod_spec, check_quantities

_APP_NAME = "sparkoperator.k8s.io/app-name"
_IDENTITY = by_labels(_APP_NAME, "spark-role")
_CONTAINERS = {"driver": "spark-kubernetes-driver", "executor": "spark-kubernetes-executor"}
_INSTANCES = "spark.executor.instances"


class _Gpu(Strict, frozen=True):
    name: str
    quantity: Count


class _SparkPod(Strict, frozen=True):
    template: Raw = {}
    pod_name: str | None = None
    instances: Count | None = None
    cores: Size | None = None
    core_request: str | None = None
    memory: str | None = None
    memory_overhead: str | None = None
    gpu: _Gpu | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    affinity: WrittenAffinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    scheduler_name: str = ""
    priority_class_name: str = ""
    sidecars: tuple[WrittenContainer, ...] = ()
    init_containers: tuple[WrittenContainer, ...] = ()
    host_network: bool = False
    volume_mounts: tuple[Named, ...] = ()


class _DynamicAllocation(Strict, frozen=True):
    enabled: bool = False
    initial_executors: Count | None = None
    min_executors: Count | None = None


class _BatchOptions(Strict, frozen=True):
    queue: str = ""
    priority_class_name: str = ""
    resources: dict[str, Quantity] = {}


class _SparkSpec(Strict, frozen=True):
    driver: _SparkPod
    executor: _SparkPod
    type: str = ""
    mode: str = "cluster"
    spark_conf: dict[str, str] = {}
    memory_overhead_factor: str | None = None
    dynamic_allocation: _DynamicAllocation = _DynamicAllocation()
    node_selector: dict[str, str] = {}
    volumes: tuple[WrittenVolume, ...] = ()
    batch_scheduler: str = ""
    batch_scheduler_options: _BatchOptions = _BatchOptions()
    suspend: bool = False


class _ApplicationState(Wire, frozen=True):
    state: str = ""


class _SparkStatus(Wire, frozen=True):
    application_state: _ApplicationState = _ApplicationState()


class SparkApplication(OperatorObject, frozen=True, kw_only=True):
    spec: _SparkSpec
    status: _SparkStatus = _SparkStatus()


def spark_application(app: SparkApplication) -> Recipe:
    name, spec, conf = app.metadata.name, app.spec, _conf(app.spec)
    gang = f"spark-{name}-pg" if spec.batch_scheduler == volcano.SCHEDULER_NAME else f"{name}-pg"
    driver = Replica(conf.text("spark.kubernetes.driver.pod.name") or f"{name}-driver", {}, gang)

    def executor(index: int) -> Replica:
        return Replica(f"{name}-exec-{index + 1}", {"spark-exec-id": str(index + 1)}, gang)

    # In the client modes, the driver is the process that submits.
    counts = {"driver": int(spec.mode in ("", "cluster"))}
    counts["executor"], count_field = _executors(conf)
    drivers, executors = (_template(app, conf, role) for role in counts)
    return Recipe(
        [
            PodSet(drivers, "spec.driver", counts["driver"], "spec.driver", lambda _: driver),
            PodSet(executors, "spec.executor", counts["executor"], count_field, executor),
        ],
        _IDENTITY,
        _group(spec, conf, counts) if spec.batch_scheduler else None,
        suspended=spec.suspend,
        finished=app.status.application_state.state in ("COMPLETED", "FAILED"),
    )


def _conf(spec: _SparkSpec) -> SparkConf:
    conf, dynamic = SparkConf(spec.spark_conf), spec.dynamic_allocation
    properties: list[tuple[str, Any, str]] = [
        (_INSTANCES, spec.executor.instances, "executor.instances"),
        ("spark.kubernetes.driver.pod.name", spec.driver.pod_name, "driver.podName"),
        (
            "spark.kubernetes.memoryOverheadFactor",
            spec.memory_overhead_factor,
            "memoryOverheadFactor",
        ),
    ]
    for role, pod in ("driver", spec.driver), ("executor", spec.executor):
        properties += [
            (f"spark.{role}.cores", pod.cores, f"{role}.cores"),
            (f"spark.kubernetes.{role}.request.cores", pod.core_request, f"{role}.coreRequest"),
            (f"spark.{role}.memory", pod.memory, f"{role}.memory"),
            (f"spark.{role}.memoryOverhead", pod.memory_overhead, f"{role}.memoryOverhead"),
        ]
    if dynamic.enabled:
        fields = {
            "dynamicAllocation.enabled": True,
            "dynamicAllocation.initialExecutors": dynamic.initial_executors,
            "dynamicAllocation.minExecutors": dynamic.min_executors,
        }
        properties += [(f"spark.{field}", value, field) for field, value in fields.items()]
    for key, value, field in properties:
        conf.set(key, value, f"spec.{field}")
    return conf


def _executors(conf: SparkConf) -> tuple[int, str]:
    """Their number at the start, and the field that sets it."""
    if not conf.is_on("spark.dynamicAllocation.enabled"):
        return conf.count(_INSTANCES, 1), conf.field(_INSTANCES)
    keys = ("spark.dynamicAllocation.initialExecutors", "spark.dynamicAllocation.minExecutors")
    return max((conf.count(key), conf.field(key)) for key in (_INSTANCES, *keys))


def _group(spec: _SparkSpec, conf: SparkConf, counts: dict[str, int]) -> GroupRecipe:
    """The operator asks for one member, and of the resources of all it gets only CPU right."""
    nanos = to_nanos(conf.count("spark.driver.cores", 1)) * counts["driver"]
    nanos += to_nanos(conf.cpu("executor")) * counts["executor"]
    resources, options = {"cpu": f"{nanos // 10**6}m"}, spec.batch_scheduler_options
    if spec.batch_scheduler != volcano.SCHEDULER_NAME:
        return pod_group(False, {}, 1, minResources=resources)
    check_quantities("spec.batchSchedulerOptions.resources", options.resources)
    return pod_group(
        True,
        {},
        1,
        minResources=options.resources or resources,
        queue=options.queue,
        priorityClassName=options.priority_class_name,
    )


def _template(app: SparkApplication, conf: SparkConf, role: str) -> Template:
    """The role's own template, with what Spark and then the operator's webhook lay over it."""
    spec, pod = app.spec, app.spec.driver if role == "driver" else app.spec.executor
    with within(f"spec.{role}.template"):
        template = decode(pod.template, Template)
    base, prefix = template.spec, f"spark.kubernetes.{role}"
    requests = {"cpu": conf.cpu(role), "memory": conf.memory(role, spec.type), **conf.devices(role)}
    if pod.gpu and pod.gpu.name and pod.gpu.quantity:
        requests[pod.gpu.name] = pod.gpu.quantity
    selectors = (
        base.node_selector | conf.under("spark.kubernetes.node.selector.") | spec.node_selector
    ) | (conf.under(f"{prefix}.node.selector.") | pod.node_selector)
    scheduler = conf.text(f"{prefix}.scheduler.name", conf.text("spark.kubernetes.scheduler.name"))
    mounted = {each.name for each in pod.volume_mounts}
    template = templates.with_spec(
        template,
        containers=(*_containers(base.containers, _CONTAINERS[role], requests), *pod.sidecars),
        init_containers=base.init_containers + pod.init_containers,
        node_selector=selectors,
        affinity=pod.affinity or base.affinity,
        tolerations=base.tolerations + pod.tolerations,
        scheduler_name=spec.batch_scheduler
        or pod.scheduler_name
        or scheduler
        or base.scheduler_name,
        priority_class_name=pod.priority_class_name or base.priority_class_name,
        host_network=pod.host_network or base.host_network,
        volumes=(*base.volumes, *(each for each in spec.volumes if each.name in mounted)),
    )
    with within(f"spec.{role}"):
        check_pod_spec(template.spec)
    labels = conf.under(f"{prefix}.label.") | app.metadata.labels | pod.labels
    labels |= {_APP_NAME: app.metadata.name, "spark-app-name": app.metadata.name}
    labels |= {"spark-role": role, "spark-app-selector": f"spark-{app.metadata.uid}"}
    annotations = conf.under(f"{prefix}.annotation.") | pod.annotations
    return templates.with_marks(template, labels, annotations)


def _containers(
    written: Sequence[WrittenContainer], name: str, requests: dict[str, Quantity]
) -> list[WrittenContainer]:
    """Spark's is the one of that name, or else the first. Limits play no part in placement."""
    ordered = sorted(written, key=lambda each: each.name != name)
    main, *others = ordered or [WrittenContainer(name=name)]
    own = main.resources
    return [
        replace(main, resources=WrittenResources(own.limits | own.requests | requests)),
        *others,
    ]
