"""Trains the Pong example, interrupts it half way, and resumes it. It needs the extra `atari`.

python -m benchmarks.pong [--steps 50000]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.local_run import LocalRun, write_job
from rollcast.spec.loader import load_job

EXAMPLE = Path(__file__).parent.parent / "examples/pong.yaml"


def interrupted_run(folder: Path, steps: int) -> LocalRun:
    """Interrupts a run and resumes it. Returns the resumed run, once that has ended."""
    spec = load_job(EXAMPLE, [f"spec.training.steps={steps}"]).spec.document()
    job = write_job(folder / "job.yaml", spec)
    with LocalRun(job, folder / "run") as run:
        while run.steps < steps // 2:
            run.advance()
        run.process.terminate()
        run.finish()
    with LocalRun(job, folder / "run") as run:
        while run.process.poll() is None and run.steps < steps:
            run.advance()
        run.finish()
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=50_000)
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as scratch:
        run = interrupted_run(Path(scratch), steps)
        status, last = run.status, run.rows[-1]
        print(
            f"{status['phase']} at step {last['steps']:,}, after resuming from {run.resumed_at}; "
            f"reproducible: {status['reproducible']}; return {last['meanReturn']} over {last['episodes']} games"
        )


if __name__ == "__main__":
    main()
