"""A learner whose group has broken re-executes its own program, and so starts again from the checkpoint.

Nothing else frees a thread that waits in a collective. The process stays, so its supervisor counts no failure.
"""

import ctypes
import logging
import os
import select
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from rollcast.lifecycle.exit_codes import STOP_SIGNALS, TERMINATED_EXIT_CODE
from rollcast.lifecycle.reports import Report
from rollcast.telemetry.prometheus import HIGHEST_COUNT
from rollcast.training.termination import write_termination_message

_COUNT_VARIABLE = "ROLLCAST_ATTEMPT"

log = logging.getLogger(__name__)


def reexec_count() -> int:
    """Returns how often this process has re-executed itself."""
    return int(os.environ.get(_COUNT_VARIABLE, 0))


@dataclass(frozen=True)
class Reexec:
    """A function that replaces this process's program with a new copy of it. Any thread may call it."""

    report: Report
    command: list[str]
    environment: dict[str, str]
    signal_pipe: int
    """Python writes each signal's number here at once. A handler would wait for the main thread's collective."""

    @classmethod
    def prepare(cls, report: Report) -> "Reexec":
        """Remembers how the process was started, and begins to record signals. Call it from the main thread."""
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        return cls(report, list(sys.orig_argv), dict(os.environ), reading)

    def __call__(self, cause: str) -> NoReturn:
        """Re-executes, or exits if the process has been told to stop. `cause` goes into the log."""
        for descriptor in (int(path.name) for path in Path("/dev/fd").iterdir()):
            if descriptor > 2:
                with suppress(OSError):
                    os.set_inheritable(descriptor, False)
        # From here on a signal must end the process, or it would be forgotten. Only the main thread has signal.signal.
        for number in STOP_SIGNALS:
            ctypes.pythonapi.PyOS_setsig(int(number), None)
        if self._told_to_stop():
            write_termination_message(self.report)
            os._exit(TERMINATED_EXIT_CODE)
        log.warning("%s, so the learners start again from the checkpoint", cause)
        counters = {name: value for name, value in os.environ.items() if name.startswith(HIGHEST_COUNT)}
        os.execve(
            sys.executable, self.command, self.environment | counters | {_COUNT_VARIABLE: str(reexec_count() + 1)}
        )

    def _told_to_stop(self) -> bool:
        numbers = os.read(self.signal_pipe, 65536) if select.select([self.signal_pipe], [], [], 0)[0] else b""
        return any(number in numbers for number in STOP_SIGNALS)
