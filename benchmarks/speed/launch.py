"""From a new process to a saved policy, with the RL Baselines3 Zoo's settings. Neither side evaluates."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.speed.trials import Benchmark, Results
from benchmarks.speed.workload import finished, running
from rollcast.spec.loader import load_job

ROOT = Path(__file__).parents[2]
WIDE = {"net_arch": [256, 256]}
PEER = """
import json, sys
import stable_baselines3
from stable_baselines3.common.env_util import make_vec_env
algorithm, env, envs, steps, settings, file = json.loads(sys.argv[1])
falling = {name: lambda left, start=value[0]: start * left for name, value in settings.items() if type(value) is list}
model = getattr(stable_baselines3, algorithm)("MlpPolicy", make_vec_env(env, envs), device="cpu", **settings | falling)
model.learn(steps).save(file)
"""


class Task(NamedTuple):
    job: str
    envs: int
    theirs: dict[str, Any]
    """A value in a list is a schedule that falls from that value to 0."""
    changes: tuple[str, ...] = ()
    long: bool = False


TASKS = {
    "PPO CartPole": Task(
        "examples/cartpole.yaml",
        8,
        {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
        | {"learning_rate": [1e-3], "clip_range": [0.2]},
    ),
    "PPO LunarLander": Task(
        "benchmarks/jobs/ppo-lunarlander.yaml",
        16,
        {"n_steps": 1024, "batch_size": 64, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01},
        long=True,
    ),
    "DQN CartPole": Task(
        "benchmarks/jobs/dqn-cartpole.yaml",
        1,
        {"learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000}
        | {"target_update_interval": 10, "train_freq": 256, "gradient_steps": 128, "policy_kwargs": WIDE}
        | {"exploration_fraction": 0.16, "exploration_final_eps": 0.04},
        ("spec.training.algorithm.dqn.double=false", "spec.training.algorithm.dqn.nStep=1"),
    ),
    "SAC Pendulum": Task(
        "benchmarks/jobs/sac-pendulum.yaml", 1, {"learning_rate": 1e-3, "policy_kwargs": WIDE}, long=True
    ),
}


def both(name: str, share: float) -> Results:
    task = TASKS[name]
    training = load_job(ROOT / task.job, task.changes).spec.training
    assert training
    steps = round(training.steps * share) if task.long else training.steps
    training = training.model_copy(update={"steps": steps, "evaluation": None})
    start = time.perf_counter()
    with running(training.document()) as run:
        finished(run)
    middle = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        what = [training.algorithm.name.upper(), training.env.id, task.envs, training.total_steps, task.theirs]
        subprocess.run([sys.executable, "-c", PEER, json.dumps([*what, f"{scratch}/policy"])], check=True)
    return {f"{name}, Rollcast": middle - start, f"{name}, Stable-Baselines3": time.perf_counter() - middle}


def ratios(measured: Results) -> Results:
    return {
        f"{name}: our speed over theirs": measured[f"{name}, Stable-Baselines3"] / measured[f"{name}, Rollcast"]
        for name in TASKS
    }


def benchmark(share: float) -> Benchmark:
    """The long tasks are run for only this share of the Zoo's steps."""
    return Benchmark("s", [partial(both, name, share) for name in TASKS], ratios)
