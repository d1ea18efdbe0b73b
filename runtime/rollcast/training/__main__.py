"""The entry point of every built-in component. Its supervisor tells it everything through environment variables."""

import faulthandler
import gc
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from rollcast.arithmetic import pinned
from rollcast.errors import UnfixableError
from rollcast.extras import MissingExtraError, require
from rollcast.lifecycle import variables
from rollcast.lifecycle.exit_codes import NON_RESTART_EXIT_CODE, STOP_SIGNALS, TERMINATED_EXIT_CODE
from rollcast.lifecycle.reports import Report
from rollcast.messaging.errors import FatalError
from rollcast.training.termination import write_termination_message

# It is freed after an error, so that even a process that has run out of memory can say so.
_RESERVE_BYTES = 2**24

log = logging.getLogger("rollcast")


def main() -> NoReturn:
    """Runs the role that the supervisor has named, and turns its outcome into an exit code."""
    if variables.LOG_BYTES in os.environ:
        from rollcast.pod.monitor import fork_monitor

        fork_monitor()
    # These hold until the role has something to save or close. A container's first process would otherwise ignore them.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(TERMINATED_EXIT_CODE))
    faulthandler.enable()
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    report = Report(incarnation=int(os.environ.get(variables.INCARNATION, 0)))
    reserve = bytes(_RESERVE_BYTES)
    try:
        with pinned(os.environ.get(variables.ARITHMETIC, "auto")) as warning:
            if warning:
                log.warning("%s", warning)
                report.warnings = [warning]
            code = _run(os.environ.get(variables.ROLE), report)
    except (UnfixableError, MissingExtraError) as error:
        code, report.error = NON_RESTART_EXIT_CODE, str(error)
    except FatalError as error:
        code, report.error = error.exit_code, str(error)
    except Exception:
        del reserve
        code, report.error = 1, traceback.format_exc().strip()
    if report.error:
        log.error("%s", report.error)
    write_termination_message(report)
    with suppress(OSError):
        sys.stdout.flush()
    # A thread that an environment left behind must not keep the process alive.
    os._exit(code)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Imports make little garbage, and looking for it among their objects would slow every restart."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def _run(role: str | None, report: Report) -> int:
    if role == "learner":
        require("lite", "gymnasium", "google_crc32c")
        with _without_garbage_collection():
            from rollcast.training.learner.process import run_learner

        return run_learner(report)
    if role in ("actor", "evaluator"):
        require("lite", "gymnasium")
        with _without_garbage_collection():
            from rollcast.training.actor.process import run_actor

        return run_actor(report)
    raise UnfixableError("this program is one component of a job: start it with `rollcast run` or the operator")


if __name__ == "__main__":
    main()
