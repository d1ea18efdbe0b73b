"""Whether the job will still end with the weights of an undisturbed run: the status's `reproducible`."""

import logging
from dataclasses import dataclass

import msgspec

from rollcast.interfaces import State
from rollcast.spec.training import Training
from rollcast.training.fingerprint import LEARNERS, OWN_ARITHMETIC, describe_difference
from rollcast.training.protocol import TaskResult

ASYNC_REASON = "in async mode, the weights depend on the order in which rollouts arrive"

log = logging.getLogger(__name__)


@dataclass
class _Saved:
    """This class's keys in a checkpoint."""

    fingerprint: dict[str, str]
    not_reproducible: str | None = None


class Reproducibility:
    """Compares other processes' arithmetic with this learner's, and keeps the first reason why the run diverged."""

    def __init__(self, training: Training, fingerprint: dict[str, str]) -> None:
        self.not_reproducible = ASYNC_REASON if training.mode == "async" else None
        """Why the run is not reproducible, or None while it is."""
        self.fingerprint = self._first_fingerprint = fingerprint
        """The fingerprint of this learner."""
        self._from_earlier_release = False

    def mark_not_reproducible(self, reason: str) -> bool:
        """Marks the run as not reproducible. Returns whether this is the first reason, which is the one that stays."""
        if self.not_reproducible:
            return False
        self.not_reproducible = reason
        log.warning("the run is no longer reproducible: %s", reason)
        return True

    def problem_with(self, result: TaskResult) -> str | None:
        """Returns how a worker's arithmetic differs, or why its shard was not restored. None if all is well."""
        if difference := describe_difference(result.fingerprint, self.fingerprint):
            return f"{result.worker} differs from the learner in {difference}"
        return result.restore_error

    def check_follower(self, name: str, fingerprint: dict[str, str]) -> None:
        """Checks the arithmetic of another learner in the group."""
        if difference := describe_difference(fingerprint, self.fingerprint):
            self.mark_not_reproducible(f"{name} differs from learner 0 in {difference}")

    def check_resume(self, steps: int) -> None:
        """Checks this learner's arithmetic against that of the job's first, after loading the checkpoint at `steps`."""
        if self._from_earlier_release:
            self.mark_not_reproducible(
                f"the run was trained up to step {steps} by an earlier release of Rollcast, whose arithmetic differs"
            )
        elif difference := describe_difference(self.fingerprint, self._first_fingerprint):
            self.mark_not_reproducible(f"the learner differs from the one that saved step {steps} in {difference}")

    def check_fork(self, steps: int, *, declared: bool) -> None:
        """Like `check_resume`, for a fork. If its job has `declared` other arithmetic, the parent's does not count."""
        learners = self._first_fingerprint.get(LEARNERS) != self.fingerprint.get(LEARNERS)
        if declared or learners:
            self._first_fingerprint = self.fingerprint
        self.check_resume(steps)

    def state_dict(self) -> State:
        return State(msgspec.to_builtins(_Saved(self._first_fingerprint, self.not_reproducible)))

    def load_state_dict(self, state: State) -> None:
        saved = msgspec.convert(state.values, _Saved)
        self._first_fingerprint, self.not_reproducible = self.fingerprint | saved.fingerprint, saved.not_reproducible
        self._from_earlier_release = OWN_ARITHMETIC in self.fingerprint.keys() - saved.fingerprint.keys()
