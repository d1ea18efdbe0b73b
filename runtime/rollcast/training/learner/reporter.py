"""The learner's report to its supervisor, which becomes the job's status."""

import logging
import os
import sys
import sysconfig
import threading
import time
import traceback
from contextlib import suppress
from itertools import count
from pathlib import Path

import rollcast
from rollcast.lifecycle import variables
from rollcast.lifecycle.reports import REPORT_SECONDS, Report, Timing, encode_report, report_key
from rollcast.lifecycle.stalls import MAX_TICK_SECONDS
from rollcast.messaging.registry import RegistryError, open_registry
from rollcast.training.learner.state import TrainingState

_LIBRARY_FOLDERS = (str(Path(rollcast.__file__).parent), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))

log = logging.getLogger(__name__)


class Reporter:
    """The only writer of the learner's `Report` while it runs."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._stalled_seconds = 0.0

    @property
    def incarnation(self) -> int:
        """How often this learner has been started."""
        return self._report.incarnation

    def start_publishing(self) -> None:
        """Keeps sending the report to the registry, from a thread, so that an update and an outage delay neither."""
        registry, key = open_registry(os.environ[variables.REGISTRY]), report_key(os.environ[variables.GROUP])

        def publish() -> None:
            report = self._report
            for report.number in count():
                report.stalled_seconds, start = int(self._stalled_seconds), time.monotonic()
                report.stalled_at = _main_threads_line() if report.stalled_seconds else ""
                with suppress(RegistryError):
                    registry.write_note(key, encode_report(report))
                time.sleep(REPORT_SECONDS)
                # Before training starts, a note means that the learner is waiting on purpose.
                if report.started or not report.note:
                    self._stalled_seconds += min(time.monotonic() - start, MAX_TICK_SECONDS)

        threading.Thread(target=publish, name="rollcast-reporter", daemon=True).start()

    def heartbeat(self) -> None:
        """Says that the learner is not stuck. Setting a note or the progress says so too."""
        self._stalled_seconds = 0.0

    def set_note(self, note: str) -> None:
        """Sets what a person who is watching should know, such as what the learner waits for. "" clears it."""
        self._report.note, self._stalled_seconds = note, 0.0

    def warn(self, warning: str) -> None:
        """Logs a warning, and shows it to whoever is watching."""
        log.warning("%s", warning)
        self._report.warnings = [*self._report.warnings, warning]

    def announce(self, text: str) -> None:
        """Logs a plain line, and shows it once to whoever is watching."""
        log.info("%s", text)
        self._report.announcements = [*self._report.announcements, text]

    def mark_started(self) -> None:
        """Says that training has begun, which turns the job's phase to Running."""
        self._report.started, self._report.note = True, ""

    def set_metric(self, value: float | None) -> None:
        """Sets the value of the job's `statusMetric`."""
        self._report.metric = value

    def set_timing(self, timing: Timing | None) -> None:
        """Sets the measurement from which the supervisor chooses the number of actors."""
        self._report.timing = timing

    def set_progress(self, state: TrainingState, steps_per_second: float, mean_return: float | None) -> None:
        """Copies the steps, the returns and the reproducibility into the report."""
        report, latest = self._report, state.evaluations.latest
        report.steps, report.updates = state.policies.steps, state.policies.updates
        report.steps_per_second, report.mean_return = steps_per_second, mean_return
        self.heartbeat()
        report.eval_return = latest.mean_return if latest else None
        report.not_reproducible = state.reproducibility.not_reproducible


def _main_threads_line() -> str:
    """Returns the innermost line of the user's own code that the main thread is in, or else of any code."""
    stack = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident or 0])
    own = [frame for frame in stack if not frame.filename.startswith((*_LIBRARY_FOLDERS, "<"))]
    frame = (own or stack)[-1]
    return f"{frame.filename}:{frame.lineno}, in {frame.name}: {frame.line}"
