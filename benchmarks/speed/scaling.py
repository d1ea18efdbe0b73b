"""The learner's CPU time with ten times the actors, the steps or the weights."""

import time
from functools import partial
from typing import Any

from benchmarks.speed.actors import sleeping
from benchmarks.speed.trials import Benchmark, Results
from benchmarks.speed.workload import running

SECONDS, FEW = 4, 5
# One gradient step on few rows, so that what is left is the learner's work for each actor.
_LIGHT = {"rolloutSteps": 8, "algorithm": {"ppo": {"epochs": 1, "minibatchSize": 10**6}}}
CASES: dict[str, tuple[int, dict[str, Any]]] = {
    f"{FEW} actors": (FEW, _LIGHT),
    f"{10 * FEW} actors": (10 * FEW, _LIGHT),
    "1,024 steps": (1, {"envsPerShard": 8}),
    "10,240 steps": (1, {"envsPerShard": 80}),
    "91,000 weights": (1, {"envsPerShard": 8, "network": {"hidden": [210, 210]}}),
}


def round_cost(name: str) -> Results:
    actors, changes = CASES[name]
    with running(sleeping("SleepingEnv", actors, 0) | changes, actors) as run:
        run.advance()
        run.advance()
        first = run.metrics("learner-0")
        time.sleep(SECONDS)
        last = run.metrics("learner-0")
    seconds, rounds = (last[key] - first[key] for key in ("process_cpu_seconds_total", "rollcast_updates_total"))
    return {f"a round of {name}": seconds / rounds * 1000}


def ratios(measured: Results) -> Results:
    few, many, small, long, wide = measured.values()
    return {
        "10 times the actors, times the cost": many / few,
        "10 times the steps, times the cost": long / small,
        "10 times the weights, times the cost": wide / small,
        "each further actor, ms a round": (many - few) / (9 * FEW),
        "each further step, us": (long - small) / (9 * 1024) * 1000,
    }


BENCHMARK = Benchmark("ms", [partial(round_cost, name) for name in CASES], ratios, ratio_unit="")
