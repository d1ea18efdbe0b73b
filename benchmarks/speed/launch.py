"""From a new process to a saved policy, with the RL Baselines3 Zoo's settings. Neither side evaluates."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial

from benchmarks.speed import tasks, zoo_peers
from benchmarks.speed.trials import Benchmark, Results, use_all_cores
from benchmarks.speed.workload import finished, running

TASKS = {
    "PPO CartPole": tasks.PPO_CARTPOLE,
    "PPO LunarLander": tasks.PPO_LUNARLANDER,
    "DQN CartPole": tasks.DQN_CARTPOLE,
    "SAC Pendulum": tasks.SAC_PENDULUM,
}


def every_library(name: str, share: float) -> Results:
    task, seconds = TASKS[name], {}
    long = task in (tasks.PPO_LUNARLANDER, tasks.SAC_PENDULUM)
    training = task.training(round(task.training()["steps"] * share) if long else None)
    start = time.perf_counter()
    with running(training) as run:
        finished(run)
        seconds[f"{name}, Rollcast"], steps = time.perf_counter() - start, run.steps
    use_all_cores()
    for peer in zoo_peers.MODULES:
        with tempfile.TemporaryDirectory() as scratch:
            what = [peer, *training["algorithm"], training["env"]["id"], task.envs, task.theirs, task.threads, steps]
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-P", zoo_peers.__file__, json.dumps([*what, f"{scratch}/policy"])], check=True
            )
            seconds[f"{name}, {peer}"] = time.perf_counter() - start
    return seconds


def ratios(measured: Results) -> Results:
    fastest = {name: min(measured[f"{name}, {peer}"] for peer in zoo_peers.MODULES) for name in TASKS}
    return {f"{name}: against the faster of the two": fastest[name] / measured[f"{name}, Rollcast"] for name in TASKS}


def benchmark(share: float) -> Benchmark:
    """The two long tasks are run for only this share of the Zoo's steps."""
    return Benchmark("s", [partial(every_library, name, share) for name in TASKS], ratios)
