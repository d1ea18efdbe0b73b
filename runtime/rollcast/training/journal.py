"""What the learner tells the world: its report to the supervisor, its metrics, and its log of figures."""

import logging
import os
import threading
import time
from collections import deque
from contextlib import suppress

from rollcast.lifecycle import variables
from rollcast.lifecycle.reports import Report, encode_report, report_key
from rollcast.messaging.registry import RegistryError, open_registry
from rollcast.telemetry.metrics_file import MetricsFile
from rollcast.telemetry.prometheus import MetricValues
from rollcast.training.state import TrainingState

REPORT_SECONDS = 0.25
ROW_SECONDS = 1.0
RATE_SECONDS = 10.0
_RESERVED = ("steps", "info", "agentReturns")
_LOSSES = {"policy": "policyLoss", "value": "valueLoss", "entropy": "entropy"}

log = logging.getLogger(__name__)


def keep_reporting(report: Report) -> None:
    """From a thread, so that neither a long update nor a Redis outage delays the other."""
    registry, key = open_registry(os.environ[variables.REGISTRY]), report_key(os.environ[variables.GROUP])

    def send() -> None:
        while True:
            with suppress(RegistryError):
                registry.write_note(key, encode_report(report))
            time.sleep(REPORT_SECONDS)

    threading.Thread(target=send, name="rollcast-reporter", daemon=True).start()


def warn(report: Report, warning: str) -> None:
    log.warning("%s", warning)
    report.warnings = [*report.warnings, warning]


class Journal:
    def __init__(self, report: Report, state: TrainingState, figures: MetricsFile) -> None:
        self._report, self._state, self._log = report, state, figures
        now = time.monotonic()
        self._origin = now - state.counters.seconds
        self._marks = deque([(now, state.steps)])
        self._checkpoint_at, self._row_at = now, -ROW_SECONDS
        self._figures: dict[str, float] = {}
        self._lag: int | None = None
        self.refresh()

    @property
    def checkpoint_age(self) -> float:
        return time.monotonic() - self._checkpoint_at

    def updated(self, figures: dict[str, float], lag: int) -> None:
        now = time.monotonic()
        self._figures, self._lag = self._figures | figures, lag
        self._marks.append((now, self._state.steps))
        while len(self._marks) > 2 and self._marks[1][0] < now - RATE_SECONDS:
            self._marks.popleft()
        self.refresh()
        if now - self._row_at >= ROW_SECONDS:
            self.write_row()

    def checkpointed(self) -> None:
        self._checkpoint_at = time.monotonic()
        self._log.sync()

    def refresh(self) -> None:
        state, report, now = self._state, self._report, time.monotonic()
        (first, first_steps), (last, last_steps) = self._marks[0], self._marks[-1]
        # Once a wait outlasts the window, the rate falls toward zero.
        span = max(last - first, now - last, 1e-9)
        state.counters.seconds = now - self._origin
        report.steps, report.updates = state.steps, state.counters.updates
        report.steps_per_second = float(f"{(last_steps - first_steps) / span:.3g}")
        report.mean_return = state.mean_return
        report.eval_return = state.evaluations.latest.mean_return if state.evaluations.latest else None
        report.not_reproducible = state.counters.not_reproducible

    def write_row(self) -> None:
        counters, latest = self._state.counters, self._state.evaluations.latest
        self.refresh()
        self._row_at = time.monotonic()
        row = {
            "seconds": round(counters.seconds, 3),
            "updates": counters.updates,
            "episodes": counters.episodes,
            "stepsPerSecond": self._report.steps_per_second,
            "meanReturn": self._report.mean_return,
            "evalReturn": self._report.eval_return,
            "evalSteps": latest.steps if latest else None,
        }
        extras: dict[str, float | dict[str, float]] = {}
        if self._lag is not None and self._state.training.mode == "async":
            extras |= {"policyLag": self._lag, "staleSteps": counters.stale_steps}
        if self._state.training.algorithm.dqn and counters.epsilon is not None:
            extras["epsilon"] = counters.epsilon
        if counters.agent_returns:
            extras["agentReturns"] = self._state.agent_returns
        if counters.infos:
            extras["info"] = self._state.infos
        # A user's algorithm may name its figures anything, but not replace ours.
        own = {name: value for name, value in self._figures.items() if name not in (*row, *extras, *_RESERVED)}
        self._log.add(self._state.steps, {**row, **extras, **own})

    def readings(self) -> MetricValues:
        report, figures = self._report, self._figures
        return {
            "rollcast_steps_total": report.steps,
            "rollcast_updates_total": report.updates,
            "rollcast_mean_return": report.mean_return,
            "rollcast_agent_return": self._state.agent_returns,
            "rollcast_env_info": self._state.infos,
            "rollcast_stale_steps_total": self._state.counters.stale_steps,
            "rollcast_replay_transitions": self._state.replay_size,
            "rollcast_eval_return": report.eval_return,
            "rollcast_loss": {kind: figures[name] for kind, name in _LOSSES.items() if name in figures},
            "rollcast_policy_lag": self._lag,
            "rollcast_checkpoint_age_seconds": self.checkpoint_age,
            "rollcast_reproducible": int(not report.not_reproducible),
        }
