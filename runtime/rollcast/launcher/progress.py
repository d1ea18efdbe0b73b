"""Shows the progress of a running job, as a bar on a terminal and as plain lines anywhere else."""

import codecs
import os
import threading
import time
from collections import deque
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rollcast.launcher.console import format_metric, pluralize, printable, warn
from rollcast.lifecycle.status import ComponentState, ComponentStatus, Phase, Status

_LINE_SECONDS = 5.0
_FRAME_SECONDS = 0.2
_POLL_SECONDS = 0.05
_BAR_WIDTH = 40


class ProgressView:
    """Prints a job's progress, warnings and component exits.

    Args:
        total_steps: The steps that the job trains for, or None if it has no progress to show.
        echoed_log: A log that is printed as it grows. It is the output of a user's own learner.
    """

    def __init__(self, total_steps: int | None, echoed_log: Path | None) -> None:
        self._total, self._log = total_steps, echoed_log
        self._log_position = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._console = Console(highlight=False)
        self._live = None
        if total_steps and self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._last = Status()
        self._line, self._shown_at = "", 0.0
        self._latest = self._last
        self._warnings: deque[str] = deque()
        self._announcements: deque[str] = deque()
        self._closed = threading.Event()
        # A thread prints, so that a paused terminal or a full pipe does not hold up the supervisor.
        self._thread = threading.Thread(target=self._run, name="rollcast-progress", daemon=True)

    def start(self) -> None:
        """Starts to print. What the echoed log holds from an earlier run is skipped."""
        if self._log and self._log.exists():
            self._log_position = self._log.stat().st_size
        if self._live:
            self._live.start()
        self._thread.start()

    def show(self, status: Status) -> None:
        """Sets the status to show next, without blocking."""
        self._latest = status

    def warn(self, warning: str) -> None:
        """Queues a warning, without blocking."""
        self._warnings.append(warning)

    def announce(self, text: str) -> None:
        """Queues a plain line, without blocking."""
        self._announcements.append(text)

    def close(self) -> None:
        """Prints what is left, and stops the thread."""
        self._closed.set()
        self._thread.join()

    def _run(self) -> None:
        closing = False
        while not closing:
            closing = self._closed.wait(_POLL_SECONDS)
            # A closed pipe or terminal is no reason to stop training.
            with suppress(OSError, UnicodeError):
                self._print(self._latest)
                if closing and self._live:
                    self._live.stop()

    def _print(self, status: Status) -> None:
        self._echo()
        for name, record in status.components.items():
            before = self._last.components.get(name)
            ended = record.last_exit and (
                before is None or before.last_exit is None or before.last_exit.at != record.last_exit.at
            )
            if ended and not status.finished:
                print(printable(_describe_exit(name, record)), flush=True)
        if status.reproducible_reason and not self._last.reproducible_reason:
            self.warn(f"the run is not reproducible: {printable(status.reproducible_reason)}")
        if status.autoscale and self._last.autoscale and status.autoscale.actors != self._last.autoscale.actors:
            self.announce(f"Scaling to {pluralize(status.autoscale.actors, 'actor')}.")
        self._last = status
        while self._announcements:
            print(self._announcements.popleft(), flush=True)
        while self._warnings:
            warn(self._warnings.popleft())
        if self._total and status.phase in (Phase.PENDING, Phase.RUNNING) and (status.components or status.message):
            self._draw(status, self._total)

    def _draw(self, status: Status, total: int) -> None:
        line, now = printable(_describe(status, total)), time.monotonic()
        if self._live and now - self._shown_at >= _FRAME_SECONDS:
            self._shown_at, row = now, Table.grid(padding=(0, 1))
            width = max(min(_BAR_WIDTH, self._console.width - 76), 5)
            row.add_row(ProgressBar(total, status.progress.steps, width), Text(line, no_wrap=not status.message))
            self._live.update(row, refresh=True)
        elif not self._live and line != self._line and now - self._shown_at >= _LINE_SECONDS:
            # The wait at the start is one line, and must not hold back the first metrics.
            self._line, self._shown_at = line, now if status.progress.updates else 0.0
            if status.phase is Phase.PENDING or status.progress.updates or status.message:
                print(line, flush=True)

    def _echo(self) -> None:
        if self._log:
            with suppress(OSError), self._log.open("rb") as log:
                if log.seek(0, os.SEEK_END) < self._log_position:  # It has been rotated.
                    self._log_position = 0
                log.seek(self._log_position)
                data = log.read()
                self._log_position += len(data)
                print(self._decoder.decode(data), end="", flush=True)


def _describe(status: Status, total: int) -> str:
    progress = status.progress
    if status.phase is Phase.PENDING:
        return status.message
    parts = [f"{progress.steps:,}/{total:,} steps"]
    if status.message:
        rate = "  0 steps/s" if status.reason == "LearnerStalled" else ""
        return f"{parts[0]}{rate}  {status.message}"
    parts.append(f"{progress.steps_per_second:,.0f} steps/s")
    parts += [f"return {format_metric(progress.mean_return)}"] if progress.mean_return is not None else []
    parts += [f"eval {format_metric(progress.eval_return)}"] if progress.eval_return is not None else []
    if progress.steps_per_second and (left := (total - progress.steps) / progress.steps_per_second) < 1e9:
        parts.append(f"{timedelta(seconds=round(left))} left")
    return "  ".join(parts)


def _describe_exit(name: str, record: ComponentStatus) -> str:
    assert record.last_exit
    last_line = (record.last_exit.error or "").rpartition("\n")[2].strip() if record.last_exit.own_fault else ""
    outcome = {ComponentState.FINISHED: "", ComponentState.FAILED: ", and will not be restarted"}.get(
        record.state, ", and restarts"
    )
    return f"{name} {record.last_exit.how}{outcome}" + (f": {last_line}" if last_line else "")
