"""Synchronous training: collect a round from every shard, learn from it, and again."""

import logging
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from rollcast.algorithms.policy import Snapshot
from rollcast.envs.factory import Recipe
from rollcast.envs.rollout import Rollout
from rollcast.lifecycle.notes import Report
from rollcast.messaging.errors import MinimalPeersError
from rollcast.spec.training import Training
from rollcast.storage import layout
from rollcast.storage.checkpoints import save_checkpoint
from rollcast.storage.fence import Fence
from rollcast.training.commander import Kind
from rollcast.training.crew import Crew, Finished, JobFailedError, TaskRefusedError
from rollcast.training.fingerprint import difference
from rollcast.training.journal import Journal
from rollcast.training.orders import Evaluate
from rollcast.training.policy_file import policy_bytes
from rollcast.training.resume import lose_exactness
from rollcast.training.state import TrainingState

POLL_SECONDS = 0.1
# Each is a copy of the policy, in memory and in every checkpoint. Beyond it, training waits for the evaluations.
MAX_PENDING_EVALUATIONS = 16

log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The learner has been told to stop."""


@dataclass(frozen=True)
class Surroundings:
    training: Training
    recipe: Recipe
    fence: Fence
    crew: Crew
    report: Report
    fingerprint: dict[str, str]
    told_to_stop: Callable[[], bool]


class Loop:
    def __init__(self, surroundings: Surroundings, state: TrainingState, journal: Journal) -> None:
        self._around, self._state, self._journal = surroundings, state, journal
        self._training, self._crew = surroundings.training, surroundings.crew
        self._rollouts: dict[int, Rollout] = {}
        self._unsaved = False

    def run(self) -> None:
        state, evaluations = self._state, self._state.evaluations
        self._write_best()
        for policy in evaluations.pending.values():
            self._evaluate(policy)
        if self._unfinished(state.counters.updates):
            self._crew.collect(state.counters.updates, state.collecting, state.carries)
        while self._unfinished(state.counters.updates):
            self._wait(self._round_is_in)
            if not evaluations.winner:
                self._update()
        self._wait(lambda: not evaluations.pending)

        self._journal.write_row()
        self._save()
        final = evaluations.winner or state.policy
        self._around.fence.write(layout.POLICY, policy_bytes(final, self._around.recipe))
        log.info("finished with the policy of step %d", final.steps)

    def _unfinished(self, updates: int) -> bool:
        return updates < self._training.rounds and not self._state.evaluations.winner

    def _round_is_in(self) -> bool:
        backlog = len(self._state.evaluations.pending)
        return len(self._rollouts) == self._training.shards and backlog < MAX_PENDING_EVALUATIONS

    def _update(self) -> None:
        state, lagging = self._state, self._training.policy_lag
        rollouts = [self._rollouts.pop(shard) for shard in range(self._training.shards)]
        carries, following = state.carries_after(rollouts), state.counters.updates + 1
        lag = (state.policy.steps - state.collecting.steps) // self._training.round_steps
        if lagging and self._unfinished(following):
            self._crew.collect(following, state.policy, carries)
        figures = state.learn(rollouts, carries)
        self._unsaved = True
        if not lagging and self._unfinished(following):
            self._crew.collect(following, state.policy, carries)
        if state.steps in state.evaluations.pending:
            self._evaluate(state.policy)
        self._journal.updated(figures, lag)

    def _wait(self, done: Callable[[], bool]) -> None:
        """The state is whole here, so this is where the learner saves and where it stops."""
        report = self._around.report
        try:
            while not self._state.evaluations.winner:
                if self._around.told_to_stop():
                    raise StoppedError
                shortfall = self._crew.shortfall
                report.note = f"waiting for actors: {shortfall}" if shortfall else ""
                if shortfall or self._save_is_due():
                    self._save()
                if done():
                    return
                if finished := self._crew.poll(POLL_SECONDS):
                    self._take(finished)
                else:
                    self._journal.refresh()
        except (StoppedError, JobFailedError, MinimalPeersError, TaskRefusedError):
            self._save()
            raise

    def _take(self, finished: Finished) -> None:
        state, report = self._state, self._around.report
        differing = difference(finished.fingerprint, self._around.fingerprint)
        reason = f"{finished.worker} differs from the learner in {differing}" if differing else finished.inexact
        if reason and not state.counters.not_reproducible:
            lose_exactness(state, report, reason)
            self._unsaved = state.steps > 0
            self._save()  # So that the next learner knows it too.
        if finished.task.kind is Kind.COLLECT:
            self._rollouts[finished.task.shard] = finished.value
            return
        best = state.evaluations.best
        for score in state.evaluations.record(finished.task.number, statistics.fmean(finished.value)):
            log.info("the policy of step %d has a mean return of %.6g", score.steps, score.mean_return)
            self._unsaved = True
        if state.evaluations.best is not best:
            self._write_best()
        self._journal.refresh()

    def _evaluate(self, policy: Snapshot) -> None:
        settings = self._training.evaluation
        assert settings
        self._crew.evaluate(Evaluate(policy.for_acting(), settings.episodes, settings.max_episode_steps))

    def _write_best(self) -> None:
        if best := self._state.evaluations.best:
            self._around.fence.write(layout.BEST, policy_bytes(best[1], self._around.recipe))

    def _save_is_due(self) -> bool:
        # After the first update too: an unwritable folder shows early, and any later learner has episodes to replay.
        early = self._state.counters.updates == 1
        return early or self._journal.checkpoint_age >= self._training.checkpoint.every_seconds

    def _save(self) -> None:
        if self._unsaved:
            self._journal.refresh()
            save_checkpoint(self._around.fence, self._state.checkpoint(), keep=self._training.checkpoint.keep)
            self._unsaved = False
            self._journal.checkpointed()
            log.info("saved a checkpoint at step %d", self._state.steps)
