"""`rollcast run`: runs a job on this machine."""

import os
import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from rollcast.cli.common import EXIT_FAILED, EXIT_INTERRUPTED, JobFile, Overrides, fail, read_job
from rollcast.errors import UnfixableError
from rollcast.launcher.console import format_metric
from rollcast.lifecycle.launch import THREAD_VARIABLES
from rollcast.lifecycle.status import Phase, Status
from rollcast.spec.problems import JobError
from rollcast.storage import filenames


def run(
    job_file: JobFile,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The run folder. Give an existing one to resume its run. By default, a new one is made under runs/.",
        ),
    ] = None,
    overrides: Overrides = None,
    redis: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="The Redis server to use. By default, a private one is started "
            "if redis-server is on PATH. Without it, the run needs none.",
        ),
    ] = None,
    debug: Annotated[
        bool, typer.Option("--debug", help="Run the whole job in this process, so that breakpoint() works.")
    ] = False,
) -> None:
    """Run a job on this machine, with a process for each component."""
    job = read_job(job_file, overrides)
    if debug and job.spec.training:
        # These must be set before NumPy is imported, so that it computes as it would in a component.
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(job.spec.training.threads)))
    from rollcast.launcher.launch import launch

    start = time.monotonic()
    try:
        status, out = launch(job, job_file, out, redis, in_process=debug)
    except (UnfixableError, JobError) as error:
        fail(str(error))
    _print_outcome(status, out, time.monotonic() - start)


def _print_outcome(status: Status, out: Path, seconds: float) -> None:
    from rollcast.storage.checkpoints import checkpoint_paths

    progress, quoted = status.progress, shlex.quote(str(out))
    if status.phase is Phase.FAILED:
        fail(f"the job failed ({status.reason}): {status.message}\nLogs: {out / filenames.LOGS}", EXIT_FAILED)
    if status.phase is not Phase.SUCCEEDED:
        saved = checkpoint_paths(out)
        where = f", with a checkpoint at step {int(saved[-1].stem):,}" if saved else ""
        print(f"Interrupted{where}. To go on, run it again with --out {quoted}")
        raise typer.Exit(EXIT_INTERRUPTED)
    returns = {"mean return": progress.mean_return, "evaluation return": progress.eval_return}
    parts = [f"{progress.steps:,} steps"] if progress.steps else []
    parts += [f"{name} {format_metric(value)}" for name, value in returns.items() if value is not None]
    print(f"Succeeded in {seconds:.1f} s" + (f": {', '.join(parts)}" if parts else ""))
    if (out / filenames.POLICY).exists():
        if (out / filenames.CURVE).exists():
            print(f"Curve: {out / filenames.CURVE}")
        print(f"Policy: {out / filenames.POLICY}\nScore it with: rollcast evaluate {quoted}")
    else:
        print(f"Logs: {out / filenames.LOGS}")
