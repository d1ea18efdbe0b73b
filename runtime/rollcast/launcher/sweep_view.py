"""Shows a running sweep, as a live table on a terminal and as a line for each result anywhere else."""

import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from rich.console import Console
from rich.live import Live

from rollcast.launcher.console import format_metric, warn
from rollcast.launcher.sweep_table import describe_values, trial_table
from rollcast.lifecycle.exit_codes import STOPPING_MESSAGE
from rollcast.lifecycle.status import Status
from rollcast.spec.sweep_status import TrialPhase
from rollcast.sweeps.progress import SweepProgress

_FRAME_SECONDS, _DRAWING_SHARE = 0.25, 0.02


class SweepView:
    """A thread prints, so that a paused terminal or a full pipe does not hold up the driver."""

    def __init__(self, progress: SweepProgress, *, live: bool) -> None:
        self._progress, self._console = progress, Console(highlight=False)
        self.live_steps: dict[str, int] = {}
        """The steps of each running trial, by its name."""
        self._lines: deque[tuple[bool, str]] = deque()
        """What is still to be printed, each with whether it is a warning."""
        self._shown: set[str] = set()
        self._live, self._closed = None, threading.Event()
        if live and self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(console=self._console, auto_refresh=False, transient=True)
            self._live.start()
        self._thread = threading.Thread(target=self._run, name="rollcast-progress", daemon=True)
        self._thread.start()

    def of_trial(self, index: int) -> "_TrialView":
        """Returns the view for a trial's `Runner`."""
        return _TrialView(self, self._progress.trials[index].name)

    def trial_ended(self, index: int) -> None:
        """Reports the result of a trial's job, once the sweep has recorded it."""
        trial = self._progress.trials[index]
        self.live_steps.pop(trial.name, None)
        name = (
            f"{trial.name} ({values})" if (values := describe_values(self._progress.space.values(trial.point))) else ""
        )
        if trial.phase is TrialPhase.FAILED:
            self._lines.append((False, f"{name or trial.name} failed: {trial.message}"))
        elif trial.phase is TrialPhase.PENDING:
            self._lines.append((False, f"{trial.name} was ended by faults, and goes on from its checkpoint"))
        elif not self._live and trial.score is not None:
            score = f"{self._progress.sweep.spec.objective.metric} {format_metric(trial.score)}"
            self._lines.append((False, f"{name or trial.name}: {score} at step {trial.steps:,}"))

    def show_once(self, text: str, trial: str | None = None) -> None:
        """Prints a line, or with `trial` a warning, unless another trial has already given the same."""
        if text not in self._shown:
            self._shown.add(text)
            self._lines.append((bool(trial), f"{trial}: {text}" if trial else text))

    def close(self) -> None:
        """Prints what is left, and stops the thread."""
        self._closed.set()
        self._thread.join()

    def _run(self) -> None:
        closing, pause = False, _FRAME_SECONDS
        while not closing:
            closing, start = self._closed.wait(pause), time.thread_time()
            with suppress(OSError, UnicodeError):  # A closed pipe or terminal is no reason to stop training.
                while self._lines:
                    is_warning, text = self._lines.popleft()
                    warn(text) if is_warning else print(text, flush=True)
                if self._live and closing:
                    self._live.stop()
                elif self._live:
                    trials, rows = list(self._progress.trials), max(self._console.height - 6, 3)
                    table = trial_table(self._progress.sweep, trials, rows, self.live_steps.copy())
                    self._live.update(table, refresh=True)
            pause = max(_FRAME_SECONDS, (time.thread_time() - start) / _DRAWING_SHARE)


@dataclass(frozen=True)
class _TrialView:
    sweep: SweepView
    name: str

    def show(self, status: Status) -> None:
        if status.progress.steps:
            self.sweep.live_steps[self.name] = status.progress.steps

    def warn(self, warning: str) -> None:
        self.sweep.show_once(warning, self.name)

    def announce(self, text: str) -> None:
        if text == STOPPING_MESSAGE:
            self.sweep.show_once(text)
