"""Watches the memory of an async job whose learner is far slower than its actors.

python -m benchmarks.memory [--seconds 120]
"""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.local_run import LocalRun, write_job

COMPONENTS = ("learner-0", "actor-0", "actor-1")
SAMPLES = 4
# Each rollout takes the actor a few milliseconds, and the learner 128 gradient steps.
TRAINING = {
    "env": {"id": "CartPole-v1"},
    "steps": 10**9,
    "mode": "async",
    "rolloutSteps": 32,
    "algorithm": {"dqn": {"updatesPerStep": 1, "learningStarts": 0, "bufferSize": 1000}},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=120)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as scratch:
        job = write_job(Path(scratch, "job.yaml"), {"training": TRAINING})
        with LocalRun(job, Path(scratch, "run")) as run:
            run.advance()
            first: list[float] = []
            for sample in range(1, SAMPLES + 1):
                time.sleep(seconds / SAMPLES)
                learner, *actors = readings = [run.metrics(name) for name in COMPONENTS]
                sizes = [reading["process_resident_memory_bytes"] for reading in readings]
                first = first or sizes
                shown = zip(COMPONENTS, sizes, first, strict=True)
                ahead = sum(actor["rollcast_actor_steps_total"] for actor in actors) - learner["rollcast_steps_total"]
                print(
                    f"{sample * seconds / SAMPLES:.0f} s: {learner['rollcast_steps_total']:,.0f} steps learned from, "
                    f"{ahead:,.0f} more collected; "
                    + ", ".join(f"{name} {size / 1e6:.1f} MB ({size / start:.3f}x)" for name, size, start in shown)
                )


if __name__ == "__main__":
    main()
