"""`training.fork`: a new run that starts from a whole checkpoint of another, with settings of its own."""

import os
from contextlib import suppress
from pathlib import Path

from rollcast.envs.spec import EnvSpec
from rollcast.errors import UnfixableError
from rollcast.lifecycle import variables
from rollcast.models.dist_context import DistContext
from rollcast.spec.changes import fork_changes
from rollcast.spec.training import Training
from rollcast.storage import filenames
from rollcast.storage.bucket import UnreachableError, is_url
from rollcast.storage.checkpoints import DamagedSegmentError
from rollcast.storage.envelope import DamagedError, malformed
from rollcast.storage.saved_run import SavedRun
from rollcast.training.learner.run_storage import RunStorage
from rollcast.training.learner.state import TrainingState


def start_fork(
    training: Training, storage: RunStorage, fingerprint: dict[str, str], dist: DistContext
) -> TrainingState:
    """Returns the parent's state under the job's settings, and copies the parent's metrics into the run folder.

    Raises UnfixableError if there is no such checkpoint, or if the job does not fit it.
    """
    assert training.fork
    source = training.fork.source
    source = source if is_url(source) else str(Path(os.environ.get(variables.CLAIM_DIR, ""), source))
    try:
        with SavedRun.open(source) as parent, malformed(source, "checkpoint"):
            checkpoint = parent.checkpoint(training.fork.steps)
            changes = fork_changes(checkpoint.training, checkpoint.steps, training)
            if changes.refusal:
                raise UnfixableError(f"fork: {changes.refusal}")
            state = TrainingState.from_checkpoint(training, checkpoint, fingerprint, dist)
            # The rows after the checkpoint are dropped when the files are opened.
            for name in (*filenames.ROW_FILES, filenames.PROVENANCE):
                with suppress(FileNotFoundError):
                    storage.fence.write(name, parent.file(name).read_bytes())
    except UnreachableError:
        raise  # A restart may find the store again.
    except (OSError, DamagedError, DamagedSegmentError) as error:
        raise UnfixableError(f"fork: {error}") from None
    if changes.new_episodes:
        state.scheduler.abandon_episodes()
    state.reproducibility.check_fork(checkpoint.steps, declared=changes.new_arithmetic)
    return state


def save_fork(state: TrainingState, env_spec: EnvSpec, storage: RunStorage) -> None:
    """Saves a new fork's first checkpoint, after which it needs its parent no more.

    It first checks the environment's spaces, so that a fork with the wrong one leaves no checkpoint in the way.
    """
    if difference := state.policies.spec.env_spec.difference(env_spec):
        raise UnfixableError(f"fork: the checkpoint is for {difference[0]}, and the environment has {difference[1]}")
    storage.write_checkpoint(state.to_checkpoint(), permanent=state.scheduler.stopped_at_steps)
