"""`rollcast submit`, `status`, `logs` and `fetch`, as far as they go without a kubelet."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.client import ROOT, custom_program_spec
from tests.cluster.pod_statuses import exited, set_pod_status

pytestmark = pytest.mark.usefixtures("operator")

CARTPOLE = str(ROOT / "examples/cartpole.yaml")


@pytest.fixture
def rollcast(namespace, tmp_path):
    def run(*arguments, code=0, program=("rollcast",), **environment):
        environment = (
            namespace.environment
            | {"PATH": f"{Path(sys.executable).parent}:{namespace.environment['PATH']}"}
            | environment
        )
        command = [*program, *arguments, "-n", namespace.namespace]
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr if code else done.stdout

    return run


def test_a_sweep_over_seeds(rollcast, namespace):
    for seed, program in ((1, ["rollcast"]), (2, ["kubectl", "rollcast"])):
        changes = f"--set=metadata.name=seed-{seed}", f"--set=spec.training.seed={seed}"
        assert f"submitted seed-{seed}" in rollcast("submit", CARTPOLE, *changes, "--context=test", program=program)
    seeds = {name: job["spec"]["training"]["seed"] for name, job in namespace.find("trainingjobs").items()}
    assert seeds == {"seed-1": 1, "seed-2": 2}
    assert "a job named seed-2 exists" in rollcast("submit", CARTPOLE, *changes, code=1)
    assert "spec.training.seed" in rollcast("submit", CARTPOLE, "--set=spec.training.seed=-1", code=2)
    namespace.wait_status("seed-1", phase="Pending")
    assert "steps         0 of 100,000" in rollcast("status", "seed-1")


def test_the_status_of_a_failed_job_has_its_error_as_plain_text(rollcast, namespace, tmp_path):
    namespace.submit(custom_program_spec(actors=0))
    namespace.wait_pods("redis-1", "learner-0-1")
    set_pod_status(namespace, "job-learner-0-1", exited(64, "[bold]no such\x1b[2J file"))
    status = namespace.wait_status(phase="Failed")
    assert rollcast("status", "job").splitlines()[:2] == [
        "job: Failed (NotRestartable)",
        "  job-learner-0 exited with code 64: [bold]no such [2J file",
    ]
    assert json.loads(rollcast("status", "job", "--json")) == status
    assert "actor-7 has no pod" in rollcast("logs", "job", "-c", "actor-7", code=1)
    rollcast("fetch", "job")
    assert json.loads((tmp_path / "runs/job/status.json").read_text()) == status
    assert "runs/job exists" in rollcast("fetch", "job", code=2)


def test_a_reader_that_does_not_start_leaves_nothing_behind(rollcast, namespace, tmp_path):
    namespace.submit(custom_program_spec(storage={}, suspend=True))
    namespace.wait_status(phase="Suspended")
    assert "did not start" in rollcast("fetch", "job", "--timeout=1", "--out=copy", code=1)
    assert (namespace.find("pods"), list(tmp_path.iterdir())) == ({}, [])


def test_what_is_missing_is_named(rollcast):
    assert "there is no TrainingJob nothing in the namespace" in rollcast("status", "nothing", code=1)
    assert "nor a claim that one left" in rollcast("fetch", "nothing", code=1)
    assert "elsewhere" in rollcast("logs", "job", "--context=elsewhere", code=1)
    assert "kubectl is not on PATH" in rollcast("status", "job", code=1, PATH=str(Path(sys.executable).parent))
