"""The learner's report to its supervisor, which becomes the job's status."""

import logging
import os
import threading
import time
from contextlib import suppress

from rollcast.lifecycle import variables
from rollcast.lifecycle.reports import Report, encode_report, report_key
from rollcast.messaging.registry import RegistryError, open_registry
from rollcast.training.learner.state import TrainingState

REPORT_SECONDS = 0.25

log = logging.getLogger(__name__)


class Reporter:
    """The only writer of the learner's `Report` while it runs."""

    def __init__(self, report: Report) -> None:
        self._report = report

    @property
    def incarnation(self) -> int:
        """How often this learner has been started."""
        return self._report.incarnation

    def start_publishing(self) -> None:
        """Keeps sending the report to the registry, from a thread, so that an update and an outage delay neither."""
        registry, key = open_registry(os.environ[variables.REGISTRY]), report_key(os.environ[variables.GROUP])

        def publish() -> None:
            while True:
                with suppress(RegistryError):
                    registry.write_note(key, encode_report(self._report))
                time.sleep(REPORT_SECONDS)

        threading.Thread(target=publish, name="rollcast-reporter", daemon=True).start()

    def set_note(self, note: str) -> None:
        """Sets what a person who is watching should know, such as what the learner waits for. "" clears it."""
        self._report.note = note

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

    def set_progress(self, state: TrainingState, steps_per_second: float) -> None:
        """Copies the steps, the returns and the reproducibility into the report."""
        report, latest = self._report, state.evaluations.latest
        report.steps, report.updates = state.policies.steps, state.policies.updates
        report.steps_per_second, report.mean_return = steps_per_second, state.episodes.mean_return
        report.eval_return = latest.mean_return if latest else None
        report.not_reproducible = state.reproducibility.not_reproducible
