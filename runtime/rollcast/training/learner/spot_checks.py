"""Spot checks: now and then an actor repeats a finished rollout from its start, and the learner compares the two.

They find what no rule foresees, such as a simulator that reads the clock. These rules are told the time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rollcast import job_warnings
from rollcast.envs.shard_state import resimulation_steps
from rollcast.envs.trajectory import Rollout
from rollcast.policies.weights import PolicyWeights
from rollcast.spec.training import Training
from rollcast.training.protocol import RolloutTask, SpotCheckTask, TaskResult

SHARE = 0.01
"""Checks take at most this share of the steps, and of the time. Making room for them can take as many steps again."""
# A short job can afford only the start of a rollout.
_MIN_STEPS = 8
# Sending a check costs time too, even if the actor declines it.
_MIN_SECONDS = 0.01
_MAX_FAILURES = 2


class _Finished(NamedTuple):
    task: RolloutTask
    result: TaskResult
    weights: PolicyWeights


class SpotChecks:
    """Chooses the rollouts to repeat, one at a time, and judges the results. It changes nothing in a run's state."""

    def __init__(self, training: Training) -> None:
        self._training, self._enabled = training, training.spot_checks
        self.pending: tuple[SpotCheckTask, Rollout | None] | None = None
        """The check in progress, and the rollout that it should repeat."""
        self._credit, self._not_before, self._rounds, self._failures = 0.0, 0.0, 0, 0
        self._first: _Finished | None = None
        """The first rollout is kept until a check has run, because later ones may have too much to resimulate."""

    def after_round(
        self, arrived: Sequence[tuple[RolloutTask, TaskResult]], weights: PolicyWeights, now: float
    ) -> SpotCheckTask | None:
        """Takes a round's rollouts and the version that collected them. Returns a check if one is due."""
        if not (self._enabled and arrived):
            return None
        self._credit += SHARE * len(arrived) * self._training.shard_steps
        latest = _Finished(*arrived[self._rounds % len(arrived)], weights)
        self._first, self._rounds = self._first if self._rounds else latest, self._rounds + 1
        if self.pending or now < self._not_before:
            return None
        for finished in filter(None, (latest, self._first)):
            if check := self._affordable_check(finished):
                self.pending = check, finished.result.rollout
                return check
        return None

    def judge(self, result: TaskResult, now: float) -> str | None:
        """Takes the result of the pending check. Returns why the run is not reproducible, if the check shows that."""
        assert self.pending
        (check, original), self.pending = self.pending, None
        self._not_before = now + max(result.seconds, _MIN_SECONDS) / SHARE
        if result.declined:
            return None
        self._credit, self._first = self._credit - check.spare_steps, None
        self._failures = 0 if result.error is None else self._failures + 1
        if self._failures >= _MAX_FAILURES:
            self._enabled = False
            cause = str(result.error).rpartition("\n")[2]
            job_warnings.warn(f"spot checks are off, because {_MAX_FAILURES} failed in a row: {cause}")
        if result.restore_error:
            return f"in a spot check, {result.restore_error}"
        if original and result.rollout and (difference := first_difference(original, result.rollout)):
            return (
                f"a spot check repeated {check.original} with the same seeds and weights, and got {difference}. The "
                "environment or the network has randomness or state that the job's seed does not set; "
                "`rollcast check` helps to find it"
            )
        return None

    def _affordable_check(self, finished: _Finished) -> SpotCheckTask | None:
        training, state = self._training, finished.task.shard_state or []
        if not all(episode.can_be_restored for episode in state):
            return None
        envs, weights = training.envs_per_shard, finished.weights.without_critics()
        cost = resimulation_steps(state) * (envs if training.env.batched else 1)
        steps = min(int(self._credit - cost) // envs, training.rollout_steps)
        if training.inference == "remote":  # Actors have no weights, so only the environments are checked.
            steps, weights = 0, weights.without_arrays()
        elif steps < min(_MIN_STEPS if self._first else training.rollout_steps, training.rollout_steps):
            return None
        cost += steps * envs
        if not 0 < cost <= self._credit:
            return None
        return SpotCheckTask(finished.task, steps, weights, finished.result.worker, cost)


def first_difference(original: Rollout, repeated: Rollout) -> str | None:
    """Says where a repeated rollout, which may be shorter, first differs from the original. None if it does not."""
    found = []
    for before, after in zip(original.trajectories, repeated.trajectories, strict=True):
        for column, length in enumerate(np.minimum(before.lengths, after.lengths).tolist()):
            for order, (name, what) in enumerate(_COMPARED.items()):
                ours, theirs = (getattr(one, name)[:length, column] for one in (before, after))
                steps = np.argwhere(ours != theirs)[:, 0]
                found += [(int(steps[0]), order, what)] if len(steps) else []
    return f"{min(found)[2]} at its step {min(found)[0]}" if found else None


_COMPARED = {
    "observations": "another observation",
    "actions": "another action",
    "log_probs": "another probability of the action",
    "rewards": "another reward",
    "done": "another end of the episode",
}
