"""The commands that run a job on this machine."""

import os
import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from rollcast.cli.common import EXIT_FAILED, EXIT_INTERRUPTED, JobFile, Overrides, fail, read_job
from rollcast.errors import UnfixableError
from rollcast.launcher.console import describe_job, format_metric, pluralize, warn
from rollcast.lifecycle.launch import THREAD_VARIABLES
from rollcast.lifecycle.status import Phase, Status
from rollcast.spec.problems import JobError
from rollcast.spec.validation import warnings
from rollcast.storage import filenames

_SCALE_SECONDS = 30


def validate(job_file: JobFile, overrides: Overrides = None) -> None:
    """Check a job file, and list every mistake in it."""
    job = read_job(job_file, overrides)
    print(f"{job_file} is a valid job: {describe_job(job)}")


def run(
    job_file: JobFile,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run folder. The same one resumes. Default: a new one under runs/."),
    ] = None,
    overrides: Overrides = None,
    redis: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A Redis to use. Default: a private one from PATH, else none is needed."),
    ] = None,
    debug: Annotated[bool, typer.Option("--debug", help="All in this process, so that breakpoint() works.")] = False,
) -> None:
    """Run a job on this machine, with a process for each component."""
    job = read_job(job_file, overrides)
    if debug and job.spec.training:  # Before NumPy is imported, so that it computes as a component would.
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(job.spec.training.threads)))
    from rollcast.launcher.launch import launch

    start = time.monotonic()
    try:
        status, out = launch(job, job_file, out, redis, in_process=debug)
    except (UnfixableError, JobError) as error:
        fail(str(error))
    _conclude(status, out, time.monotonic() - start, logs=not debug)


def scale(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a running job.")],
    actors: Annotated[int, typer.Option(metavar="N", help="How many actors it should have.", show_default=False)],
) -> None:
    """Change the number of actors of a local run. On a cluster, use kubectl scale."""
    from rollcast.local.folder import RunFolder
    from rollcast.local.runner import with_actors
    from rollcast.spec.loader import load_job

    folder = RunFolder(directory)
    if not folder.in_use():
        fail(f"no job is running in {directory}")
    try:
        job = with_actors(load_job(directory / filenames.JOB), actors)
    except JobError as error:
        fail(str(error))
    for warning in warnings(job):
        warn(warning)
    deadline = time.monotonic() + _SCALE_SECONDS
    while load_job(directory / filenames.JOB).spec.actor.replicas != actors or folder.requested_actors() != actors:
        if not folder.in_use() or time.monotonic() > deadline:
            fail(f"the job in {directory} ended, or did not answer, before it was scaled", EXIT_FAILED)
        folder.request_actors(actors)
        time.sleep(0.1)
    print(f"{job.metadata.name} now has {pluralize(actors, 'actor')}")


def _conclude(status: Status, out: Path, seconds: float, *, logs: bool) -> None:
    from rollcast.storage.checkpoints import checkpoint_paths

    progress, quoted = status.progress, shlex.quote(str(out))
    if status.phase is Phase.FAILED:
        where = f"\nLogs: {out / filenames.LOGS}" if logs else ""
        fail(f"the job failed ({status.reason}): {status.message}{where}", EXIT_FAILED)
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
