"""`actor.autoscale` in a local run."""

import json

import pytest

from benchmarks.autoscale import job
from tests.helpers.system import wait_until

pytestmark = pytest.mark.integration


def test_a_job_with_a_slow_environment_gets_another_actor(start, rollcast, tmp_path):
    start(job({"replicas": 1, "autoscale": {"max": 2}}, slow_learner=False)["spec"])

    def components():
        file = tmp_path / "run/status.json"
        return json.loads(file.read_text())["components"] if file.exists() else {}

    wait_until(lambda: any(name.endswith("actor-1") for name in components()), "a second actor", timeout=120)
    assert "has spec.actor.autoscale" in rollcast("scale", tmp_path / "run", "--actors=1").stderr
