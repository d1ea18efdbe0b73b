"""A run of release 0.1.0 resumes with all of its state, and says that its arithmetic has changed."""

import os
import shutil
import signal
import subprocess

import numpy as np
import pytest

from benchmarks.local_run import write_job
from benchmarks.throttle import THROTTLE
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import checkpoint_paths, newest_checkpoint
from rollcast.training.learner.state import TrainingState
from tests.helpers.reference import (
    CURRICULUM,
    HARBOUR,
    IMPALA,
    PRIORITIZED_DQN,
    SAC,
    TICTACTOE,
    walk_training,
)
from tests.helpers.releases import RELEASED_ROLLCAST, released_environment, released_rollcast
from tests.helpers.system import wait_until

pytestmark = pytest.mark.integration

COMMON = {
    "steps": 640,
    "normalize": {"observations": True, "rewards": True},
    "evaluation": {"everySteps": 128, "episodes": 2},
    "checkpoint": {"everySeconds": 1e-9, "keep": 100},
}
PPO = {"ppo": {"epochs": 3, "minibatchSize": 24, "entropyCoefficient": 0.01, "learningRate": {"start": 0.01, "end": 0}}}
IMAGES = {
    "env": {
        "factory": "tests.helpers.space_envs:RandomObservations",
        "kwargs": {"observations": "cameras", "actions": "everything"},
    },
    "network": {"convolutions": [{"channels": 4}], "imageFeatures": 16, "hidden": [16]},
}
JOBS = {
    "ppo": {"env": {"id": "CartPole-v1"}, "algorithm": PPO, "policyLag": 1},
    "ppo-lstm": {"env": {"id": "Pendulum-v1"}, "algorithm": PPO, "network": {"lstm": 8, "hidden": [16]}},
    "ppo-images": IMAGES | {"algorithm": PPO},
    "impala": {"algorithm": IMPALA, "rewardClip": {"max": 0.5}},
    "dqn": {"algorithm": PRIORITIZED_DQN},
    "sac": {"env": {"id": "Pendulum-v1"}, "algorithm": SAC},
    "many-agents": {"env": HARBOUR, "algorithm": PPO, "agents": {"share": False}},
    "turns-dqn": {"env": TICTACTOE, "algorithm": PRIORITIZED_DQN, "agents": {"share": False}},
    "own-algorithm": CURRICULUM | {"algorithm": {"custom": {"name": "tests.helpers.custom_models:StatefulAlgorithm"}}},
    "two-learners": {"algorithm": PPO},
}


REPEATS = ("ppo-lstm", "impala", "turns-dqn", "two-learners")


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.repeat] * (name in REPEATS)) for name in JOBS])
def test_a_run_of_the_release_opens_whole_and_resumes(start, tmp_path, name):
    learners = 2 if name == "two-learners" else 1
    spec = {"training": walk_training(**COMMON | JOBS[name]), "learner": {"replicas": learners}}
    old = tmp_path / "old"
    options = ["--debug"] if learners == 1 else []  # It is faster, and gives the same weights.
    done = released_rollcast("run", write_job(tmp_path / "old.yaml", spec), "--out", old, *options)
    assert done.returncode == 0, done.stdout + done.stderr

    # The folder as it was half way through, with evaluations pending.
    unfinished = shutil.copytree(old, tmp_path / "unfinished")
    for path in [unfinished / "policy.safetensors", *(p for p in checkpoint_paths(unfinished) if int(p.stem) > 320)]:
        path.unlink()

    saved = newest_checkpoint(unfinished)[0]
    state = TrainingState.from_checkpoint(Training.model_validate(spec["training"]), saved, {})
    again = state.to_checkpoint().arrays
    # A user's algorithm is now saved with more detail, so its arrays have other numbers.
    for key in (key for key in saved.arrays if "/custom." not in key):
        assert np.array_equal(again[key], saved.arrays[key]), key

    run = start(spec, out=unfinished)
    assert run.finish() == 0, run.output
    assert (run.resumed_at, run.steps) == ([320], 640)
    assert "up to step 320 by an earlier release" in run.status["reproducibleReason"]

    policy, run = (old / "policy.safetensors").read_bytes(), start(spec, *options, out=old)
    assert (run.finish(), run.status["reproducible"], run.policy) == (0, True, policy), run.output


def test_a_run_of_the_release_that_was_interrupted_resumes_and_learns(start, tmp_path, throttle):
    spec, out = {"training": walk_training(algorithm=PRIORITIZED_DQN, policyLag=1, steps=12_800)}, tmp_path / "run"
    throttle.touch()
    command = [*RELEASED_ROLLCAST, "run", write_job(tmp_path / "old.yaml", spec), "--out", out]
    with subprocess.Popen(command, env=released_environment(**{THROTTLE: os.fspath(throttle)})) as old:
        try:
            wait_until(lambda: checkpoint_paths(out), "a checkpoint", timeout=180)
        finally:
            old.send_signal(signal.SIGINT)
    throttle.unlink()
    run = start(spec)
    assert run.finish() == 0, run.output
    assert 0 < run.resumed_at[0] < 12_800
    assert run.rows[-1]["meanReturn"] > 20
