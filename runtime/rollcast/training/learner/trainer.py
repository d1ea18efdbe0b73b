"""The training loop: collect, learn, evaluate, save. `_train_sync` and `_train_async` each show it whole.

The trainer has no socket and opens no file. It asks the scheduler what to collect, gives those tasks to an
`ActorPool`, and updates the policies with the rollouts that come back.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rollcast.interfaces import ActorPool
from rollcast.messaging.errors import MinimalPeersError
from rollcast.policies.matches import Match
from rollcast.policies.weights import PolicyWeights
from rollcast.training.commander import LearnerTask
from rollcast.training.errors import JobFailedError, TaskRefusedError
from rollcast.training.learner.checkpointer import Checkpointer
from rollcast.training.learner.metrics_logger import MetricsLogger
from rollcast.training.learner.reporter import Reporter
from rollcast.training.learner.rollout_queue import QueuedRollout
from rollcast.training.learner.spot_checks import SpotChecks
from rollcast.training.learner.state import TrainingState
from rollcast.training.parallel.followers import Followers
from rollcast.training.protocol import EvalTask, RolloutTask, SpotCheckTask, TaskResult

POLL_SECONDS = 0.1

log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The learner was told to stop, and has saved a checkpoint."""


class Trainer:
    """Runs a job from its present state to its end, in sync or async mode."""

    def __init__(
        self,
        state: TrainingState,
        pool: ActorPool,
        checkpointer: Checkpointer,
        logger: MetricsLogger,
        reporter: Reporter,
        followers: Followers,
        stop_requested: Callable[[], bool],
    ) -> None:
        self._state, self._pool, self._checkpointer, self._logger = state, pool, checkpointer, logger
        self._reporter, self._followers, self._stop_requested = reporter, followers, stop_requested
        self._policies, self._scheduler, self._evaluations = state.policies, state.scheduler, state.evaluations
        self._spot_checks = SpotChecks(state.training)
        self._collecting = state.policies.latest
        """In sync mode, the version that collects the round in progress."""
        self._matches: dict[int, dict[str, Match]] = {}
        """The results against each opponent of the evaluations that have arrived and not counted yet."""

    def run(self) -> PolicyWeights:
        """Trains until the job is finished, and returns the final policy. Raises StoppedError if told to stop first."""
        self._scheduler.set_actors(self._pool.actors)
        self._mark_not_reproducible(self._policies.not_reproducible)
        self._checkpointer.write_best_policy()
        self._pool.submit(self._evaluations.pending_tasks())  # After a resume, some may be unfinished.

        if not self._state.finished:
            train = self._train_sync if self._state.training.mode == "sync" else self._train_async
            train()

        while self._evaluations.pending and not self._evaluations.reached_goal:
            self._poll(POLL_SECONDS)
        while self._spot_checks.pending and not self._pool.shortfall:
            self._poll(POLL_SECONDS)
        self._logger.write_row()
        self._checkpointer.save()
        final = self._evaluations.reached_goal or self._policies.latest
        log.info("finished with the policy of step %d", final.steps)
        return final

    def _train_sync(self) -> None:
        """Every shard gives one rollout from the same policy version, the learner learns from them, and so on."""
        state, policies, scheduler = self._state, self._policies, self._scheduler
        # After a resume with `policyLag: 1`, the round in flight is repeated with the version that began it.
        self._start_round(policies.lagged or policies.latest)
        while not state.finished:
            # 1. Collect. The rollouts are taken in shard order, so nothing depends on which actor was faster.
            arrived: list[tuple[RolloutTask, TaskResult]] = []
            while len(arrived) < len(scheduler.in_flight) or self._evaluations.hold_up_sync_training:
                arrived += self._poll(POLL_SECONDS)
                if state.finished:  # An evaluation has reached stopAtReturn.
                    return
            self._check_health()  # An update may be long, and cannot be interrupted.
            arrived.sort(key=lambda pair: pair[0].shard)
            for task, result in arrived:
                scheduler.receive(task, result)
            self._spot_check_if_due(arrived)
            if state.training.policy_lag:  # The actors collect the next round while this one is learned from.
                self._start_round(policies.hold_lagged())

            # 2. Learn and 3. evaluate. Unless a user's commander divides the round, this is one update.
            while update := scheduler.next_update():
                self._learn(update)
                self._evaluate_if_due(update)
            if not state.training.policy_lag:
                self._start_round(policies.latest)

            # 4. Save. `_check_health` also saves, when the learner must stop or wait.
            self._checkpointer.save_if_due()

    def _train_async(self) -> None:
        """The actors and the learner each go at their own pace, with a bounded queue of rollouts between them."""
        state, pool, scheduler = self._state, self._pool, self._scheduler
        pool.publish(self._policies.latest)
        pool.submit(scheduler.in_flight.values())  # After a resume, some may be unfinished.
        timeout, note = 0.0, ""
        while not state.finished:
            # 1. Collect: queue the rollouts that have arrived, and give the actors their next tasks.
            arrived = self._poll(timeout, note)
            if state.finished:  # An evaluation has reached stopAtReturn.
                return
            for task, result in arrived:
                scheduler.receive(task, result)
            pool.publish(self._policies.latest, consumed_from=scheduler.drop_stale())
            pool.rebalance()
            with self._saving_before_exit():
                pool.submit(scheduler.next_rollouts(pool.available_shards(scheduler.idle_shards)))

            # 2. Learn and 3. evaluate, if enough rollouts are queued.
            update = None if self._evaluations.backlog_is_full else scheduler.next_update()
            if update:
                batch = self._learn(update)
                pool.publish(self._policies.latest, consumed_from=[queued.actor for queued in batch])
                self._evaluate_if_due(update)

            # 4. Save. `_check_health` also saves, when the learner must stop or wait.
            self._checkpointer.save_if_due()

            timeout = 0 if update else POLL_SECONDS
            stalled = not (update or scheduler.in_flight or self._evaluations.pending)
            note = "waiting for the commander to give a task" if stalled else ""

    def _start_round(self, weights: PolicyWeights) -> None:
        """Sends out a sync round's tasks. After a resume, those are the tasks that were in flight."""
        tasks = list(self._scheduler.in_flight.values())
        tasks = tasks or self._scheduler.next_rollouts(range(self._state.training.shards))
        self._collecting = weights
        self._pool.publish(weights)
        self._pool.rebalance()
        if self._scheduler.needs_more_rollouts:  # At `stopAtSteps`, the tasks wait in the checkpoint for a later run.
            self._pool.submit(tasks)

    def _learn(self, update: LearnerTask) -> list[QueuedRollout]:
        """Makes one update from the oldest queued rollouts, and returns them."""
        batch = self._scheduler.take_rollouts(update)
        rollouts = [queued.rollout for queued in batch]
        policy_lag = self._policies.updates - min(queued.policy_version for queued in batch)
        try:
            with self._logger.clock.timing("learning"), self._followers.updating(rollouts):
                metrics = self._policies.update(rollouts, on_gradient_step=self._after_gradient_step)
        except Exception as error:
            self._scheduler.update_failed(update, str(error))
            raise
        self._scheduler.update_finished(update, metrics, policy_lag)
        self._checkpointer.mark_changed()
        if reason := self._policies.not_reproducible:
            self._state.reproducibility.mark_not_reproducible(reason)
        self._logger.log_update(metrics, policy_lag, self._pool.actors)
        return batch

    def _after_gradient_step(self) -> None:
        self._reporter.heartbeat()
        self._pool.serve_inference()

    def _spot_check_if_due(self, arrived: list[tuple[RolloutTask, TaskResult]]) -> None:
        """A check goes out just before the update, when the actors would otherwise wait."""
        if self._state.reproducibility.not_reproducible:
            return
        if check := self._spot_checks.after_round(arrived, self._collecting, self._state.stopwatch.seconds):
            self._pool.submit([check])

    def _evaluate_if_due(self, update: LearnerTask) -> None:
        """Sends the version that `update` has made to be evaluated, if it is due. Training does not wait for that."""
        state, latest = self._state, self._policies.latest
        steps_before = latest.steps - update.rollouts * state.training.shard_steps
        seconds, evaluators = state.stopwatch.seconds, self._pool.evaluators
        if task := self._evaluations.start_if_due(latest, steps_before, seconds, evaluators, final=state.finished):
            self._pool.submit([task])
            self._logger.write_row()

    def _poll(self, timeout: float, note: str = "") -> list[tuple[RolloutTask, TaskResult]]:
        """Waits for results. It deals with evaluations and failures itself, and returns the rollouts."""
        self._check_health(note)
        with self._saving_before_exit(), self._logger.clock.timing("waiting"):
            results = self._pool.poll(timeout)
        self._scheduler.set_actors(self._pool.actors)
        rollouts = []
        for task, result in results:
            if isinstance(task, SpotCheckTask):
                self._mark_not_reproducible(self._spot_checks.judge(result, self._state.stopwatch.seconds))
                continue
            if result.error is not None:  # The pool tries the task again.
                if isinstance(task, RolloutTask):
                    self._scheduler.rollout_failed(task, result.error)
                continue
            self._mark_not_reproducible(self._state.reproducibility.problem_with(result))
            if isinstance(task, RolloutTask):
                rollouts.append((task, result))
                self._logger.round_timer.add_rollout(result.seconds)
            elif isinstance(task, EvalTask):
                self._record_evaluation(task, result)
        if not rollouts:
            self._logger.report_progress()
        return rollouts

    def _check_health(self, note: str = "") -> None:
        """Stops if the learner is told to or has been replaced, and saves while actors or learners are missing."""
        if self._stop_requested():
            self._checkpointer.save()
            raise StoppedError
        self._checkpointer.raise_if_replaced()
        if self._followers.broken and not self._state.finished:
            self._checkpointer.save()
            self._followers.regroup()
        if shortfall := self._pool.shortfall:
            self._reporter.set_note(f"waiting for actors: {shortfall}")
            self._checkpointer.save()
        else:
            self._reporter.set_note(note or self._pool.activity)
            self._checkpointer.save_if_due()

    def _mark_not_reproducible(self, reason: str | None) -> None:
        if reason and self._state.reproducibility.mark_not_reproducible(reason):
            self._logger.report_progress()
            if self._policies.steps:  # It is saved at once, so that the next learner knows it too.
                self._checkpointer.mark_changed()
                self._checkpointer.save()

    def _record_evaluation(self, task: EvalTask, result: TaskResult) -> None:
        assert result.eval_returns
        best, self._matches[task.steps] = self._evaluations.best, result.matches
        for score, returns in self._evaluations.record(task.steps, result.eval_returns):
            self._logger.log_evaluation(score, returns, self._matches.pop(score.steps))
            log.info("the policy of step %d has a mean return of %.6g", score.steps, score.mean_return)
            self._checkpointer.mark_changed()
        if self._evaluations.best is not best:
            self._checkpointer.write_best_policy()
        self._logger.report_progress()

    @contextmanager
    def _saving_before_exit(self) -> Iterator[None]:
        """Saves if the block ends the job. Use it only between updates, where the state is consistent."""
        try:
            yield
        except (JobFailedError, MinimalPeersError, TaskRefusedError):
            self._checkpointer.save()
            raise
