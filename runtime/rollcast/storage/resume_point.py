"""Whether a job may go on in a run folder, and from where. The local runner and the learner both ask."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.spec.changes import changes_since
from rollcast.spec.training import Training
from rollcast.storage import filenames
from rollcast.storage.checkpoints import Checkpoint, newest_checkpoint
from rollcast.storage.envelope import DamagedError, malformed


@dataclass(frozen=True)
class ResumePoint:
    checkpoint: Checkpoint | None
    damaged: dict[Path, str]
    divergence: str | None = None


@contextmanager
def explain_unusable(checkpoint: Checkpoint) -> Iterator[None]:
    """For a checkpoint that is whole and makes no sense. No fault writes such a one, so a person should look at it."""
    try:
        with malformed(f"the checkpoint at step {checkpoint.steps}", "checkpoint"):
            yield
    except DamagedError as error:
        raise UnfixableError(f"{error}; remove it to go back to the one before") from None


def find_resume_point(folder: Path, training: Training | None) -> ResumePoint:
    """Raises UnfixableError if the job would lose what the folder holds. It changes nothing."""
    checkpoint, damaged = newest_checkpoint(folder)
    if checkpoint is None:
        if (folder / filenames.POLICY).exists():
            causes = "".join(f" ({cause})" for cause in list(damaged.values())[:1])
            raise UnfixableError(f"the run folder has a finished policy, but no whole checkpoint{causes}")
        return ResumePoint(None, damaged)
    if training is None:
        raise UnfixableError("the run folder has checkpoints, and the job has no spec.training")
    with explain_unusable(checkpoint):
        changes = changes_since(checkpoint.training, checkpoint.steps, training)
    if changes.refusal:
        raise UnfixableError(changes.refusal)
    return ResumePoint(checkpoint, damaged, changes.divergence)
