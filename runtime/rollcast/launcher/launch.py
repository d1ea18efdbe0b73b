"""Runs a job on this machine to its end, for `rollcast run` and for `rollcast.run`."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rollcast import core
from rollcast.arithmetic import pinned
from rollcast.errors import UnfixableError
from rollcast.extras import require, require_torch, version_mismatches
from rollcast.imports import module_being_imported
from rollcast.launcher.callback import Callback
from rollcast.launcher.console import describe_job, warn
from rollcast.launcher.debug import debug
from rollcast.launcher.progress import ProgressView
from rollcast.launcher.signals import handlers_restored, stop_on_signals
from rollcast.lifecycle.components import components
from rollcast.lifecycle.status import Status
from rollcast.local.folder import RunFolder, new_folder
from rollcast.local.registry import check_redis
from rollcast.local.runner import Runner
from rollcast.local.user_code import UserCode
from rollcast.spec.job import TrainingJob


@dataclass(frozen=True)
class LaunchOptions:
    """How a job or a sweep is run on this machine."""

    code: UserCode
    out: Path | None = None
    """Its folder, or None for a new one under runs/."""
    redis: str | None = None
    """The URL of a Redis server to use, or None for a private registry."""
    in_process: bool = False
    """Whether to run everything in this process, as `--debug` does."""
    callback: Callback = field(default_factory=lambda: Callback(None))


def launch(job: TrainingJob, options: LaunchOptions) -> tuple[Status, Path]:
    """Runs a job until it ends or is interrupted, and returns its last status and its run folder.

    Raises UnfixableError if the job cannot start, for example because the run folder is in use.
    """
    training, own_learner = job.spec.training, job.spec.learner.command is not None
    with ExitStack() as stack:
        out = prepare(job, options, stack)
        with explain_unusable_folder(out):
            folder = stack.enter_context(closing(RunFolder(out)))
            resumed, workdir = folder.claim(job), options.code.install(folder.path)
        print(f"{job.metadata.name}: {describe_job(job, in_process=options.in_process)}")
        print(f"Run folder: {out}" + (f", resuming from step {resumed:,}" if resumed else ""), flush=True)
        deliver_rows = options.callback.follow(folder.path, resumed or 0)
        if options.in_process:
            return debug(job, workdir, folder, deliver_rows), out
        echoed = folder.log_of(components(job)[0].name) if own_learner else None
        view = ProgressView(training.total_steps if training and not own_learner else None, echoed)
        view.start()
        runner = Runner(job, workdir, folder, stack.enter_context(closing(view)), options.redis)
        stop_on_signals(runner.interrupt)
        for pause in runner.ticks(deliver_rows):
            time.sleep(pause)
        return runner.status, out


def prepare(job: TrainingJob, options: LaunchOptions, stack: ExitStack) -> Path:
    """Checks that this machine can run the job in this way, and returns the folder to use. Raises UnfixableError."""
    refuse_launch_on_import()
    training, own_learner = job.spec.training, job.spec.learner.command is not None
    if options.in_process and (training is None or own_learner or job.spec.actor.command):
        raise UnfixableError("--debug is for the built-in learner and actors; run your own program under pdb yourself")
    if training and not own_learner:
        require_libraries(job)
        if job.spec.storage and job.spec.storage.url:
            require("s3", "s3fs")
        for tracker in job.spec.tracking.trackers if job.spec.tracking else ():
            require(tracker, tracker)
    if job.spec.code and job.spec.code.requirements:
        for mismatch in version_mismatches(job.spec.code.requirements):
            warn(mismatch)
    if options.in_process and training and (warning := stack.enter_context(pinned(training.arithmetic))):
        warn(warning)
    try:
        if options.redis is not None:
            check_redis(options.redis)
    except ValueError as error:
        raise UnfixableError(f"--redis: {error}") from None
    if "://" in str(options.out).replace(":/", "://"):
        raise UnfixableError("--out is a folder on this machine; to keep a copy in a bucket, set spec.storage.url")
    stack.enter_context(handlers_restored())
    with explain_unusable_folder(Path("runs/")):
        return options.out or new_folder(Path("runs"), job.metadata.name)


def require_libraries(job: TrainingJob) -> None:
    """Raises MissingExtraError unless the built-in learner has what it needs, as far as the job file shows that."""
    assert job.spec.training
    require("lite", "gymnasium", "google_crc32c")
    several = "it has several learners" if job.spec.learner.replicas > 1 else None
    if reason := job.spec.training.torch_reason or several or (None if core.AVAILABLE else core.NOT_COMPILED):
        require_torch(reason)


def refuse_launch_on_import() -> None:
    """Raises UnfixableError if a job is being started by a module that another job is importing."""
    if module := module_being_imported():
        raise UnfixableError(
            f"the module {module} starts a job when it is imported, so every process that imports it would start "
            'another. Put that call under `if __name__ == "__main__":`'
        )


@contextmanager
def explain_unusable_folder(out: Path) -> Iterator[None]:
    """Turns an OSError into an UnfixableError that names the folder."""
    try:
        yield
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise UnfixableError(f"cannot use {out} as the run folder: {cause}") from None
