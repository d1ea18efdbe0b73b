"""`initialPolicy`: a new run that starts from an earlier run's weights."""

from collections.abc import Iterator

from rollcast.algorithms.policy_set import PolicySet
from rollcast.errors import UnfixableError
from rollcast.policies.policy_file import read_weights
from rollcast.policies.weights import PolicyWeights
from rollcast.storage.bucket import UnreachableError
from rollcast.storage.envelope import DamagedError


def warm_start(policies: PolicySet, location: str) -> None:
    """Loads the policy at `location` into new policies. Raises UnfixableError if it is missing or does not fit."""
    try:
        earlier, _ = read_weights(location)
    except UnreachableError:
        raise  # A restart may find the store again.
    except (OSError, DamagedError) as error:
        raise UnfixableError(f"initialPolicy: {error}") from None
    if mismatch := next(_mismatches(earlier, policies.latest), None):
        raise UnfixableError(f"initialPolicy: {location} does not fit this job: {mismatch}")
    policies.load_weights(earlier)


def _mismatches(earlier: PolicyWeights, ours: PolicyWeights) -> Iterator[str]:
    old, new = earlier.spec, ours.spec
    if difference := old.env_spec.difference(new.env_spec):
        yield f"it is for {difference[0]}, and the environment has {difference[1]}"
    if [group.agents for group in old.env_spec.groups] != [group.agents for group in new.env_spec.groups]:
        yield "its agents share policies in another way"
    if old.action_head != new.action_head:  # With the same head, the networks' outputs mean the same.
        yield f"it is from {old.algorithm}, and the job has {new.algorithm}"
    if old.activation != new.activation:
        yield f"its network.activation is {old.activation}, and the job's is {new.activation}"
    for theirs, own in zip(earlier.arrays, ours.arrays, strict=True):
        if (normalized := "normalizer.mean" in theirs) != ("normalizer.mean" in own):
            yield f"it needs normalize.observations: {str(normalized).lower()}"
        for name in sorted(theirs.keys() | own.keys()):
            was, now = (arrays[name].shape if name in arrays else "absent" for arrays in (theirs, own))
            if was != now:
                yield f"its network differs: {name} is {was} there, and {now} here"
