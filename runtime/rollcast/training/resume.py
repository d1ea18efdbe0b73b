"""Where a learner that has just started takes up the job."""

import logging

from rollcast.algorithms.seat import Seat
from rollcast.lifecycle.reports import Report
from rollcast.spec.training import Training
from rollcast.storage import filenames
from rollcast.storage.checkpoints import set_aside
from rollcast.storage.fence import Fence
from rollcast.storage.resume_point import explain_unusable, find_resume_point
from rollcast.training.fingerprint import difference
from rollcast.training.journal import warn
from rollcast.training.state import TrainingState

log = logging.getLogger(__name__)


def resume(
    training: Training, fence: Fence, fingerprint: dict[str, str], report: Report, seat: Seat
) -> TrainingState | None:
    """The state in the newest whole checkpoint, if there is one. A job that does not fit it changes no file."""
    found = find_resume_point(fence.folder, training)
    checkpoint = found.checkpoint
    for path, cause in found.damaged.items():
        set_aside(fence, path)
        warn(report, f"{cause}; going back to step {checkpoint.steps if checkpoint else 0}")
    if checkpoint is None:
        if (fence.folder / filenames.BEST).exists():  # It is not this run's.
            fence.rename(filenames.BEST, f"{filenames.BEST}.earlier")
        return None

    log.info("resuming from the checkpoint at step %d", checkpoint.steps)
    with explain_unusable(checkpoint):
        state = TrainingState.restore(training, checkpoint, seat)
    differing = difference(fingerprint, state.counters.fingerprint) if state.steps < training.total_steps else None
    arithmetic = differing and f"the learner differs from the one that saved step {checkpoint.steps} in {differing}"
    if checkpoint.missing_segments:
        warn(report, checkpoint.missing_segments)
    for reason in filter(None, (found.divergence, arithmetic, checkpoint.missing_segments)):
        lose_exactness(state, report, reason)
    return state


def lose_exactness(state: TrainingState, report: Report, reason: str) -> None:
    """The first reason stays."""
    if not state.counters.not_reproducible:
        state.counters.not_reproducible = report.not_reproducible = reason
        log.warning("the run is no longer reproducible: %s", reason)
