"""Sets `actor.autoscale` beside fixed numbers of actors: `python -m benchmarks.autoscale [--seconds 8]`.

The environment sleeps in each step, so that two cores can stand in for many. The slow learner sleeps in each update.
"""

import argparse
import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from gymnasium.envs.classic_control import CartPoleEnv

from benchmarks.local_run import ROLLCAST
from rollcast import LearnerTask, NaiveCommander
from rollcast.storage import filenames

ROOT = Path(__file__).parent.parent
SHARDS, ROLLOUT_STEPS, STEP_SECONDS, UPDATE_SECONDS = 8, 16, 0.005, 0.3
SETTLED_SECONDS = 12
"""The number of actors counts as chosen once it has stayed the same for this long."""


class SleepingCartPole(CartPoleEnv):
    def step(self, action: Any) -> Any:
        time.sleep(STEP_SECONDS)
        return super().step(action)  # type: ignore[no-untyped-call]


class SlowLearner(NaiveCommander):
    def get_learner_task(self) -> LearnerTask | None:
        if task := super().get_learner_task():
            time.sleep(UPDATE_SECONDS)
        return task


def job(actor: dict[str, Any], *, slow_learner: bool) -> dict[str, Any]:
    training = {
        "env": {"factory": "benchmarks.autoscale:SleepingCartPole"},
        "steps": 10**8,
        "shards": SHARDS,
        "envsPerShard": 1,
        "rolloutSteps": ROLLOUT_STEPS,
        "spotChecks": False,
        "algorithm": {"ppo": {"epochs": 1}},
        **({"policyLag": 1, "commander": {"name": "benchmarks.autoscale:SlowLearner"}} if slow_learner else {}),
    }
    identity = {"apiVersion": "rollcast.dev/v1alpha1", "kind": "TrainingJob", "metadata": {"name": "job"}}
    return identity | {"spec": {"training": training, "actor": actor}}


def measure(document: dict[str, Any], seconds: float) -> tuple[float, list[int]]:
    """Returns the steps a second once the number of actors has settled, and each number that the job has had."""
    with tempfile.TemporaryDirectory() as scratch:
        file, out = Path(scratch, "job.json"), Path(scratch, "run")
        file.write_text(json.dumps(document))
        command, environment = [ROLLCAST, "run", str(file), "--out", str(out)], os.environ | {"PYTHONPATH": str(ROOT)}
        actor, counts, changed_at = document["spec"]["actor"], list[int](), time.monotonic()
        wait = max(SETTLED_SECONDS, seconds + 4) if "autoscale" in actor else seconds + 4
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
            while not counts or time.monotonic() - changed_at < wait:
                assert process.poll() is None, "the job has ended"
                time.sleep(0.2)
                with suppress(FileNotFoundError):
                    status = json.loads((out / filenames.STATUS).read_text())
                    count = status.get("autoscale", {}).get("actors", actor["replicas"])
                    if status["progress"]["steps"] and counts[-1:] != [count]:
                        counts, changed_at = [*counts, count], time.monotonic()
            process.send_signal(signal.SIGINT)
        rows = [json.loads(line) for line in (out / filenames.METRICS).read_text().splitlines()]
    first = next(row for row in rows if row["seconds"] >= rows[-1]["seconds"] - seconds)
    return (rows[-1]["steps"] - first["steps"]) / (rows[-1]["seconds"] - first["seconds"]), counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=8, help="how long each rate is measured for")
    seconds = parser.parse_args().seconds
    for name, slow_learner, start in (("sleeping environment", False, 1), ("slow learner", True, SHARDS)):
        fixed = {n: measure(job({"replicas": n}, slow_learner=slow_learner), seconds)[0] for n in (1, 2, 3, 4, 8)}
        print(f"{name}, fixed: " + ", ".join(f"{count}: {rate:.0f} steps/s" for count, rate in fixed.items()))
        actor = {"replicas": start, "autoscale": {"min": 1, "max": 2 * SHARDS}}
        rate, counts = measure(job(actor, slow_learner=slow_learner), seconds)
        share = rate / max(fixed.values())
        print(f"{name}, autoscale: actors {counts}, {rate:.0f} steps/s, {share:.2f}x the best fixed number", flush=True)


if __name__ == "__main__":
    main()
