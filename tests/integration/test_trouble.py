"""Trouble in a whole job is visible, and bounded."""

import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from functools import cached_property
from pathlib import Path

import pytest

import rollcast as package
from benchmarks.local_run import LocalRun, write_job
from tests.helpers.reference import final_policy, walk_training
from tests.helpers.system import ROOT, program
from tests.helpers.toy_envs import Walk

pytestmark = pytest.mark.integration
MODULE = "tests.integration.test_trouble"


class StuckOnce(package.CustomAlgorithm):
    """The first learner never returns from its second update."""

    def __init__(self, network):
        super().__init__(network)
        self.updates = 0

    def learn(self, batch):
        self.updates += 1
        if self.updates == 2 and os.environ["ROLLCAST_INCARNATION"] == "1":
            threading.Event().wait()
        return {}


class Forgetful(package.CustomAlgorithm):
    """It keeps state in its process, where no checkpoint finds it."""

    def learn(self, batch):
        os.environ["UPDATES"] = os.environ.get("UPDATES", "") + "x"
        self.network.policy[0].bias.data += len(os.environ["UPDATES"]) / 1000
        return {}


class SlowClose(Walk):
    """Closing it takes longer than the grace period of a process that is stopped."""

    @cached_property
    def marker(self):
        return Path(os.environ["TOY_DIR"], f"environment-{uuid.uuid4()}")

    def reset(self, **arguments):
        self.used = arguments["seed"] != 0
        if self.used:
            self.marker.touch()
        return super().reset(**arguments)

    def close(self):
        if self.used:
            time.sleep(3)
            self.marker.write_text("closed")


STUCK = walk_training(steps=256, algorithm={"custom": {"name": f"{MODULE}:StuckOnce"}})


def test_a_stuck_learner_shows_its_line_and_the_first_interrupt_ends_the_job(start):
    run = start({"training": STUCK})
    run.wait(lambda: run.status.get("reason") == "LearnerStalled", "the stall")
    assert "in learn: threading.Event().wait()" in run.status["message"]
    assert run.status["progress"]["stepsPerSecond"] == 0
    run.process.send_signal(signal.SIGINT)
    run.finish()
    assert "Stopping." in run.output and "stopped without a new checkpoint" in run.output
    assert run.status["phase"] == "Suspended"


def test_a_frozen_learner_is_restarted_after_its_timeout(start, throttle):
    training = walk_training(checkpoint={"everySeconds": 0.2})
    run = start({"training": training, "faultTolerance": {"learnerTimeoutSeconds": 6}}, throttled=True)
    run.wait(lambda: run.checkpoints, "a checkpoint")
    os.kill(run.pid("learner-0"), signal.SIGSTOP)
    throttle.unlink()
    assert run.finish() == 0, run.output
    assert "reached learnerTimeoutSeconds" in run.output
    assert run.policy == final_policy(training)


def test_a_memory_error_restarts_the_actor(start, throttle):
    run = start({"training": walk_training()}, fault="step:memory:1", throttled=True)
    run.wait(lambda: run.status.get("restarts"), "the restart")
    throttle.unlink()
    assert run.finish() == 0, run.output
    assert "job-learner-0" not in run.status["restarts"]
    assert (list(run.status["restarts"].values()), run.policy) == ([1], final_policy(walk_training()))


def test_every_environment_finishes_its_close(start, tmp_path):
    run = start({"training": walk_training(env={"factory": f"{MODULE}:SlowClose"}, shards=2, steps=64)})
    assert run.finish() == 0, run.output
    # There are two more if an actor is ready late, and a shard then moves to it.
    assert [marker.read_text() for marker in tmp_path.glob("environment-*")] in (["closed"] * 4, ["closed"] * 6)


def test_a_job_that_cannot_fit_fails_before_it_takes_the_memory(tmp_path):
    job = write_job(tmp_path / "job.yaml", {"training": walk_training(network={"hidden": [16384] * 8})})
    with LocalRun(job, tmp_path / "run", prefix=[program("prlimit"), f"--as={12 * 2**30}"]) as run:
        assert run.finish() == 1
    assert "lower spec.training.network.hidden" in run.output
    assert run.status["restarts"] == {}


def test_a_script_that_would_launch_itself_again_gets_an_error(tmp_path):
    (tmp_path / "script.py").write_text(
        "import gymnasium, rollcast\n"
        "def make(): return gymnasium.make('CartPole-v1')\n"
        "training = {'env': {'factory': 'script:make'}, 'steps': 64, 'algorithm': {'ppo': {}}}\n"
        "rollcast.run({'training': training}, 'run')\n"
    )
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, 'under `if __name__ == "__main__":`' in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("changes", "code", "text"),
    [
        ({}, 0, "Both runs have the same weights and metrics in all 256 steps"),
        ({"algorithm": {"custom": {"name": f"{MODULE}:Forgetful"}}}, 1, "first part at step 192, in the update"),
    ],
    ids=["exact", "forgetful"],
)
def test_check_training_says_where_a_disturbed_run_first_parts(rollcast, tmp_path, monkeypatch, changes, code, text):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    job = write_job(tmp_path / "job.yaml", {"training": walk_training(**changes)})
    result = rollcast("check", job, "--training", "--rounds", 4, "--episodes", 2)
    assert (result.returncode, text in result.stdout + result.stderr) == (code, True), result
