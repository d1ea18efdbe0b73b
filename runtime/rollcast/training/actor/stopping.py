"""How an actor stops: SIGTERM interrupts its task, but never a `close()`, and each `close()` has a time limit."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from rollcast import job_warnings
from rollcast.lifecycle.exit_codes import CLOSE_SECONDS
from rollcast.lifecycle.reports import Report
from rollcast.training.termination import write_termination_message

log = logging.getLogger(__name__)


class Terminated(BaseException):
    """The process got SIGTERM. This is not an Exception, so that an environment's own handlers let it pass."""


class _CloseTimeout(BaseException):
    """An environment's `close()` has used up its time."""


class Stopping:
    """Handles SIGTERM in an actor's main thread. Give `guard_close` to `envs.closing.guarded_by`."""

    def __init__(self, report: Report, close_seconds: float = CLOSE_SECONDS) -> None:
        self._report, self._close_seconds = report, close_seconds
        self.requested = False
        self._in_close = self._deferred = False

    def on_signal(self, *_: object) -> None:
        """Raises Terminated, now or as soon as a `close()` in progress has returned."""
        if self.requested:
            return
        self.requested, self._deferred = True, self._in_close
        if not self._in_close:
            raise Terminated
        self._start_clock()

    @contextmanager
    def guard_close(self) -> Iterator[None]:
        """Runs one environment's `close()`. Until the actor is stopping, the task's own time limit applies to it."""
        self._in_close = True
        try:
            try:
                if self.requested:
                    self._start_clock()
                yield
            finally:
                self._in_close = False
                if self.requested:
                    signal.setitimer(signal.ITIMER_REAL, 0)
        except _CloseTimeout:
            job_warnings.warn(
                f"an environment's close() did not finish within {self._close_seconds:g} s, and was cut off"
            )
        if self._deferred:
            self._deferred = False
            raise Terminated

    def _start_clock(self) -> None:
        write_termination_message(self._report)  # It tells a local supervisor to wait for one more close().
        signal.signal(signal.SIGALRM, _time_is_up)
        signal.setitimer(signal.ITIMER_REAL, self._close_seconds)


def _time_is_up(*_: object) -> NoReturn:
    raise _CloseTimeout
