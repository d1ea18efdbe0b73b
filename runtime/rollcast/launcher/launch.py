"""Runs a job on this machine to its end, for `rollcast run` and for `rollcast.run`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from rollcast import core
from rollcast.arithmetic import pinned
from rollcast.errors import UnfixableError
from rollcast.extras import require, require_torch
from rollcast.imports import module_being_imported
from rollcast.launcher.console import describe_job, warn
from rollcast.launcher.debug import debug
from rollcast.launcher.progress import ProgressView
from rollcast.lifecycle.components import components
from rollcast.lifecycle.status import Status
from rollcast.local.folder import RunFolder, new_folder
from rollcast.local.registry import check_redis
from rollcast.local.runner import Runner
from rollcast.spec.code_files import config_map_of, files_of
from rollcast.spec.job import TrainingJob

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def launch(
    job: TrainingJob, job_file: Path | None, out: Path | None, redis: str | None, *, in_process: bool
) -> tuple[Status, Path]:
    """Runs a job until it ends or is interrupted, and returns its last status and its run folder.

    Args:
        job: The job to run.
        job_file: The file that the job came from, if any. Its folder is the working directory of the components.
        out: The run folder, or None for a new one under runs/.
        redis: The URL of a Redis server to use, or None for a private registry.
        in_process: Whether to run the whole job in this process, as `--debug` does.

    Raises:
        UnfixableError: The job cannot start, for example because the run folder is in use.
        JobError: The job's code files cannot be used.
    """
    refuse_launch_on_import()
    training, own_learner = job.spec.training, job.spec.learner.command is not None
    if in_process and (training is None or own_learner or job.spec.actor.command):
        raise UnfixableError("--debug is for the built-in learner and actors; run your own program under pdb yourself")
    if training and not own_learner:
        require_libraries(job)
        if job.spec.storage and job.spec.storage.url:
            require("s3", "s3fs")
    config_map = config_map_of(job, job_file) if job_file else None
    with ExitStack() as stack:
        if in_process and training and (warning := stack.enter_context(pinned(training.arithmetic))):
            warn(warning)
        out, folder, resumed = _prepare(job, out, redis, stack)
        workdir = job_file.absolute().parent if job_file else Path.cwd()
        workdir = folder.save_code(files_of(config_map)) if config_map else workdir
        print(f"{job.metadata.name}: {describe_job(job, in_process=in_process)}")
        print(f"Run folder: {out}" + (f", resuming from step {resumed:,}" if resumed else ""), flush=True)
        stack.enter_context(_handlers_restored())
        if in_process:
            return debug(job, workdir, folder), out
        echoed = folder.log_of(components(job)[0].name) if own_learner else None
        view = ProgressView(training.total_steps if training and not own_learner else None, echoed)
        view.start()
        runner = Runner(job, workdir, folder, stack.enter_context(closing(view)), redis)
        _stop_on_signals(runner)
        return runner.run(), out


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


def _prepare(
    job: TrainingJob, out: Path | None, redis: str | None, stack: ExitStack
) -> tuple[Path, RunFolder, int | None]:
    """Checks the arguments and claims the run folder. Returns its path, the folder, and the step to resume from."""
    try:
        if redis is not None:
            check_redis(redis)
    except ValueError as error:
        raise UnfixableError(f"--redis: {error}") from None
    if "://" in str(out).replace(":/", "://"):
        raise UnfixableError("--out is a folder on this machine; to keep a copy in a bucket, set spec.storage.url")
    try:
        out = out or new_folder(Path("runs"), job.metadata.name)
        folder = stack.enter_context(closing(RunFolder(out)))
        return out, folder, folder.claim(job)
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise UnfixableError(f"cannot use {out or 'runs/'} as the run folder: {cause}") from None


@contextmanager
def _handlers_restored() -> Iterator[None]:
    """Restores the caller's signal handlers afterwards, because `rollcast.run` runs in a user's program."""
    earlier = {number: signal.getsignal(number) for number in _SIGNALS} if _is_main_thread() else {}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def _stop_on_signals(runner: Runner) -> None:
    for number in _SIGNALS if _is_main_thread() else ():
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP.
            signal.signal(number, lambda *_: runner.interrupt())


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
