"""Decides which policy versions are evaluated, and keeps their scores.

Results count in version order, however they arrive. So the best version, and the one that ends the job, are the same
on every run.
"""

import statistics
from dataclasses import dataclass, replace

import msgspec

from rollcast.envs.factory import EnvConfig
from rollcast.interfaces import State
from rollcast.policies.weights import PolicySpec, PolicyWeights, from_checkpoint, to_checkpoint
from rollcast.spec.training import Evaluation
from rollcast.training.learner.opponents import EvaluationOpponents
from rollcast.training.protocol import EvalTask

MAX_PENDING = 16
"""Training waits at this many unfinished evaluations, because each is a copy of the policy in every checkpoint."""


@dataclass(frozen=True)
class Score:
    """The result of evaluating the version that has learned from `steps` steps."""

    steps: int
    mean_return: float


@dataclass
class _Saved:
    """This class's keys in a checkpoint. The weights are arrays, under `best/` and `pending-STEPS/`."""

    pending: list[int]
    latest: Score | None
    best: Score | None
    evaluated_at: float = 0.0


def is_due(settings: Evaluation, steps_before: int, steps: int, seconds: float) -> bool:
    """Whether to evaluate a version whose update went from `steps_before` to `steps`, `seconds` after the last one."""
    by_steps = settings.every_steps is not None and steps // settings.every_steps > steps_before // settings.every_steps
    return by_steps or (settings.every_seconds is not None and seconds >= settings.every_seconds)


class Evaluations:
    """Owns the versions that wait for their scores, the latest score, and the best version."""

    def __init__(self, settings: Evaluation | None, spec: PolicySpec, env: EnvConfig | None = None) -> None:
        """Without `settings`, nothing is ever due. Without `env`, episodes are played in the training environment."""
        self._settings, self._spec, self._env = settings, spec, env
        self.pending: dict[int, PolicyWeights] = {}
        """The versions whose scores have not counted yet, by their steps, the oldest first."""
        self.latest: Score | None = None
        self.best: tuple[Score, PolicyWeights] | None = None
        """The version with the highest score. Of versions with equal scores, it is the later one."""
        self._early: dict[int, list[float]] = {}
        """The results that have arrived before an older version's."""
        self._last_due_at = 0.0
        self._opponents: EvaluationOpponents | None = None

    def find_opponents(self, latest: PolicyWeights, saved: State | None = None) -> None:
        """Reads the policies that `evaluation.opponents` names, unless the checkpoint `saved` has them."""
        if self._settings and self._settings.opponents:
            self._opponents = EvaluationOpponents(self._settings.opponents, latest, saved)

    @property
    def reached_goal(self) -> PolicyWeights | None:
        """The version that has reached `stopAtReturn`, if one has."""
        goal = self._settings.stop_at_return if self._settings else None
        return self.best[1] if self.best and goal is not None and self.best[0].mean_return >= goal else None

    @property
    def backlog_is_full(self) -> bool:
        """Whether training must wait for evaluations."""
        return len(self.pending) >= MAX_PENDING

    @property
    def hold_up_sync_training(self) -> bool:
        """With `stopAtReturn`, a round waits for every earlier score, so that the job always ends at the same step."""
        may_stop = self._settings is not None and self._settings.stop_at_return is not None
        return bool(self.pending) if may_stop else self.backlog_is_full

    def start_if_due(
        self, weights: PolicyWeights, steps_before: int, seconds: float, evaluators: int, *, final: bool
    ) -> EvalTask | None:
        """Returns a task for a new version if that is due or `final`. `seconds` is the job's training time so far."""
        # The clock counts only while an evaluator is free, or slow evaluations would hold training to their own pace.
        free = len(self.pending) < max(min(evaluators, MAX_PENDING - 1), 1)
        waited = seconds - self._last_due_at if free else 0
        if not (self._settings and (final or is_due(self._settings, steps_before, weights.steps, waited))):
            return None
        weights = self.pending[weights.steps] = replace(weights, roster=None)
        self._last_due_at = seconds
        if self._opponents:
            self._opponents.begin(weights)
        return self._task(weights)

    def pending_tasks(self) -> list[EvalTask]:
        """Returns a task for each version in `pending`."""
        return [self._task(weights) for weights in self.pending.values()]

    def record(self, steps: int, returns: list[float]) -> list[tuple[Score, list[float]]]:
        """Takes one evaluation's returns. Returns the scores that count now that it has arrived, with their returns."""
        self._early[steps], counted = returns, []
        while self.pending and not self.reached_goal and (oldest := next(iter(self.pending))) in self._early:
            returns, weights = self._early.pop(oldest), self.pending.pop(oldest)
            if self._opponents:
                self._opponents.end(oldest)
            self.latest = Score(oldest, statistics.fmean(returns))
            if self.best is None or self.latest.mean_return >= self.best[0].mean_return:
                self.best = self.latest, weights
            counted.append((self.latest, returns))
        return counted

    def forget_best(self) -> None:
        """Starts the search for the best version again, because earlier scores cannot be compared with later ones."""
        for steps in self.pending:
            if self._opponents:
                self._opponents.end(steps)
        self.best, self.pending = None, {}

    def state_dict(self) -> State:
        arrays = to_checkpoint("best", self._spec, self.best[1].arrays) if self.best else {}
        for steps, weights in self.pending.items():
            arrays |= to_checkpoint(f"pending-{steps}", self._spec, weights.arrays)
        saved = _Saved(list(self.pending), self.latest, self.best[0] if self.best else None, self._last_due_at)
        own = self._opponents.state_dict() if self._opponents else State()
        return State(msgspec.to_builtins(saved) | own.values, arrays | own.arrays)

    def load_state_dict(self, state: State) -> None:
        def weights(name: str, steps: int) -> PolicyWeights:
            return PolicyWeights(steps, 0, self._spec, from_checkpoint(name, self._spec, state.arrays))

        saved = msgspec.convert(state.values, _Saved)
        self.latest, self._last_due_at = saved.latest, saved.evaluated_at
        self.best = (saved.best, weights("best", saved.best.steps)) if saved.best else None
        self.pending = {steps: weights(f"pending-{steps}", steps) for steps in saved.pending if self._settings}

    def _task(self, weights: PolicyWeights) -> EvalTask:
        assert self._settings
        limits = self._settings.episodes, self._settings.max_episode_steps
        opponents = self._opponents.of_version(weights.steps) if self._opponents else []
        return EvalTask(weights.steps, weights.without_critics(), *limits, self._settings.sample, self._env, opponents)
