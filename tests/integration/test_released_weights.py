"""A job gives the policy that release 0.1.0 gave on this machine, and so does a run that 0.1.0 left unfinished."""

import os
import shutil
import signal
import subprocess

import pytest

from benchmarks.local_run import write_job
from benchmarks.throttle import THROTTLE
from rollcast.storage.checkpoints import checkpoint_paths
from tests.helpers.reference import (
    CURRICULUM,
    HARBOUR,
    IMPALA,
    PRIORITIZED_DQN,
    SAC,
    TICTACTOE,
    final_policy,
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


@pytest.mark.parametrize("name", JOBS)
def test_a_new_run_and_a_resumed_run_of_the_release_end_with_the_releases_policy(start, tmp_path, name):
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

    for out, resumed_at in ((tmp_path / "new", []), (unfinished, [320])):
        # One part of that job's actions lies off centre, which a new run would now correct.
        unscaled = ["--set", "spec.training.network.actionScaling=never"] * (name == "ppo-images" and not resumed_at)
        run = start(spec, *unscaled, out=out)
        assert run.finish() == 0, run.output
        assert (run.resumed_at, run.status["reproducible"]) == (resumed_at, True)
        for file in ("policy.safetensors", "best.safetensors"):
            assert (out / file).read_bytes() == (old / file).read_bytes(), file


def test_a_run_of_the_release_that_was_interrupted_resumes_to_the_same_policy(start, tmp_path, throttle):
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
    assert run.policy == final_policy(spec["training"])
