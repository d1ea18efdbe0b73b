"""`rollcast run`: runs a job or a sweep on this machine."""

import os
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollcast.cli.common import EXIT_FAILED, EXIT_INTERRUPTED, JobFile, Overrides, fail, read_job_or_sweep
from rollcast.errors import UnfixableError
from rollcast.launcher.console import describe_progress, format_metric, warn
from rollcast.lifecycle.launch import THREAD_VARIABLES
from rollcast.lifecycle.status import Phase
from rollcast.local.user_code import UserCode
from rollcast.spec.job import TrainingJob
from rollcast.storage import filenames

if TYPE_CHECKING:
    from rollcast.launcher.launch import LaunchOptions
    from rollcast.spec.sweep import TrainingSweep

_MAX_TRIALS_SHOWN = 20

RedisUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="The Redis server to use. By default, a private one is started "
        "if redis-server is on PATH. Without it, the run needs none.",
    ),
]
Debug = Annotated[bool, typer.Option("--debug", help="Run the whole job in this process, so that breakpoint() works.")]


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
    redis: RedisUrl = None,
    debug: Debug = False,
) -> None:
    """Run a job or a sweep on this machine, with a process for each component."""
    model = read_job_or_sweep(job_file, overrides)
    job = model if isinstance(model, TrainingJob) else model.job
    if debug:
        set_thread_variables(job)
    from rollcast.launcher.launch import LaunchOptions

    options = LaunchOptions(UserCode.of_job_file(job, job_file), out, redis, debug)
    if isinstance(model, TrainingJob):
        run_job(model, options)
    else:
        _run_sweep(model, options)


def set_thread_variables(job: TrainingJob) -> None:
    """For `--debug`. Call it before NumPy is imported, so that NumPy computes as it would in a component."""
    if job.spec.training:
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(job.spec.training.threads)))


def run_job(job: TrainingJob, options: "LaunchOptions") -> None:
    """Runs a job and prints its outcome. Unless it succeeds, that ends the command with an exit code."""
    from rollcast.launcher.launch import launch

    start = time.monotonic()
    try:
        status, out = launch(job, options)
    except UnfixableError as error:
        fail(str(error))
    progress, quoted, seconds = status.progress, shlex.quote(str(out)), time.monotonic() - start
    if status.phase is Phase.FAILED:
        fail(f"the job failed ({status.reason}): {status.message}\nLogs: {out / filenames.LOGS}", EXIT_FAILED)
    if status.phase is not Phase.SUCCEEDED:
        from rollcast.storage.checkpoints import checkpoint_paths

        saved = checkpoint_paths(out)
        where = f", with a checkpoint at step {int(saved[-1].stem):,}" if saved else ""
        print(f"Interrupted{where}. To go on, run it again with --out {quoted}")
        raise typer.Exit(EXIT_INTERRUPTED)
    print(f"Succeeded in {seconds:.1f} s" + (f": {result}" if (result := describe_progress(progress)) else ""))
    if (out / filenames.POLICY).exists():
        if (out / filenames.CURVE).exists():
            print(f"Curve: {out / filenames.CURVE}")
        print(f"Policy: {out / filenames.POLICY}\nScore it with: rollcast evaluate {quoted}")
    else:
        print(f"Logs: {out / filenames.LOGS}")


def _run_sweep(sweep: "TrainingSweep", options: "LaunchOptions") -> None:
    from rich.console import Console

    from rollcast.launcher.sweep_driver import launch_sweep
    from rollcast.launcher.sweep_table import describe_values, trial_table

    start = time.monotonic()
    try:
        status, out = launch_sweep(sweep, options)
    except UnfixableError as error:
        fail(str(error))
    quoted = shlex.quote(str(out))
    if status.phase is Phase.SUSPENDED:
        print(f"Interrupted, with {status.ended:,} trial(s) ended. To go on, run it again with --out {quoted}")
        raise typer.Exit(EXIT_INTERRUPTED)
    if status.best is None:
        fail(f"the sweep failed: {status.message}\nTrials: {out / filenames.TRIALS}", EXIT_FAILED)
    Console(highlight=False).print(trial_table(sweep, status.trials, _MAX_TRIALS_SHOWN))
    if not status.reproducible:
        warn(f"the sweep is not reproducible: {status.reproducible_reason}")
    best, failed = status.best, f", of which {status.failed:,} failed" if status.failed else ""
    score = (
        f"{'mean ' * (len(sweep.spec.seeds or ()) > 1)}{sweep.spec.objective.metric} {format_metric(best.mean_score)}"
    )
    print(f"Succeeded in {time.monotonic() - start:.1f} s: {len(status.trials):,} trial(s){failed}")
    print(f"Best: {' '.join(filter(None, [best.name, describe_values(best.parameters)]))}, with {score}")
    print(f"Policy: {out / filenames.POLICY}\nJob that repeats it: {out / filenames.JOB}")
    print(f"Compare the trials with: rollcast report {quoted}")
