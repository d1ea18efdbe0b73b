"""`initialPolicy`: a new run that starts from an earlier one's weights."""

from collections.abc import Iterator

from rollcast.algorithms.policy import Snapshot
from rollcast.errors import UnfixableError
from rollcast.storage.bucket import UnreachableError
from rollcast.storage.envelope import DamagedError
from rollcast.training.policy_file import read_snapshot
from rollcast.training.state import TrainingState

# Their networks' outputs mean the same.
_ALIKE = {"ppo", "impala", "custom"}


def warm_start(state: TrainingState, location: str) -> None:
    try:
        earlier, _ = read_snapshot(location)
    except UnreachableError:
        raise  # A restart may find the store again.
    except (OSError, DamagedError) as error:
        raise UnfixableError(f"initialPolicy: {error}") from None
    if misfit := next(_misfits(earlier, state.policy), None):
        raise UnfixableError(f"initialPolicy: {location} does not fit this job: {misfit}")
    state.adopt(earlier)


def _misfits(earlier: Snapshot, ours: Snapshot) -> Iterator[str]:
    old, new = earlier.blueprint, ours.blueprint
    if difference := old.cast.difference(new.cast):
        yield f"it is for {difference[0]}, and the environment has {difference[1]}"
    if [part.agents for part in old.cast.groups] != [part.agents for part in new.cast.groups]:
        yield "its agents share policies in another way"
    if old.algorithm != new.algorithm and not {old.algorithm, new.algorithm} <= _ALIKE:
        yield f"it is from {old.algorithm}, and the job has {new.algorithm}"
    if old.activation != new.activation:
        yield f"its network.activation is {old.activation}, and the job's is {new.activation}"
    for theirs, own in zip(earlier.parts, ours.parts, strict=True):
        if (normalized := "normalizer.mean" in theirs) != ("normalizer.mean" in own):
            yield f"it needs normalize.observations: {str(normalized).lower()}"
        for name in sorted(theirs.keys() | own.keys()):
            was, now = (arrays[name].shape if name in arrays else "absent" for arrays in (theirs, own))
            if was != now:
                yield f"its network is another: {name} is {was} there, and {now} here"
