"""Measures how long training stands still after a SIGKILL, beside how long it takes to start at all.

python -m benchmarks.recovery [--trials 5]
"""

import argparse
import os
import signal
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.local_run import LocalRun, write_job

TARGETS = {"actor killed, to two more updates": 1, "learner killed, to its next update": 10}
SPEC = {
    "training": {
        "env": {"id": "CartPole-v1"},
        "steps": 10**9,
        "shards": 4,
        "envsPerShard": 2,
        "rolloutSteps": 32,
        "algorithm": {"ppo": {"epochs": 20, "minibatchSize": 256}},
        "checkpoint": {"everySeconds": 1},
    }
}


def updates(run: LocalRun) -> float:
    """Returns the updates in the learner's metrics, which are fresher than the status, or -1 without them."""
    with suppress(OSError, IndexError):
        return run.metrics("learner-0").get("rollcast_updates_total", -1)
    return -1


def seconds_until_update(run: LocalRun, number: float, since: float) -> float:
    run.wait(lambda: updates(run) >= number, f"update {number}")
    return time.monotonic() - since


def trial(folder: Path) -> dict[str, float]:
    """Each trial starts a new job, because a second failure in a row would wait out a backoff."""
    start = time.monotonic()
    with LocalRun(write_job(folder / "job.yaml", SPEC), folder / "run") as run:
        seconds = {"launch to first update": seconds_until_update(run, 1, start)}
        seconds_until_update(run, 50, start)
        seconds["two updates, undisturbed"] = seconds_until_update(run, updates(run) + 2, time.monotonic())

        # It waits for two updates, because the next one may have had its rollouts before the kill.
        pid, start = run.pid("actor-0"), time.monotonic()
        os.kill(pid, signal.SIGKILL)
        seconds["actor killed, to two more updates"] = seconds_until_update(run, updates(run) + 2, start)

        run.wait(lambda: run.metrics("learner-0")["rollcast_live_peers:actor"] == 2, "the actor's return")
        pid, start = run.pid("learner-0"), time.monotonic()
        os.kill(pid, signal.SIGKILL)
        [step] = run.wait(lambda: run.resumed_at, "the resume")
        seconds["learner killed, to its next update"] = seconds_until_update(run, step // 256 + 1, start)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5)
    trials = []
    for _ in range(parser.parse_args().trials):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            trials.append(trial(Path(folder)))
    launch = statistics.median(seconds["launch to first update"] for seconds in trials)
    for name in trials[0]:
        values = [seconds[name] for seconds in trials]
        middle = statistics.median(values)
        print(
            f"{name:36} median {middle:.2f} s ({min(values):.2f} to {max(values):.2f}), {middle / launch:.2f} launches"
        )
    if missed := [name for name, limit in TARGETS.items() if max(seconds[name] for seconds in trials) > limit]:
        sys.exit(f"too slow: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
