"""What the learner does in either mode, between updates: it takes results, saves, reports, and stops when told."""

import logging
import statistics
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from rollcast.algorithms.policy import Snapshot
from rollcast.envs.trajectory import Rollout
from rollcast.lifecycle.reports import Report
from rollcast.messaging.errors import MinimalPeersError
from rollcast.storage import filenames
from rollcast.telemetry.prometheus import MetricValues
from rollcast.training.agenda import Agenda, Delivery
from rollcast.training.archive import Archive
from rollcast.training.commander import LearnerTask
from rollcast.training.crew import POLL_SECONDS, Finished, JobFailedError, TaskRefusedError
from rollcast.training.distribution import Distribution
from rollcast.training.fingerprint import difference
from rollcast.training.journal import Journal
from rollcast.training.leading import Followers
from rollcast.training.orders import Collect, Evaluate
from rollcast.training.resume import lose_exactness
from rollcast.training.state import Errand, TrainingState

# Each is a copy of the policy, in memory and in every checkpoint. Beyond it, training waits for the evaluations.
MAX_PENDING_EVALUATIONS = 16

log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The learner has been told to stop."""


class Hands(Protocol):
    """Whoever collects and evaluates. `Crew` says what each part means."""

    distribution: Distribution
    setbacks: deque[tuple[int, str]]

    @property
    def actors(self) -> int: ...
    @property
    def evaluators(self) -> int: ...
    @property
    def shortfall(self) -> str | None: ...
    def submit(self, work: Iterable[Collect | Evaluate]) -> None: ...
    def poll(self, timeout: float) -> Finished | None: ...
    def offer(self, idle: Iterable[int]) -> list[int]: ...
    def rebalance(self) -> None: ...
    def serve(self) -> None: ...


@dataclass(frozen=True)
class Surroundings:
    archive: Archive
    crew: Hands
    followers: Followers
    report: Report
    fingerprint: dict[str, str]
    told_to_stop: Callable[[], bool]


class Loop(ABC):
    def __init__(self, surroundings: Surroundings, state: TrainingState, journal: Journal) -> None:
        self._around, self._state, self._journal = surroundings, state, journal
        self._training, self._crew = state.training, surroundings.crew
        self._agenda = Agenda(state)
        self._unsaved = False
        self._has_checkpoint = state.steps > 0
        self._note = ""

    def run(self) -> Snapshot:
        """Returns the final policy."""
        state, evaluations = self._state, self._state.evaluations
        self._write_best()
        self._agenda.set_actors(self._crew.actors)
        for policy in evaluations.pending.values():
            self._evaluate(policy)
        if not state.finished:
            self._train()
        self._wait(lambda: not evaluations.pending)

        self._journal.write_row()
        self._save()
        final = evaluations.winner or state.policy
        log.info("finished with the policy of step %d", final.steps)
        return final

    def readings(self) -> MetricValues:
        return {
            "rollcast_queue_bytes": self._agenda.queue_bytes,
            "rollcast_models_sent_total": self._crew.distribution.sent,
            "rollcast_upload_lag_seconds": self._around.archive.upload_lag,
        }

    @abstractmethod
    def _train(self) -> None:
        """Until the state is finished. It starts by handing out again what the state has out."""

    @abstractmethod
    def _deliver(self, shard: int, delivery: Delivery) -> None: ...

    @property
    def _evaluations_keep_up(self) -> bool:
        return len(self._state.evaluations.pending) < MAX_PENDING_EVALUATIONS

    def _send(self, errands: Iterable[Errand]) -> None:
        carries = self._state.carries
        self._crew.submit([Collect(e.shard, e.round, e.epsilon, e.settings, carries[e.shard]) for e in errands])

    def _learn(self, task: LearnerTask) -> None:
        with self._around.followers.studying(self._agenda.rollouts_of(task)):
            update = self._agenda.learn(task, self._crew.serve)
        self._unsaved = True
        if self._state.steps in self._state.evaluations.pending:
            self._evaluate(self._state.policy)
        self._journal.updated(*update)

    def _wait(self, done: Callable[[], object]) -> None:
        """The state is whole here, so this is where the learner saves and where it stops."""
        try:
            while not self._state.evaluations.winner:
                if self._around.told_to_stop():
                    raise StoppedError
                self._around.archive.check()
                if self._around.followers.broken and not self._state.finished:
                    self._save()
                    self._around.followers.regroup()
                shortfall = self._crew.shortfall
                self._around.report.note = f"waiting for actors: {shortfall}" if shortfall else self._note
                if shortfall or self._save_is_due():
                    self._save()
                if done():
                    return
                if not self._poll(POLL_SECONDS):
                    self._journal.refresh()
        except (StoppedError, JobFailedError, MinimalPeersError, TaskRefusedError):
            self._save()
            raise

    def _poll(self, timeout: float) -> bool:
        """Whether a result came."""
        finished = self._crew.poll(timeout)
        self._agenda.set_actors(self._crew.actors)
        self._agenda.evaluators = min(self._crew.evaluators, MAX_PENDING_EVALUATIONS - 1)
        while self._crew.setbacks:
            self._agenda.set_back(*self._crew.setbacks.popleft())
        if finished:
            self._take(finished)
        return bool(finished)

    def _take(self, finished: Finished) -> None:
        state, result = self._state, finished.result
        differing = difference(result.fingerprint, self._around.fingerprint)
        reason = f"{finished.worker} differs from the learner in {differing}" if differing else result.inexact
        if reason and not state.counters.not_reproducible:
            lose_exactness(state, self._around.report, reason)
            self._unsaved = state.steps > 0
            self._save()  # So that the next learner knows it too.
        if isinstance(result.value, Rollout) and not state.finished:
            self._deliver(finished.task.shard, Delivery(result.value, finished.version, finished.worker))
        elif isinstance(result.value, list):
            best = state.evaluations.best
            for score in state.evaluations.record(finished.task.number, statistics.fmean(result.value)):
                log.info("the policy of step %d has a mean return of %.6g", score.steps, score.mean_return)
                self._unsaved = True
            if state.evaluations.best is not best:
                self._write_best()
            self._journal.refresh()

    def _evaluate(self, policy: Snapshot) -> None:
        settings = self._training.evaluation
        assert settings
        self._crew.submit([Evaluate(policy.for_acting(), settings.episodes, settings.max_episode_steps)])

    def _write_best(self) -> None:
        if best := self._state.evaluations.best:
            self._around.archive.write_policy(filenames.BEST, best[1])

    def _save_is_due(self) -> bool:
        # After the first update too: an unwritable folder shows early, and any later learner has episodes to replay.
        return not self._has_checkpoint or self._journal.checkpoint_age >= self._training.checkpoint.every_seconds

    def _save(self) -> None:
        if self._unsaved:
            self._journal.refresh()
            self._around.archive.save(self._agenda.checkpoint())
            self._unsaved, self._has_checkpoint = False, True
            self._journal.checkpointed()
            log.info("saved a checkpoint at step %d", self._state.steps)
