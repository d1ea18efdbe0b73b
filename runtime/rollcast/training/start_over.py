"""A learner whose group has broken replaces its own program, and so starts again from the checkpoint.

Nothing else frees a thread that waits in a collective. The process stays, so its supervisor counts no failure.
"""

import ctypes
import logging
import os
import select
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from rollcast.lifecycle.exit_codes import STOP_SIGNALS, TERMINATED_EXIT_CODE
from rollcast.lifecycle.reports import Report
from rollcast.training.last_words import leave_last_words

_ATTEMPT = "ROLLCAST_ATTEMPT"

log = logging.getLogger(__name__)


def attempt() -> int:
    """How many times this process has started over."""
    return int(os.environ.get(_ATTEMPT, 0))


class StartOver:
    """Made in the main thread. Any thread may call it."""

    def __init__(self, report: Report) -> None:
        self._report, self._command, self._environment = report, list(sys.orig_argv), dict(os.environ)
        # A signal's Python handler waits for the main thread, which may be in a collective. This pipe does not.
        self._signals, signalled = os.pipe()
        os.set_blocking(signalled, False)
        signal.set_wakeup_fd(signalled, warn_on_full_buffer=False)

    def __call__(self, cause: str) -> NoReturn:
        for descriptor in (int(path.name) for path in Path("/dev/fd").iterdir()):
            if descriptor > 2:
                with suppress(OSError):
                    os.set_inheritable(descriptor, False)
        # A signal that is only noted from here on would be forgotten. signal.signal is for the main thread alone.
        for number in STOP_SIGNALS:
            ctypes.pythonapi.PyOS_setsig(int(number), None)
        if self._told_to_stop():
            leave_last_words(self._report)
            os._exit(TERMINATED_EXIT_CODE)
        log.warning("%s, so the learners start again from the checkpoint", cause)
        os.execve(sys.executable, self._command, self._environment | {_ATTEMPT: str(attempt() + 1)})

    def _told_to_stop(self) -> bool:
        numbers = os.read(self._signals, 65536) if select.select([self._signals], [], [], 0)[0] else b""
        return any(number in numbers for number in STOP_SIGNALS)
