"""Decides whether a job may continue in a run folder, and from which checkpoint.

The local runner asks before it starts anything, and the learner asks when it starts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.spec.changes import changes_since
from rollcast.spec.training import Training
from rollcast.storage import filenames
from rollcast.storage.checkpoints import Checkpoint, newest_checkpoint
from rollcast.storage.envelope import DamagedError, malformed, with_release


@dataclass(frozen=True)
class ResumePoint:
    """Where a job continues in its run folder."""

    checkpoint: Checkpoint | None
    """The newest intact checkpoint, or None if training starts from the beginning."""
    damaged: dict[Path, str]
    """What is wrong with each newer checkpoint."""
    divergence: str | None = None
    """How the job has changed since the checkpoint, if the change means that the run is no longer reproducible."""
    finished: bool = False
    """Whether the job has nothing left to train."""
    warnings: tuple[str, ...] = ()
    """The changes to the job that may have no effect."""


@contextmanager
def explain_unusable(checkpoint: Checkpoint) -> Iterator[None]:
    """Turns the errors of code that loads an intact checkpoint into an UnfixableError that names the checkpoint.

    No crash writes a checkpoint that is intact but makes no sense, so a person should look at it.
    """
    try:
        with malformed(with_release(f"the checkpoint at step {checkpoint.steps}", checkpoint.release), "checkpoint"):
            yield
    except DamagedError as error:
        raise UnfixableError(f"{error}; remove it to resume from the checkpoint before it") from None


def find_resume_point(folder: Path, training: Training | None, *, verify_segments: bool = False) -> ResumePoint:
    """Returns where a job would continue in a run folder, without changing any file.

    Raises UnfixableError if the job does not fit the checkpoint, or would overwrite the folder's results. It reads
    no replay segment unless it is to `verify_segments`.
    """
    checkpoint, damaged = newest_checkpoint(folder, verify_segments=verify_segments)
    if checkpoint is None:
        if (folder / filenames.POLICY).exists():
            causes = "".join(f" ({cause})" for cause in list(damaged.values())[:1])
            raise UnfixableError(f"the run folder has a finished policy, but no whole checkpoint{causes}")
        return ResumePoint(None, damaged)
    if training is None:
        raise UnfixableError("the run folder has checkpoints, and the job has no spec.training")
    with explain_unusable(checkpoint):
        finished = _is_finished(checkpoint, training)
        changes = changes_since(checkpoint.training, checkpoint.steps, training, finished=finished)
    if changes.refusal:
        raise UnfixableError(changes.refusal)
    return ResumePoint(checkpoint, damaged, changes.divergence, finished, changes.warnings)


def _is_finished(checkpoint: Checkpoint, training: Training) -> bool:
    best, goal = checkpoint.state.get("best"), training.evaluation and training.evaluation.stop_at_return
    reached_goal = best is not None and goal is not None and best["mean_return"] >= goal
    same_commander = checkpoint.training.get("commander") == training.commander.document()
    ended_by_commander = same_commander and checkpoint.state.get("counters", {}).get("ended")
    return bool(checkpoint.steps >= training.last_step or reached_goal or ended_by_commander)
