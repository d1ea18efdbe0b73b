"""The commands that run a job on this machine."""

import os
import shlex
import signal
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollcast.cli.common import EXIT_FAILED, EXIT_INTERRUPTED, JobFile, Overrides, fail, read_job, warn
from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.lifecycle.components import Role, components, role_spec
from rollcast.lifecycle.status import Phase, Status
from rollcast.spec.job import TrainingJob
from rollcast.spec.problems import JobError
from rollcast.spec.validation import warnings
from rollcast.storage import layout

if TYPE_CHECKING:
    from rollcast.local.folder import RunFolder

_SCALE_SECONDS = 30


def validate(job_file: JobFile, overrides: Overrides = None) -> None:
    """Check a job file, and list every mistake in it."""
    job = read_job(job_file, overrides)
    print(f"{job_file} is a valid job: {_summary(job)}")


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
) -> None:
    """Run a job on this machine, with a process for each component."""
    from rollcast.cli.progress import ProgressView
    from rollcast.local.runner import Runner

    job = read_job(job_file, overrides)
    training = job.spec.training
    if training and role_spec(job, Role.LEARNER).command is None:
        require("train", "torch", "gymnasium")
    out, folder, resumed = _prepare(job, out, redis)
    print(f"{job.metadata.name}: {_summary(job)}")
    print(f"Run folder: {out}" + (f", resuming from step {resumed:,}" if resumed else ""), flush=True)

    start, own_learner = time.monotonic(), job.spec.learner.command is not None
    echoed = folder.log_of(components(job)[0].name) if own_learner else None
    with closing(ProgressView(training.total_steps if training and not own_learner else None, echoed)) as view:
        runner = Runner(job, job_file.absolute().parent, folder, view, redis)

        def interrupt(*_: object) -> None:
            runner.interrupt()
            if os.isatty(2):
                os.write(2, b"\r\033[KStopping. Ctrl-C again stops at once, without a checkpoint.\n")

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, interrupt)
        status = runner.run()
    _conclude(status, out, time.monotonic() - start)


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
        job = with_actors(load_job(directory / layout.JOB), actors)
    except JobError as error:
        fail(str(error))
    for warning in warnings(job):
        warn(warning)
    deadline = time.monotonic() + _SCALE_SECONDS
    while load_job(directory / layout.JOB).spec.actor.replicas != actors or folder.requested_actors() != actors:
        if not folder.in_use() or time.monotonic() > deadline:
            fail(f"the job in {directory} ended, or did not answer, before it was scaled", EXIT_FAILED)
        folder.request_actors(actors)
        time.sleep(0.1)
    print(f"{job.metadata.name} now has {_counted(actors, 'actor')}")


def _prepare(job: TrainingJob, out: Path | None, redis: str | None) -> "tuple[Path, RunFolder, int | None]":
    from rollcast.local.folder import RunFolder, new_folder
    from rollcast.local.rendezvous import check_redis

    try:
        if redis is not None:
            check_redis(redis)
    except ValueError as error:
        fail(f"--redis: {error}")
    try:
        out = out or new_folder(Path("runs"), job.metadata.name)
        folder = RunFolder(out)
        return out, folder, folder.claim(job)
    except UnfixableError as error:
        fail(str(error))
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        fail(f"cannot use {out or 'runs/'} as the run folder: {cause}")


def _conclude(status: Status, out: Path, seconds: float) -> None:
    from rollcast.cli.progress import figure
    from rollcast.storage.checkpoints import checkpoint_paths

    progress, quoted = status.progress, shlex.quote(str(out))
    if status.phase is Phase.FAILED:
        fail(f"the job failed ({status.reason}): {status.message}\nLogs: {out / layout.LOGS}", EXIT_FAILED)
    if status.phase is not Phase.SUCCEEDED:
        saved = checkpoint_paths(out)
        where = f", with a checkpoint at step {int(saved[-1].stem):,}" if saved else ""
        print(f"Interrupted{where}. To go on, run it again with --out {quoted}")
        raise typer.Exit(EXIT_INTERRUPTED)
    returns = {"mean return": progress.mean_return, "evaluation return": progress.eval_return}
    parts = [f"{progress.steps:,} steps"] if progress.steps else []
    parts += [f"{name} {figure(value)}" for name, value in returns.items() if value is not None]
    print(f"Succeeded in {seconds:.1f} s" + (f": {', '.join(parts)}" if parts else ""))
    if (out / layout.POLICY).exists():
        print(f"Policy: {out / layout.POLICY}\nScore it with: rollcast evaluate {quoted}")
    else:
        print(f"Logs: {out / layout.LOGS}")


def _summary(job: TrainingJob) -> str:
    spec = job.spec
    crew = _counted(spec.actor.replicas, "actor")
    crew += f" and {_counted(spec.evaluator.replicas, 'evaluator')}" if spec.evaluator.replicas else ""
    if spec.training is None:
        return f"your own programs, with {crew}"
    env, algorithm = spec.training.env, spec.training.algorithm.name.upper()
    return f"{algorithm} on {env.id or env.factory} for {spec.training.total_steps:,} steps, with {crew}"


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
