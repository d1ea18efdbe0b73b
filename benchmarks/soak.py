"""Watches the memory of a job while one of its actors is killed every few seconds.

python -m benchmarks.soak [--minutes 20]
"""

import argparse
import os
import signal
import tempfile
import time
from itertools import cycle
from pathlib import Path

from benchmarks.local_run import LocalRun, write_job
from benchmarks.speed.actors import sleeping

KILL_SECONDS, SAMPLES = 4, 5
# An actor that keeps failing waits a minute for its restart, so this many take turns.
VICTIMS = 18
SPEC = {
    "training": sleeping("Sleeper", VICTIMS + 1, 0.002) | {"rolloutSteps": 16, "checkpoint": {"everySeconds": 5}},
    "actor": {"replicas": VICTIMS + 1},
    "faultTolerance": {"maxRejoinTimes": 1000},
}


def megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=20)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        run = LocalRun(write_job(Path(scratch, "job.yaml"), SPEC), Path(scratch, "run"))
        with run:
            run.advance()
            pids = {"learner": run.pid("learner-0"), "spared actor": run.pid("actor-0"), "supervisor": run.process.pid}
            victims, kills, start, first = cycle(range(1, VICTIMS + 1)), 0, time.monotonic(), dict[str, float]()
            for sample in range(1, SAMPLES + 1):
                while time.monotonic() < start + 60 * minutes * sample / SAMPLES:
                    os.kill(run.pid(f"actor-{next(victims)}"), signal.SIGKILL)
                    kills += 1
                    time.sleep(KILL_SECONDS)
                sizes = {name: megabytes(pid) for name, pid in pids.items()}
                first = first or sizes
                shown = ", ".join(f"{name} {size:.1f} MB ({size / first[name]:.3f}x)" for name, size in sizes.items())
                print(f"{minutes * sample / SAMPLES:g} min, {kills} kills, {run.steps:,} steps: {shown}", flush=True)
            print(f"reproducible: {run.status['reproducible']}")


if __name__ == "__main__":
    main()
