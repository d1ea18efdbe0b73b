"""Jobs, settings and pods for the tests of the operator's pure parts."""

import json
import subprocess
from functools import cache

import yaml

from rollcast.lifecycle.components import Component, Role
from rollcast_operator.jobs import StoredJob
from rollcast_operator.manifests.pods import component_pod
from rollcast_operator.settings import Settings
from tests.cluster.client import CHART, training_job
from tests.helpers.system import program

CREATED = "2026-01-01T00:00:00Z"
TRAINING = {"env": {"id": "CartPole-v1"}, "steps": 1000, "algorithm": {"ppo": {}}}


@cache
def _render(values):
    command = [program("helm"), "template", "rollcast", CHART, "--namespace=system", "--values=-"]
    done = subprocess.run(command, input=values, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return [document for document in yaml.load_all(done.stdout, yaml.CSafeLoader) if document]


def render(kind, **values):
    return [document for document in _render(json.dumps(values)) if document["kind"] == kind]


def settings(**values):
    """As the chart gives them, so that its defaults are what is tested."""
    (deployment,) = render("Deployment", **values)
    return Settings.model_validate_json(deployment["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"])


def stored_job(spec, status=None, name="job", uid="0123abcd-0000", namespace="team"):
    document = training_job(name, spec) | {"status": status.document() if status else {}}
    document["metadata"] |= {"namespace": namespace, "uid": uid, "generation": 1, "creationTimestamp": CREATED}
    return StoredJob.read(document)


def pod_of(job, role="actor", **values):
    return component_pod(job, Component(job.name, Role(role), 0), 1, settings(**values))
