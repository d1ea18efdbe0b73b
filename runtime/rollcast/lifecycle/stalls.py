"""Notices a built-in learner that is stuck in some code, or frozen. These are pure rules, which are told the time.

A stuck learner says so itself, from a thread. A frozen one cannot, so its supervisor times how long its report has
stayed the same.
"""

import msgspec

from rollcast.lifecycle.reports import Report

STALL_SECONDS = 10
"""The job's status says that the learner has stalled once it has made no progress for this long."""
MAX_TICK_SECONDS = 2
"""A longer gap between two looks means that the watcher itself was paused or cut off, and so counts only this much."""


class SilenceClock:
    """Adds the time for which a learner has sent no new report to the report's `stalled_seconds`."""

    def __init__(self) -> None:
        self._report: Report | None = None
        self._silence = self._looked_at = 0.0

    def observe(self, report: Report | None, now: float) -> Report | None:
        """Takes what a successful read of Redis gave, and returns the latest report. Call it about once a second."""
        tick, self._looked_at = min(now - self._looked_at, MAX_TICK_SECONDS), now
        if report is not None and report != self._report:
            self._report, self._silence = report, 0.0
        elif self._report and self._report.number is not None:
            self._silence += tick
        if self._report is None or self._silence < 1:
            return self._report
        return msgspec.structs.replace(self._report, stalled_seconds=int(self._report.stalled_seconds + self._silence))


def describe_stall(report: Report | None, after_seconds: float = STALL_SECONDS) -> str | None:
    """Says that the learner has stalled, and where. It returns None if it has not done so for `after_seconds`."""
    if report is None or report.stalled_seconds < after_seconds:
        return None
    where = f"It is at {report.stalled_at}" if report.stalled_at else "It sends no reports, so it is frozen or cut off"
    return f"the learner has made no progress for {after_seconds:g} s or more. {where}"
