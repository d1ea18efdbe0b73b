"""Ends an actor whose task does not return. Nothing gentler can get a process out of a hung simulator."""

import faulthandler
import logging
import math
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from rollcast.lifecycle.reports import Report
from rollcast.training.termination import write_termination_message

_POLL_SECONDS = 0.1
# The fallback timer, which needs no GIL, fires this long after the deadline.
_FALLBACK_SECONDS = 2

log = logging.getLogger(__name__)


class Watchdog:
    """Enforces `taskTimeoutSeconds` from a thread. When the time is up, it says where the task stood and exits."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._seconds, self._what = 0.0, ""
        self._deadline = self._fallback_at = math.inf

    @classmethod
    def start(cls, report: Report) -> "Watchdog":
        """Returns a watchdog whose thread is running."""
        watchdog = cls(report)
        threading.Thread(target=watchdog._watch, name="rollcast-watchdog", daemon=True).start()
        return watchdog

    @property
    def elapsed(self) -> float:
        """The seconds that count against the present task's limit. It is 0 between tasks, and while one is paused."""
        return max(self._seconds - (self._deadline - time.monotonic()), 0.0)

    @contextmanager
    def limit(self, seconds: float, what: str) -> Iterator[None]:
        """Gives the `with` block this many seconds. `what` names it in the error."""
        self._seconds, self._what, self._fallback_at = seconds, what, -math.inf
        self.reset()
        try:
            yield
        finally:
            self._deadline = math.inf
            faulthandler.cancel_dump_traceback_later()

    def reset(self) -> None:
        """Gives the task its full time again. It is cheap enough to call on every step."""
        self._deadline = time.monotonic() + self._seconds
        self.keep_waiting()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Time in the `with` block does not count, however long, if `keep_waiting` is called every half second."""
        left, self._deadline = self._deadline - time.monotonic(), math.inf
        self.keep_waiting()
        try:
            yield
        finally:
            self._deadline = time.monotonic() + left

    def keep_waiting(self) -> None:
        """Puts off the fallback timer."""
        if self._fallback_at < (deadline := time.monotonic() + self._seconds) + _FALLBACK_SECONDS / 2:
            self._fallback_at = deadline + _FALLBACK_SECONDS
            # Our thread cannot run while C code holds the GIL. This timer needs no GIL, but says less.
            faulthandler.dump_traceback_later(self._seconds + _FALLBACK_SECONDS, exit=True)

    def _watch(self) -> None:
        while time.monotonic() < self._deadline:
            time.sleep(_POLL_SECONDS)
        stack = traceback.format_stack(sys._current_frames()[threading.main_thread().ident or 0], limit=6)
        cause = f"{self._what} took longer than taskTimeoutSeconds ({self._seconds:g})"
        self._report.error = f"{cause}. It stood here:\n{''.join(stack).rstrip()}"
        log.error("%s", self._report.error)
        write_termination_message(self._report)
        os._exit(1)
