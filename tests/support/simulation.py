"""Ways to put manifests to the simulator."""

import json
import subprocess
import sys

from typer.testing import CliRunner

from berth.cli.main import app
from berth.config.presets import settings_from
from berth.model.documents import Document
from berth.model.kinds import PODS
from berth.model.pod_parsing import parse_pod
from berth.planning.manifests.apply import apply_manifests
from berth.planning.simulation.scenario import Scenario, WhatIfs
from berth.planning.snapshot import Snapshot, kinds_read
from tests.support.workloads import workload

SETTINGS = settings_from({})
KINDS = kinds_read(SETTINGS)


def deployment(name, replicas, **pod_options):
    return workload("Deployment", name, {"replicas": replicas}, **pod_options)


def owned(made, kind, owner_name):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": owner_name, "controller": True}
    made["metadata"]["ownerReferences"] = [owner]
    return made


def applied(*manifests, onto=None):
    documents = [Document(each, "in.yaml", n, n * 10) for n, each in enumerate(manifests, 1)]
    return apply_manifests(onto or Snapshot(1000.0), documents, KINDS)


def pods_of(*manifests):
    return {each.metadata.name: parse_pod(each) for each in applied(*manifests).of(PODS)}


def answer(*manifests, seed=0, settings=SETTINGS, **what_ifs):
    scenario = Scenario(applied(*manifests), WhatIfs(**what_ifs))
    return scenario.answer(settings, seed, lambda done, total: None)


def outcome(*manifests, **options):
    return answer(*manifests, **options).outcome


def simulated(*flags, stdin=()):
    """The command's JSON, without the cost of a process. `stdin` is text, or manifests."""
    text = stdin if isinstance(stdin, str) else json.dumps(list(stdin))
    arguments = ["simulate", "-f", "-", "-o", "json", *map(str, flags)]
    return json.loads(CliRunner().invoke(app, arguments, text, catch_exceptions=False).stdout)


def berth_simulate(*arguments, stdin=()):
    """The real command. `stdin` is manifests."""
    stdin = json.dumps(list(stdin)).encode()
    command = [sys.executable, "-m", "berth", "simulate", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    return done.returncode, done.stdout.decode(), done.stderr.decode()
