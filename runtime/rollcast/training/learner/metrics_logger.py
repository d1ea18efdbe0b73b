"""Turns the job's progress into rows of `metrics.jsonl`, Prometheus metrics, and the status's progress."""

import statistics
import time
from collections import deque

from rollcast import job_warnings
from rollcast.errors import UnfixableError
from rollcast.interfaces import Metrics
from rollcast.policies.matches import Match
from rollcast.telemetry.metrics_file import WEIGHTS_HASH, MetricsFile
from rollcast.telemetry.prometheus import MetricValues
from rollcast.telemetry.tensorboard_events import scalars
from rollcast.training.learner.activity import ActivityClock, RoundTimer
from rollcast.training.learner.diagnosis import Diagnosis
from rollcast.training.learner.evaluations import Score
from rollcast.training.learner.reporter import Reporter
from rollcast.training.learner.state import TrainingState

DENSE_ROWS = 10_000
"""Each update up to this one gets a row. Then every 10th does up to ten times as many, then every 100th, and so on."""
RATE_SECONDS = 10.0
"""The steps per second are measured over this long."""
_OWN_NAMES = frozenset(
    (
        "steps",
        "seconds",
        "updates",
        "episodes",
        "stepsPerSecond",
        "meanReturn",
        "evalReturn",
        "evalSteps",
        "info",
        "agentReturns",
        WEIGHTS_HASH,
    )
)
_OWN_ASYNC_NAMES = _OWN_NAMES | {"policyLag", "staleSteps"}
_LOSS_LABELS = {"policy": "policyLoss", "value": "valueLoss", "entropy": "entropy"}


def has_row(update: int) -> bool:
    """Whether the update with this number, counted from 1, is on the grid of rows."""
    stride = 1
    while update > DENSE_ROWS * stride:
        stride *= 10
    return update % stride == 0


class MetricsLogger:
    """Keeps the latest update's metrics, and measures the rate of steps. It never changes the training state."""

    def __init__(self, state: TrainingState, file: MetricsFile, reporter: Reporter) -> None:
        self._state, self._file, self._reporter = state, file, reporter
        self.clock, self.round_timer = ActivityClock(), RoundTimer(state.training.round_steps)
        self._recent_steps = deque([(time.monotonic(), state.policies.steps)])
        self._metrics: Metrics = {}
        """The metrics of the latest update."""
        self._losses: Metrics = {}
        self._policy_lag: int | None = None
        self._diagnosis = Diagnosis(state.training, state.policies.spec.env_spec)
        self._report_metric()

    def log_update(self, metrics: Metrics, policy_lag: int, actors: int) -> None:
        """Takes an update's metrics, and writes its row if it is on the grid."""
        self.round_timer.after_update(self._state.policies.steps, actors, self.clock.seconds)
        self._reporter.set_timing(self.round_timer.timing)
        now = time.monotonic()
        self._metrics, self._policy_lag = self._without_own_names(metrics), policy_lag
        self._losses = self._losses | {kind: metrics[name] for kind, name in _LOSS_LABELS.items() if name in metrics}
        progress = self._state.policies.steps / self._state.training.total_steps
        for warning in self._diagnosis.after_update(metrics, self._state.episodes.mean_return, progress):
            job_warnings.warn(warning)
        self._recent_steps.append((now, self._state.policies.steps))
        while len(self._recent_steps) > 2 and self._recent_steps[1][0] < now - RATE_SECONDS:
            self._recent_steps.popleft()
        if has_row(self._state.policies.updates) or self._state.finished:
            self.write_row()
        else:
            self.report_progress()

    def log_evaluation(self, score: Score, returns: list[float], matches: dict[str, Match]) -> None:
        """Adds a row to `evaluations.jsonl` and to TensorBoard's events."""
        row = {"meanReturn": score.mean_return, "stdReturn": statistics.pstdev(returns), "episodes": len(returns)}
        against = {"opponents": {name: match.document() for name, match in matches.items()}} if matches else {}
        self._file.add_evaluation({"steps": score.steps, **row, **against})
        self._report_metric()

    def report_progress(self) -> None:
        """Brings the progress in the job's status up to date."""
        self._reporter.set_progress(self._state, self._steps_per_second(), self._state.episodes.mean_return)

    def write_row(self) -> None:
        """Adds the latest update's row to `metrics.jsonl` and to TensorBoard's events, unless it is already there."""
        state = self._state
        rate, mean_return = self._steps_per_second(), state.episodes.mean_return
        self._reporter.set_progress(state, rate, mean_return)
        if state.policies.steps <= self._file.last_row["steps"]:
            return
        episodes, latest = state.episodes, state.evaluations.latest
        row: dict[str, object] = {
            "seconds": round(state.stopwatch.seconds, 3),
            "updates": state.policies.updates,
            "episodes": episodes.count,
            "stepsPerSecond": rate,
            "meanReturn": mean_return,
            "episodeLength": episodes.mean_length,
            "evalReturn": latest.mean_return if latest else None,
            "evalSteps": latest.steps if latest else None,
        }
        if self._policy_lag is not None and state.training.mode == "async":
            row |= {"policyLag": self._policy_lag, "staleSteps": state.scheduler.stale_steps}
        if state.training.algorithm.settings.exploration_settings and state.scheduler.last_epsilon is not None:
            row["epsilon"] = state.scheduler.last_epsilon
        row |= {
            name: means for name, means in (("agentReturns", episodes.agent_returns), ("info", episodes.infos)) if means
        }
        if league := state.policies.league:
            row["league"] = league.metrics(state.policies.steps, final=state.finished)
        self._file.add(
            {"steps": state.policies.steps, **row, **self._metrics, WEIGHTS_HASH: state.policies.latest.digest()}
        )
        self._report_metric()

    def warn_of_missing_metric(self) -> None:
        """Warns if a run that has ended never had the metric that its `statusMetric` names."""
        if (name := self._state.training.status_metric) and name not in (known := self._latest_values()):
            job_warnings.warn(f"spec.training.statusMetric is {name}, but the metrics are {', '.join(known)}")

    def sync(self) -> None:
        """Returns once the rows so far would survive a power cut."""
        self._file.sync()

    def prometheus_values(self) -> MetricValues:
        """Returns the present value of each of the learner's metrics. It is called from Prometheus's thread."""
        state, latest = self._state, self._state.evaluations.latest
        return {
            "rollcast_steps_total": state.policies.steps,
            "rollcast_updates_total": state.policies.updates,
            "rollcast_mean_return": state.episodes.mean_return,
            "rollcast_agent_return": state.episodes.agent_returns,
            "rollcast_env_mean": state.episodes.infos,
            "rollcast_env_info": state.episodes.infos,
            "rollcast_stale_steps_total": state.scheduler.stale_steps,
            "rollcast_queue_bytes": state.scheduler.queue.nbytes,
            "rollcast_replay_transitions": state.policies.replay_size,
            "rollcast_eval_return": latest.mean_return if latest else None,
            "rollcast_loss": self._losses,
            "rollcast_policy_lag": self._policy_lag,
            "rollcast_learner_seconds_total": self.clock.seconds,
            "rollcast_reproducible": int(not state.reproducibility.not_reproducible),
        }

    def _report_metric(self) -> None:
        if name := self._state.training.status_metric:
            self._reporter.set_metric(self._latest_values().get(name))

    def _latest_values(self) -> Metrics:
        latest = self._state.evaluations.latest
        evaluation = {"evalReturn": latest.mean_return, "evalSteps": latest.steps} if latest else {}
        return {"steps": self._file.last_row["steps"], **dict(scalars(self._file.last_row)), **evaluation}

    def _without_own_names(self, metrics: Metrics) -> Metrics:
        """A user's metric must not take the name of one of ours. It ends a new run, and is renamed in one under way."""
        training = self._state.training
        own = _OWN_ASYNC_NAMES if training.mode == "async" else _OWN_NAMES
        taken = (own | {"league"} if training.agents.league else own).intersection(metrics)
        for name in sorted(taken):
            clash = f"the algorithm {training.algorithm.settings.user_class} returns a metric named {name}, "
            if self._state.policies.updates == 1:
                raise UnfixableError(f"{clash}which is one of Rollcast's own. Give it another name")
            job_warnings.warn(f"{clash}which is one of Rollcast's own, so it is recorded as custom/{name}")
        return {f"custom/{name}" if name in taken else name: v for name, v in metrics.items()} if taken else metrics

    def _steps_per_second(self) -> float:
        (first, first_steps), (last, last_steps) = self._recent_steps[0], self._recent_steps[-1]
        # Once a wait outlasts the window, the rate falls toward zero.
        span = max(last - first, time.monotonic() - last, 1e-9)
        return float(f"{(last_steps - first_steps) / span:.3g}")
