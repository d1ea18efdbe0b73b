"""`rollcast fork`: trains on from a checkpoint of a run, in a new folder and with other settings."""

from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from rollcast.arithmetic import pinned
from rollcast.cli.common import At, Overrides, fail
from rollcast.cli.run import Debug, RedisUrl, run_job, set_thread_variables
from rollcast.errors import UnfixableError
from rollcast.launcher.console import warn
from rollcast.local.user_code import UserCode
from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import load_job
from rollcast.spec.problems import JobError
from rollcast.spec.validation import warnings
from rollcast.storage import filenames
from rollcast.storage.bucket import is_url, local_file, run_folder_of


def fork(
    location: Annotated[
        str, typer.Argument(metavar="DIR", help="A run folder or one of its checkpoints, as a path or an s3:// URL.")
    ],
    at: At = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="NEW", help="The fork's run folder. By default, a new one is made under runs/."),
    ] = None,
    overrides: Overrides = None,
    redis: RedisUrl = None,
    debug: Debug = False,
) -> None:
    """Train on from a run's checkpoint, with other settings. The run itself stays as it is."""
    source = run_folder_of(location)
    source = source if is_url(source) else str(Path(source).resolve())
    if out and not is_url(source) and Path(source) in (out.resolve(), *out.resolve().parents):
        fail(f"--out should be a new folder outside {location}, which the fork leaves as it is")
    parent = _job_in(source, location)
    assert parent.spec.training
    if debug:
        set_thread_variables(parent)
    if at is None and out and (out / filenames.JOB).is_file():  # It resumes, and its parent may have gone on since.
        earlier = _job_in(str(out), str(out)).spec.training
        at = earlier.fork.steps if earlier and earlier.fork else None
    with pinned(parent.spec.training.arithmetic):  # Reading a checkpoint imports NumPy.
        job = _forked_job(parent, location, source, at, overrides or [])
    for warning in warnings(job):
        warn(warning)
    from rollcast.launcher.launch import LaunchOptions

    assert job.spec.training and job.spec.training.fork
    print(f"Forking {location} at step {job.spec.training.fork.steps:,}")
    code = UserCode(Path.cwd()) if is_url(source) else UserCode.of_run(Path(source), Path.cwd())
    run_job(job, LaunchOptions(code, out, redis, debug))


def _job_in(folder: str, shown: str) -> TrainingJob:
    if not is_url(folder) and filenames.is_sweep_folder(Path(folder)):
        fail(f"{shown} holds a sweep; name one of the run folders in its {filenames.TRIALS}/")
    try:
        with local_file(folder if is_url(folder) else Path(folder, filenames.JOB), filenames.JOB) as path:
            job = load_job(path)
    except (JobError, OSError, UnfixableError) as error:
        fail(f"{shown} is not a run folder with a valid {filenames.JOB}: {error}")
    if job.spec.training is None:
        fail(f"the job in {shown} has no spec.training")
    return job


def _forked_job(parent: TrainingJob, location: str, source: str, at: int | None, overrides: list[str]) -> TrainingJob:
    from rollcast.launcher.forking import forked_job
    from rollcast.storage.envelope import DamagedError
    from rollcast.storage.saved_run import SavedRun

    try:
        with SavedRun.open(location) as saved:
            return forked_job(parent, source, saved.checkpoint(at), overrides)
    except JobError as error:
        fail(f"the fork is not a valid job:\n{indent(str(error), '  ')}")
    except (OSError, DamagedError, UnfixableError) as error:
        fail(str(error))
