"""The example whose simulator runs in another process. e2e/test_examples.py runs it as a native sidecar."""

import subprocess
import sys

import pytest

from benchmarks.faults import kill
from benchmarks.throttle import throttle as pause
from examples.sidecar.mooring import Mooring
from rollcast.spec.loader import load_job
from tests.helpers.faults import FREQUENT_CHECKPOINTS
from tests.helpers.ports import free_port
from tests.helpers.reference import final_policy
from tests.helpers.system import ROOT

pytestmark = pytest.mark.integration
EXAMPLE = ROOT / "examples/sidecar"


class SlowMooring(Mooring):
    def step(self, action):
        pause()
        return super().step(action)


@pytest.fixture
def restart_simulator(monkeypatch):
    monkeypatch.setenv("SIMULATOR_PORT", str(free_port()))
    running = []

    def restart(again=True):
        for process in running:
            process.kill()
            process.wait()
        running[:] = [subprocess.Popen([sys.executable, EXAMPLE / "simulator.py"])] if again else []

    restart()
    yield restart
    restart(again=False)


def test_an_endless_episode_survives_the_loss_of_its_simulator_and_of_the_learner(start, throttle, restart_simulator):
    env = {"factory": "tests.integration.test_sidecar:SlowMooring", "maxReplaySteps": 1}
    training = load_job(EXAMPLE / "job.yaml").spec.training.document(defaults=False) | {"env": env}
    run = start({"training": training | {"checkpoint": FREQUENT_CHECKPOINTS}, "actor": {"replicas": 2}}, throttled=True)
    run.wait(lambda: run.checkpoints and run.steps, "a checkpoint")
    restart_simulator()
    run.wait(lambda: " failed on job-actor-" in run.log("learner-0"), "a failed rollout")
    run.advance()
    kill(run, "learner-0")
    throttle.unlink()
    assert run.finish() == 0, run.output
    assert (run.status["reproducible"], run.policy) == (True, final_policy(training))
    assert run.status["progress"]["evalReturn"] > -40  # A boat that drifts gets about -250.
