"""Which pod the files make."""

import io
import json

import pytest

from berth.cli.explain_inputs import read_question
from berth.config.presets import settings_from
from berth.model.documents import parse_documents
from berth.model.groups import GROUP_LABEL
from berth.model.meta import InputError
from berth.planning.explain.explanation import explain
from berth.planning.explain.unapplied import Unapplied
from berth.planning.snapshot import OfflineScheduler, Snapshot, kinds_read
from tests.support.manifests import manifest, node
from tests.support.operators import pytorch_job, replicas, spark, volcano_job

TEMPLATE = """
  template:
    metadata:
      labels: {app: web, scheduling.x-k8s.io/pod-group: web}
      annotations: {berth.scheduler/min-member: "2"}
    spec:
      schedulerName: berth
      tolerations:
      affinity:
      containers:
        - {name: app, image: app, resources: {limits: {cpu: 2.5}}, ports: null}
"""
JOB = "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: web-}\nspec:\n  parallelism: 2"
DEPLOYMENT = """apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  replicas: """


def applied_from(text, name="", kind=""):
    data = f"{text}\n---\n{json.dumps(node('a'))}".encode()
    files = Unapplied(parse_documents(io.BytesIO(data), "f", 1 << 20), name, "ns", kind)
    return files.applied_to(Snapshot(0), kinds_read(settings_from({})))


def answer_for(text):
    applied = applied_from(text)
    return explain(OfflineScheduler(applied.snapshot, settings_from({})), applied.subject)


@pytest.mark.parametrize(
    "text",
    [JOB + TEMPLATE, f"{DEPLOYMENT}2{TEMPLATE}", "\ufeff" + (JOB + TEMPLATE).replace("\n", "\r\n")],
    ids=["generateName", "Deployment", "saved on Windows"],
)
def test_a_workloads_gang_is_cured_by_one_patch_of_its_template(text):
    answer = answer_for(text)
    [action] = answer.suggestions[0].actions
    assert (answer.state, answer.gang, action.verb) == ("unapplied", "ns/web", "patch")
    assert action.patch == [
        {
            "op": "add",
            "path": "/spec/template/spec/containers/0/resources",
            "value": {"limits": {"cpu": 2.5}, "requests": {"cpu": "2"}},
        }
    ]


def beside_a_deployment(*names):
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "cron", "image": "c"}]}}
    spec = {"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}}
    jobs = (manifest("batch/v1", "CronJob", name, spec=spec) for name in names)
    return "\n---\n".join([*map(json.dumps, jobs), f"{DEPLOYMENT}1{TEMPLATE}"])


@pytest.mark.parametrize("name", ["", "web"])
def test_a_deployment_is_preferred_to_a_cron_job_and_a_note_says_so(name):
    applied = applied_from(beside_a_deployment("web"), name)
    assert applied.subject.origin.kind == "Deployment"
    assert (
        "This is about Deployment web, and not CronJob ns/web. "
        "For another, name it, as in `berth explain cronjob/web -n ns -f ...`."
    ) in applied.snapshot.notes


@pytest.mark.parametrize(("name", "kind"), [("nightly", ""), ("web", "cronjob")])
def test_the_cron_job_beside_it_can_be_named(name, kind):
    applied = applied_from(beside_a_deployment("web", "nightly"), name, kind)
    assert applied.subject.origin.kind == "CronJob"
    assert not any("This is about" in note for note in applied.snapshot.notes)


def test_among_two_plain_workloads_the_question_lists_the_cron_job_too():
    with pytest.raises(InputError, match=r"ns/web, Job ns/web- and CronJob ns/nightly\. Name one"):
        applied_from(f"{beside_a_deployment('nightly')}\n---\n{JOB}{TEMPLATE}")


def test_a_workload_with_no_pods_is_refused():
    with pytest.raises(InputError, match="Deployment web: it would run no pod"):
        answer_for(f"{DEPLOYMENT}0{TEMPLATE}")


def chosen_among_namesakes(tmp_path, argument, namespace):
    """The scheduler name of each workload says which it is."""
    workloads = [
        {
            "kind": kind,
            "metadata": {"name": "web", "namespace": own},
            "spec": {
                "template": {
                    "metadata": {"labels": {GROUP_LABEL: f"{own}-gang"}},
                    "spec": {"schedulerName": f"{kind} in {own}"},
                }
            },
        }
        for kind, own in [
            ("Deployment", "a"),
            ("Deployment", "b"),
            ("Job", "b"),
            ("StatefulSet", "podgroup"),
        ]
    ]
    (file := tmp_path / "all.json").write_text(json.dumps(workloads))
    asked = read_question(argument, namespace, [str(file)])
    return Unapplied(asked.documents, asked.name, asked.namespace or "default", asked.kind)


@pytest.mark.parametrize(
    ("argument", "namespace", "expected"),
    [
        ("web", "a", "Deployment in a"),
        ("a/web", None, "Deployment in a"),
        ("deployment.apps/web", "b", "Deployment in b"),
        ("jobs/web", None, "Job in b"),
        ("podgroup/b-gang", None, "Deployment in b"),
        ("podgroup/web", None, "StatefulSet in podgroup"),
    ],
)
def test_kind_and_namespace_tell_namesakes_apart(tmp_path, argument, namespace, expected):
    assert chosen_among_namesakes(tmp_path, argument, namespace).scheduler_name == expected


def test_a_gang_that_the_files_lack_is_named(tmp_path):
    with pytest.raises(InputError, match="no pod that names the gang other"):
        chosen_among_namesakes(tmp_path, "podgroup/other", None)


def test_namesakes_are_never_guessed_between(tmp_path):
    with pytest.raises(InputError, match=r"Deployment a/web and Deployment b/web\. Name one"):
        chosen_among_namesakes(tmp_path, "deployment/web", None)


OPERATED = {
    "the largest pod": (
        pytorch_job({"Master": replicas(cpu=1), "Worker": replicas(2, cpu=5)}),
        "w-worker-0",
        ("PyTorchJob", "/spec/pytorchReplicaSpecs/Worker/template/spec/containers/0/"),
    ),
    "a template in a list": (
        volcano_job(replicas(0), replicas(1, cpu=5)),
        "w-default1-0",
        ("Job", "/spec/tasks/1/template/spec/containers/0/"),
    ),
    "no template": (spark({"cores": 5}), "w-exec-1", ("Pod", "/spec/containers/0/")),
}


@pytest.mark.parametrize(("resource", "name", "patched"), OPERATED.values(), ids=OPERATED)
def test_an_operators_pod_is_explained_and_its_template_is_patched(resource, name, patched):
    answer = answer_for(json.dumps(resource))
    assert (answer.pod, answer.fits) == (f"default/{name}", False)
    action = answer.suggestions[0].actions[0]
    [edit] = action.patch
    assert (action.kind, edit["path"].removesuffix("resources")) == patched


def test_an_operators_resource_says_whose_configuration_to_use():
    data = io.BytesIO(json.dumps(spark(batchScheduler="batch")).encode())
    assert Unapplied(parse_documents(data, "f", 1 << 20), "", "ns").scheduler_name == "batch"


def test_a_suspended_resource_is_said_to_be_so():
    with pytest.raises(InputError, match="SparkApplication w: it is suspended"):
        answer_for(json.dumps(spark(suspend=True)))
