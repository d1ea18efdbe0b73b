"""What one actor costs, and how many actors share a slow environment."""

import re
import subprocess
import sys
from functools import partial
from typing import Any

from benchmarks.faults import kill
from benchmarks.speed.trials import Benchmark, Results
from benchmarks.speed.workload import running, steps_per_second

MANY, STEP_SECONDS, ROUNDS, ROUND_STEPS = 64, 0.01, 8, 128
# Environments in a shard: the default, and the worst case, in which the policy runs for every single step.
ENVS_PER_SHARD = (4, 1)
_ANNOUNCEMENT = r"first step after (\S+) s"
_BARE = """
from benchmarks.speed.sleeping_env import StartTimingEnv
StartTimingEnv(0).step(0)
print(open("/proc/self/status").read())
"""


def sleeping(environment: str, shards: int, seconds: float = STEP_SECONDS) -> dict[str, Any]:
    return {
        "env": {"factory": f"benchmarks.speed.sleeping_env:{environment}", "kwargs": {"seconds": seconds}},
        "steps": 10**9,
        "shards": shards,
        "envsPerShard": 1,
        "policyLag": 1,
        "waitForAllActors": True,
        "algorithm": {"ppo": {"epochs": 4, "minibatchSize": 1024}},
    }


def one_actor() -> Results:
    """Measures an actor's start and memory. It replaces a killed actor, so the learner is already there."""
    with running(sleeping("StartTimingEnv", 1) | {"rolloutSteps": 8}, 1) as run:
        run.advance()
        kill(run, "actor-0")
        [seconds] = run.wait(lambda: re.findall(_ANNOUNCEMENT, run.log("actor-0"))[1:], "the first step", pause=0.2)
        run.advance()
        size = run.metrics("actor-0")["process_resident_memory_bytes"]
    return {"an actor, ms to its first step": float(seconds) * 1000, "an actor, MB": size / 1e6}


def bare_gymnasium() -> Results:
    output = subprocess.check_output([sys.executable, "-c", _BARE], text=True)
    [seconds], [kibibytes] = re.findall(_ANNOUNCEMENT, output), re.findall(r"VmRSS:\s*(\d+)", output)
    return {"Gymnasium, ms to its first step": float(seconds) * 1000, "Gymnasium, MB": int(kibibytes) * 1024 / 1e6}


def sleeping_actors(count: int, envs: int) -> Results:
    size = {"envsPerShard": envs, "rolloutSteps": ROUND_STEPS // envs, "steps": ROUNDS * count * ROUND_STEPS}
    return {_label(count, envs): steps_per_second(sleeping("SleepingEnv", count) | size, count)}


def _label(count: int, envs: int) -> str:
    return f"{count} sleeping, {envs} env(s) each, steps/s"


def ratios(measured: Results) -> Results:
    found = {
        f"an actor over bare Gymnasium, {what}": measured[f"an actor, {what}"] / measured[f"Gymnasium, {what}"]
        for what in ("ms to its first step", "MB")
    }
    for envs in ENVS_PER_SHARD:
        share = measured[_label(MANY, envs)] / (MANY * measured[_label(1, envs)])
        found[f"{MANY} sleeping, {envs} env(s) each, over {MANY} times one"] = share
    return found


_SLEEPING = [partial(sleeping_actors, count, envs) for envs in ENVS_PER_SHARD for count in (1, MANY)]
BENCHMARK = Benchmark("", [one_actor, bare_gymnasium, *_SLEEPING], ratios)
