"""Ends an actor whose task does not return. Nothing gentler can get a process out of a hung simulator."""

import faulthandler
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from rollcast.lifecycle.notes import Report
from rollcast.training.last_words import leave_last_words

_POLL_SECONDS = 0.1
_BACKSTOP_SECONDS = 2

log = logging.getLogger(__name__)


class Watchdog:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._task: tuple[float, str] | None = None
        threading.Thread(target=self._watch, name="rollcast-watchdog", daemon=True).start()

    @contextmanager
    def limit(self, seconds: float, what: str) -> Iterator[None]:
        self._task = (time.monotonic() + seconds, f"{what} took longer than taskTimeoutSeconds ({seconds:g})")
        # Our thread cannot run while C code holds the GIL. This one needs no GIL, but says less.
        faulthandler.dump_traceback_later(seconds + _BACKSTOP_SECONDS, exit=True)
        try:
            yield
        finally:
            self._task = None
            faulthandler.cancel_dump_traceback_later()

    def _watch(self) -> None:
        while (task := self._task) is None or time.monotonic() < task[0]:
            time.sleep(_POLL_SECONDS)
        stack = traceback.format_stack(sys._current_frames()[threading.main_thread().ident or 0], limit=6)
        self._report.error = f"{task[1]}. It stood here:\n{''.join(stack).rstrip()}"
        log.error("%s", self._report.error)
        leave_last_words(self._report)
        os._exit(1)
