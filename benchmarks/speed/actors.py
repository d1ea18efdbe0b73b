"""What one actor costs, and how many actors share a slow environment."""

import re
import subprocess
import sys
from functools import partial
from typing import Any

from benchmarks.faults import kill
from benchmarks.speed.contest import Contest, Scores
from benchmarks.speed.workload import running, steps_per_second

MANY, STEP_SECONDS, ROUNDS = 64, 0.01, 8
_ANNOUNCEMENT = r"first step after (\S+) s"
_BARE = """
from benchmarks.speed.sleeper import Announcer
Announcer(0).step(0)
print(open("/proc/self/status").read())
"""


def sleeping(environment: str, shards: int, seconds: float = STEP_SECONDS) -> dict[str, Any]:
    return {
        "env": {"factory": f"benchmarks.speed.sleeper:{environment}", "kwargs": {"seconds": seconds}},
        "steps": 10**9,
        "shards": shards,
        "envsPerShard": 1,
        "policyLag": 1,
        "waitForAllActors": True,
        "algorithm": {"ppo": {"epochs": 4, "minibatchSize": 1024}},
    }


def one_actor() -> Scores:
    """It replaces a killed one, so the learner is already there."""
    with running(sleeping("Announcer", 1) | {"rolloutSteps": 8}, 1) as run:
        run.advance()
        kill(run, "actor-0")
        [seconds] = run.wait(lambda: re.findall(_ANNOUNCEMENT, run.log("actor-0"))[1:], "the first step", pause=0.2)
        run.advance()
        size = run.metrics("actor-0")["process_resident_memory_bytes"]
    return {"an actor, ms to its first step": float(seconds) * 1000, "an actor, MB": size / 1e6}


def bare_gymnasium() -> Scores:
    output = subprocess.check_output([sys.executable, "-c", _BARE], text=True)
    [seconds], [kibibytes] = re.findall(_ANNOUNCEMENT, output), re.findall(r"VmRSS:\s*(\d+)", output)
    return {"Gymnasium, ms to its first step": float(seconds) * 1000, "Gymnasium, MB": int(kibibytes) * 1024 / 1e6}


def sleepers(count: int) -> Scores:
    training = sleeping("Sleeper", count) | {"steps": ROUNDS * count * 128}
    return {f"{count} sleeping, steps/s": steps_per_second(training, count)}


def ratios(scores: Scores) -> Scores:
    return {
        **{
            f"an actor over bare Gymnasium, {what}": scores[f"an actor, {what}"] / scores[f"Gymnasium, {what}"]
            for what in ("ms to its first step", "MB")
        },
        f"{MANY} sleeping, over {MANY} times one": scores[f"{MANY} sleeping, steps/s"]
        / (MANY * scores["1 sleeping, steps/s"]),
    }


CONTEST = Contest("", [one_actor, bare_gymnasium, partial(sleepers, 1), partial(sleepers, MANY)], ratios)
