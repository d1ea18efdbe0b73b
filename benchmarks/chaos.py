"""Runs jobs under seeded schedules of faults, and compares each with a quiet run on one actor.

python -m benchmarks.chaos [--schedules 100] [--first 0] [--parallel 2]
"""

import argparse
import re
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.faults import FAULTS, kill_actor
from benchmarks.local_run import HangError, LocalRun, write_job
from benchmarks.throttle import THROTTLE
from rollcast.storage.checkpoints import newest_checkpoint

ENVIRONMENTS = ("CartPole-v1", "Pendulum-v1", "LunarLander-v3", "BipedalWalker-v3")
HARBOUR, TICTACTOE = "examples.many_agents.harbour:Harbour", "pettingzoo.classic.tictactoe.tictactoe:raw_env"
AGENTS: dict[str, dict[str, Any]] = {
    HARBOUR: {"critic": "state"},
    TICTACTOE: {"league": {"everySteps": 500, "size": 4}},
}
"""So PPO is MAPPO in the first, and in the second it has a league that often drops a snapshot."""
ROUNDS, ROUND_STEPS = 100, 128
# Each algorithm takes one gradient step in a round. The buffers are small, so that they wrap around.
_REPLAY = {"learningStarts": 0, "updatesPerStep": 1 / ROUND_STEPS, "bufferSize": 1000}
ALGORITHMS: dict[str, dict[str, Any]] = {
    "ppo": {"epochs": 1, "minibatchSize": 4 * ROUND_STEPS},
    "dqn": _REPLAY | {"dueling": True, "prioritized": True},
    "sac": _REPLAY,
    "td3": _REPLAY | {"explorationNoise": {"start": 0.3, "end": 0.1}},
    "custom": {"name": "benchmarks.user_code:Reinforce"},
}


@dataclass(frozen=True)
class Case:
    env: str
    policy_lag: int
    normalize: bool
    seed: int = 1
    algorithm: str = "ppo"
    inference: str = "local"
    user_network: bool = False

    def spec(self, actors: int) -> dict[str, Any]:
        schedule = {} if self.algorithm == "custom" else {"learningRate": {"start": 1e-3, "end": 0}}
        custom = {"custom": {"name": "benchmarks.user_code:FourierEncoder"}} if self.user_network else {}
        training = {
            # BipedalWalker keeps its physics world from one episode to the next.
            "env": {"factory": "benchmarks.throttle:make", "kwargs": {"id": self.env}}
            | {"freshEachEpisode": self.env.startswith("Bipedal")},
            "steps": ROUNDS * ROUND_STEPS,
            "seed": self.seed,
            "shards": 4,
            "envsPerShard": 2,
            "rolloutSteps": 16,
            "policyLag": self.policy_lag,
            "inference": self.inference,
            "algorithm": {self.algorithm: ALGORITHMS[self.algorithm] | schedule},
            "network": {"hidden": [32, 32]} | custom,
            "normalize": {"observations": self.normalize, "rewards": self.normalize},
            "evaluation": {"everySteps": 5 * ROUND_STEPS, "episodes": 1}
            | ({"episodes": 4, "opponents": ["random", "past"], "sample": True} if self.env == TICTACTOE else {}),
            "agents": AGENTS.get(self.env, {}),
            "checkpoint": {"everySeconds": 0.3},
        }
        return {"training": training, "actor": {"replicas": actors}, "faultTolerance": {"peerTimeoutSeconds": 2}}


def quiet_run(case: Case, folder: Path) -> LocalRun:
    folder.mkdir()
    with LocalRun(write_job(folder / "job.yaml", case.spec(1)), folder / "run") as run:
        if run.finish():
            raise AssertionError(run.output)
    return run


def chaotic_run(case: Case, schedule: int, folder: Path) -> LocalRun:
    """Injects every kind of fault, and kills one more actor, in an order seeded by `schedule`. Raises HangError."""
    folder.mkdir()
    random, throttle = Random(schedule), folder / "throttle"
    throttle.touch()
    with LocalRun(write_job(folder / "job.yaml", case.spec(3)), folder / "run", env={THROTTLE: str(throttle)}) as run:
        run.wait(lambda: run.checkpoints, "the first checkpoint")
        for fault in random.sample([*FAULTS, kill_actor], len(FAULTS) + 1):
            fault(run, random)
            if random.random() < 0.5:  # Otherwise the next fault strikes during the recovery.
                run.advance()
        throttle.unlink()
        run.finish()
    return run


def defects(run: LocalRun, quiet: LocalRun) -> Counter[str]:
    if run.process.returncode:
        return Counter(failures=1)
    final, expected = newest_checkpoint(run.out)[0], newest_checkpoint(quiet.out)[0]
    assert final
    assert expected
    # TD3's policy takes fewer steps than its critics.
    counts = [int(count) for name, count in final.arrays.items() if re.search(r"steps\.(policy|critic)\.0\.bias", name)]
    rounds = max(counts) if counts else int(run.rows[-1]["ownUpdates"])
    surplus = (rounds - ROUNDS) * ROUND_STEPS  # By the count of the optimizer, or of the user's algorithm.
    steps = [row["steps"] for row in run.rows]
    same = [
        run.policy == quiet.policy,
        (run.out / "best.safetensors").read_bytes() == (quiet.out / "best.safetensors").read_bytes(),
        {name: a.tobytes() for name, a in final.arrays.items()} == {n: a.tobytes() for n, a in expected.arrays.items()},
        _without_times(run.rows) == _without_times(quiet.rows),
        (run.out / "evaluations.jsonl").read_bytes() == (quiet.out / "evaluations.jsonl").read_bytes(),
        run.status["reproducible"],
    ]
    return +Counter(
        {
            "mismatches": int(not all(same)),
            "lost steps": max(-surplus, ROUNDS * ROUND_STEPS - steps[-1]),
            "repeated steps": max(surplus, 0) + sum(later <= earlier for earlier, later in pairwise(steps)),
        }
    )


def _without_times(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [row | {"seconds": None, "stepsPerSecond": None} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first schedule's number, to repeat one that failed")
    parser.add_argument("--parallel", type=int, default=2)
    options = parser.parse_args()
    cases = [Case(env, lag, normalize=True) for lag, env in product((0, 1), ENVIRONMENTS)]
    cases += [Case(env, index % 2, normalize=False) for index, env in enumerate(ENVIRONMENTS)]
    for lag, (env, replaying) in product((0, 1), zip(ENVIRONMENTS, ("dqn", "sac") * 2, strict=True)):
        cases.append(Case(env, lag, bool(lag), algorithm=replaying, inference="remote" if lag else "local"))
    cases += [
        Case("CartPole-v1", 0, normalize=False, user_network=True),
        Case("CartPole-v1", 1, normalize=True, algorithm="dqn", user_network=True),
        Case("Pendulum-v1", 0, normalize=True, algorithm="sac", inference="remote", user_network=True),
        Case("LunarLander-v3", 0, normalize=True, algorithm="custom"),
        Case("Pendulum-v1", 1, normalize=False, algorithm="custom", user_network=True),
        Case("Pendulum-v1", 0, normalize=False, algorithm="td3"),
        Case("BipedalWalker-v3", 1, normalize=True, algorithm="td3", inference="remote"),
        Case(HARBOUR, 0, normalize=True),
        Case(HARBOUR, 1, normalize=False, inference="remote"),
        Case(TICTACTOE, 0, normalize=False, inference="remote"),
        Case(TICTACTOE, 1, normalize=True),
    ]
    schedules = range(options.first, options.first + options.schedules)
    needed = list(dict.fromkeys(cases[schedule % len(cases)] for schedule in schedules))
    root = Path(tempfile.mkdtemp(prefix="chaos-"))

    def trial(schedule: int) -> Counter[str]:
        case, folder = cases[schedule % len(cases)], root / str(schedule)
        try:
            found = defects(chaotic_run(case, schedule, folder), quiet[case])
        except HangError as error:
            print(error)
            found = Counter(hangs=1)
        print(f"schedule {schedule}: {case}: {f'{dict(found)}, in {folder}' if found else 'identical'}", flush=True)
        if not found:
            shutil.rmtree(folder)
        return found

    with ThreadPoolExecutor(options.parallel) as pool:
        runs = pool.map(quiet_run, needed, [root / f"quiet-{index}" for index in range(len(needed))])
        quiet = dict(zip(needed, runs, strict=True))
        totals = sum(pool.map(trial, schedules), Counter[str]())
    names = ("hangs", "failures", "mismatches", "lost steps", "repeated steps")
    print(f"{options.schedules} schedules: " + ", ".join(f"{totals[name]} {name}" for name in names))
    if totals:
        sys.exit(1)
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
