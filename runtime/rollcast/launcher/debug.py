"""`--debug`: runs the whole job in this process, and leaves the terminal to the user's debugger."""

import bdb
import logging
import os
import secrets
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, closing, contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.extras import MissingExtraError
from rollcast.imports import DEFINITIONS_VARIABLE
from rollcast.lifecycle.components import components
from rollcast.lifecycle.launch import group_name
from rollcast.lifecycle.reports import Report
from rollcast.lifecycle.status import Phase, Status
from rollcast.lifecycle.supervision import stop, with_report
from rollcast.local.folder import RunFolder
from rollcast.local.processes import ProcessManager
from rollcast.spec.job import TrainingJob
from rollcast.storage import filenames
from rollcast.storage.logs import MAX_LOG_BYTES


def debug(job: TrainingJob, workdir: Path, folder: RunFolder, should_stop: Callable[[], bool]) -> Status:
    """Runs the job in this process, and returns its last status. On a terminal, an exception opens pdb.

    `should_stop` is asked between updates, and once more after a job that has succeeded.
    """
    # The reaper corrects the status if this process is killed.
    with closing(ProcessManager.open(folder)), _logging_to(folder.log_of(components(job)[0].name)) as log_file:
        status = _run(job, workdir, folder, should_stop)
        if status.phase is Phase.SUCCEEDED:
            should_stop()
        if status.phase is Phase.FAILED:
            log_file.handle(logging.makeLogRecord({"msg": status.message, "levelname": "ERROR"}))
        return status


def _run(job: TrainingJob, workdir: Path, folder: RunFolder, should_stop: Callable[[], bool]) -> Status:
    report, status = Report(incarnation=1), Status(phase=Phase.RUNNING, reason="Debugging")
    outcome = Phase.SUSPENDED, "Interrupted", "run it again with the same --out"
    folder.save_status(status)
    try:
        with chdir(workdir), _component_environment(job, folder):
            from rollcast.training.learner.debug import run_in_process

            if run_in_process(job, folder.path, group_name(job, secrets.token_hex()), report, should_stop) == 0:
                outcome = Phase.SUCCEEDED, "Completed", ""
    except (bdb.BdbQuit, KeyboardInterrupt):
        pass
    except (UnfixableError, MissingExtraError) as error:
        outcome = Phase.FAILED, "Error", str(error)
    except Exception as error:
        outcome = Phase.FAILED, "Error", traceback.format_exc().strip()
        if sys.stdin and sys.stdin.isatty():
            import pdb

            print(outcome[2], file=sys.stderr)
            pdb.post_mortem(error.__traceback__)
    finally:
        folder.save_status(status := stop(with_report(status, report), *outcome, time.time()))
    return status


@contextmanager
def _component_environment(job: TrainingJob, folder: RunFolder) -> Iterator[None]:
    """Sets the environment variables of the job's roles."""
    earlier = os.environ.copy()
    os.environ.update({variable.name: variable.value for variable in [*job.spec.learner.env, *job.spec.actor.env]})
    if (definitions := folder.path / filenames.DEFINITIONS).exists():
        os.environ[DEFINITIONS_VARIABLE] = str(definitions)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(earlier)


@contextmanager
def _logging_to(path: Path) -> Iterator[logging.Handler]:
    """Shows the learner's log on the terminal, and writes it to a file too. It yields the file's handler."""
    log, file = logging.getLogger("rollcast"), RotatingFileHandler(path, "a", MAX_LOG_BYTES, 1, "utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    level, handlers = log.level, log.handlers
    log.handlers = [*handlers, logging.StreamHandler(), file]
    log.setLevel(logging.INFO)
    try:
        yield file
    finally:
        log.handlers = handlers
        log.setLevel(level)
        file.close()
