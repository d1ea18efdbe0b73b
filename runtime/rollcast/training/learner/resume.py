"""Restores the training state from the run folder's newest whole checkpoint."""

import logging
from collections.abc import Callable
from contextlib import suppress

from rollcast.models.dist_context import DistContext
from rollcast.spec.training import Training
from rollcast.storage import filenames
from rollcast.storage.checkpoints import DamagedSegmentError, set_aside
from rollcast.storage.fence import Fence
from rollcast.storage.resume_point import ResumePoint, explain_unusable, find_resume_point
from rollcast.training.learner.state import TrainingState

log = logging.getLogger(__name__)


def resume(
    training: Training, fence: Fence, fingerprint: dict[str, str], dist: DistContext, warn: Callable[[str], None]
) -> TrainingState | None:
    """Returns the saved state, or None if there is no checkpoint. A job that does not fit it changes no file."""

    def load(*, verify_segments: bool) -> tuple[ResumePoint, TrainingState | None]:
        found = find_resume_point(fence.folder, training, verify_segments=verify_segments)
        if found.checkpoint is None:
            return found, None
        with explain_unusable(found.checkpoint):
            return found, TrainingState.from_checkpoint(training, found.checkpoint, fingerprint, dist)

    loaded = None
    with suppress(DamagedSegmentError):  # Segments are nearly always intact, and are then read only once.
        loaded = load(verify_segments=False)
    found, state = loaded or load(verify_segments=True)
    checkpoint = found.checkpoint
    for path, cause in found.damaged.items():
        set_aside(fence, path)
        warn(f"{cause}; going back to step {checkpoint.steps if checkpoint else 0}")
    if checkpoint is None or state is None:
        if (fence.folder / filenames.BEST).exists():  # It is not this run's.
            fence.rename(filenames.BEST, f"{filenames.BEST}.earlier")
        return None

    log.info("resuming from the checkpoint at step %d", checkpoint.steps)
    if not state.finished and (fence.folder / filenames.POLICY).exists():  # It is no longer the run's final policy.
        fence.rename(filenames.POLICY, filenames.EARLIER_POLICY)
    for warning in found.warnings:
        warn(warning)
    if found.divergence:
        state.reproducibility.mark_not_reproducible(found.divergence)
    if state.policies.steps < training.total_steps:
        state.reproducibility.check_resume(checkpoint.steps)
    if checkpoint.missing_segments:
        warn(checkpoint.missing_segments)
        state.reproducibility.mark_not_reproducible(checkpoint.missing_segments)
    return state
