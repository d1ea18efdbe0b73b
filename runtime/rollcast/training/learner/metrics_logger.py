"""Turns the job's progress into rows of `metrics.jsonl`, Prometheus metrics, and the status's progress."""

import time
from collections import deque

from rollcast.interfaces import Metrics
from rollcast.telemetry.metrics_file import MetricsFile
from rollcast.telemetry.prometheus import MetricValues
from rollcast.training.learner.reporter import Reporter
from rollcast.training.learner.state import TrainingState

ROW_SECONDS = 1.0
"""The shortest time between two rows."""
RATE_SECONDS = 10.0
"""The steps per second are measured over this long."""
_RESERVED_NAMES = ("steps", "info", "agentReturns")
_LOSS_LABELS = {"policy": "policyLoss", "value": "valueLoss", "entropy": "entropy"}


class MetricsLogger:
    """Keeps the latest update's metrics, and measures the rate of steps. It never changes the training state."""

    def __init__(self, state: TrainingState, file: MetricsFile, reporter: Reporter) -> None:
        self._state, self._file, self._reporter = state, file, reporter
        self._recent_steps = deque([(time.monotonic(), state.policies.steps)])
        self._row_at = -ROW_SECONDS
        self._metrics: Metrics = {}
        self._policy_lag: int | None = None

    def log_update(self, metrics: Metrics, policy_lag: int) -> None:
        """Takes an update's metrics, and writes a row if the last is `ROW_SECONDS` old."""
        now = time.monotonic()
        self._metrics, self._policy_lag = self._metrics | metrics, policy_lag
        self._recent_steps.append((now, self._state.policies.steps))
        while len(self._recent_steps) > 2 and self._recent_steps[1][0] < now - RATE_SECONDS:
            self._recent_steps.popleft()
        if now - self._row_at >= ROW_SECONDS:
            self.write_row()
        else:
            self.report_progress()

    def report_progress(self) -> None:
        """Brings the progress in the job's status up to date."""
        self._reporter.set_progress(self._state, self._steps_per_second())

    def write_row(self) -> None:
        """Adds a row to `metrics.jsonl` and to TensorBoard's events."""
        state, episodes, latest = self._state, self._state.episodes, self._state.evaluations.latest
        self.report_progress()
        self._row_at = time.monotonic()
        row: dict[str, object] = {
            "seconds": round(state.stopwatch.seconds, 3),
            "updates": state.policies.updates,
            "episodes": episodes.count,
            "stepsPerSecond": self._steps_per_second(),
            "meanReturn": episodes.mean_return,
            "evalReturn": latest.mean_return if latest else None,
            "evalSteps": latest.steps if latest else None,
        }
        if self._policy_lag is not None and state.training.mode == "async":
            row |= {"policyLag": self._policy_lag, "staleSteps": state.scheduler.stale_steps}
        if state.training.algorithm.settings.logs_epsilon and state.scheduler.last_epsilon is not None:
            row["epsilon"] = state.scheduler.last_epsilon
        row |= {
            name: means for name, means in (("agentReturns", episodes.agent_returns), ("info", episodes.infos)) if means
        }
        # A user's algorithm may name its metrics anything, but may not replace ours.
        row |= {name: value for name, value in self._metrics.items() if name not in (*row, *_RESERVED_NAMES)}
        self._file.add(state.policies.steps, row)

    def sync(self) -> None:
        """Returns once the rows so far would survive a power cut."""
        self._file.sync()

    def prometheus_values(self) -> MetricValues:
        """Returns the present value of each of the learner's metrics. It is called from Prometheus's thread."""
        state, metrics, latest = self._state, self._metrics, self._state.evaluations.latest
        return {
            "rollcast_steps_total": state.policies.steps,
            "rollcast_updates_total": state.policies.updates,
            "rollcast_mean_return": state.episodes.mean_return,
            "rollcast_agent_return": state.episodes.agent_returns,
            "rollcast_env_info": state.episodes.infos,
            "rollcast_stale_steps_total": state.scheduler.stale_steps,
            "rollcast_queue_bytes": state.scheduler.queue.nbytes,
            "rollcast_replay_transitions": state.policies.replay_size,
            "rollcast_eval_return": latest.mean_return if latest else None,
            "rollcast_loss": {kind: metrics[name] for kind, name in _LOSS_LABELS.items() if name in metrics},
            "rollcast_policy_lag": self._policy_lag,
            "rollcast_reproducible": int(not state.reproducibility.not_reproducible),
        }

    def _steps_per_second(self) -> float:
        (first, first_steps), (last, last_steps) = self._recent_steps[0], self._recent_steps[-1]
        # Once a wait outlasts the window, the rate falls toward zero.
        span = max(last - first, time.monotonic() - last, 1e-9)
        return float(f"{(last_steps - first_steps) / span:.3g}")
