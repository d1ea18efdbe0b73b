"""Decides when a checkpoint is written, and writes it."""

import logging
import time

from rollcast.storage import filenames
from rollcast.training.learner.metrics_logger import MetricsLogger
from rollcast.training.learner.run_storage import RunStorage
from rollcast.training.learner.state import TrainingState

log = logging.getLogger(__name__)


class Checkpointer:
    """Saves the state when it has changed. Call its methods only between updates, where the state is consistent."""

    def __init__(self, state: TrainingState, storage: RunStorage, logger: MetricsLogger) -> None:
        self._state, self._storage, self._logger = state, storage, logger
        self._changed, self._has_checkpoint = False, state.policies.steps > 0
        self._saved_at, self._saved_steps = time.monotonic(), state.policies.steps

    @property
    def age(self) -> float:
        """The seconds since the last checkpoint, or since training started."""
        return time.monotonic() - self._saved_at

    def mark_changed(self) -> None:
        """Notes that the state now has something that the last checkpoint lacks."""
        self._changed = True

    def save_if_due(self) -> None:
        """Saves every `checkpoint.everySeconds` and `everySteps`, and after the job's first update.

        That first save shows an unwritable folder early, and gives any later learner open episodes to resimulate.
        """
        by_clock = self.age >= self._state.training.checkpoint.every_seconds
        if not self._has_checkpoint or by_clock or self._has_passed_a_multiple():
            self.save()

    def save(self) -> None:
        """Writes a checkpoint, unless nothing has changed since the last."""
        if self._changed:
            self._logger.report_progress()
            permanent = self._has_passed_a_multiple() or self._state.scheduler.stopped_at_steps
            with self._logger.clock.timing("saving"):
                self._logger.sync()  # A checkpoint must never be ahead of the rows, which no resume would write again.
                self._storage.write_checkpoint(self._state.to_checkpoint(), permanent=permanent)
            self._saved_steps = self._state.policies.steps
            self._changed, self._has_checkpoint, self._saved_at = False, True, time.monotonic()
            log.info("saved a checkpoint at step %d", self._state.policies.steps)

    def write_best_policy(self) -> None:
        """Writes `best.safetensors`, if any evaluation has finished."""
        if best := self._state.evaluations.best:
            self._storage.write_policy(filenames.BEST, best[1])

    def raise_if_replaced(self) -> None:
        """Raises FencedError if a later learner has taken over the bucket, so that no save could reach it."""
        self._storage.raise_if_replaced()

    def _has_passed_a_multiple(self) -> bool:
        every = self._state.training.checkpoint.every_steps
        return every is not None and self._state.policies.steps // every > self._saved_steps // every
