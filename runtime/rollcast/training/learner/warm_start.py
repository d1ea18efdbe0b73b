"""`initialPolicy`: a new run that starts from an earlier run's weights."""

from collections.abc import Iterator

from rollcast import job_warnings
from rollcast.algorithms.policy_set import PolicySet
from rollcast.errors import UnfixableError
from rollcast.models.trunk_layout import convolutions_for
from rollcast.policies.policy_file import read_weights
from rollcast.policies.weights import ATTRIBUTES, PolicySpec, PolicyWeights
from rollcast.storage.bucket import UnreachableError
from rollcast.storage.checkpoints import checkpoint_file
from rollcast.storage.envelope import DamagedError


def read_initial_policy(location: str) -> PolicyWeights:
    """Returns the policy at `location`. Raises UnfixableError if it is missing or damaged."""
    try:
        weights = read_weights(location)[0]
    except UnreachableError:
        raise  # A restart may find the store again.
    except (OSError, DamagedError) as error:
        raise UnfixableError(f"initialPolicy: {error}") from None
    if weights.updates and not location.endswith(".safetensors"):
        job_warnings.warn(
            f"initialPolicy: {location} is unfinished, so the job starts from its newest checkpoint. To repeat this "
            f"run, name that file: {checkpoint_file(weights.steps)}"
        )
    return weights


def warm_start(policies: PolicySet, earlier: PolicyWeights, location: str) -> None:
    """Loads an earlier policy into new policies. Raises UnfixableError if it does not fit."""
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
    for (name, was), now in zip(_network_settings(old).items(), _network_settings(new).values(), strict=True):
        if was != now:
            yield f"its network.{name} is {was}, and the job's is {now}"
    for theirs, own in zip(earlier.arrays, ours.arrays, strict=True):
        if (normalized := "normalizer.mean" in theirs) != ("normalizer.mean" in own):
            yield f"it needs normalize.observations: {str(normalized).lower()}"
        for name in sorted((theirs.keys() | own.keys()) - {f"trunk.{ATTRIBUTES}"}):
            shapes = [arrays[name].shape if name in arrays else "absent" for arrays in (theirs, own)]
            if shapes[0] != shapes[1]:
                yield f"its network differs: {name} is {shapes[0]} there, and {shapes[1]} here"


def _network_settings(spec: PolicySpec) -> dict[str, object]:
    """Returns what makes networks compute different things even if their weights have the same shapes."""
    groups, trunk = [group.spaces for group in spec.env_spec.groups], spec.trunk
    images = [part for spaces in groups for part in spaces.observation.parts if part.image]
    scaled = [(part.centre, part.scale) for spaces in groups for part in spaces.action.parts if part.scale]
    return {
        "activation": spec.activation,
        "custom.name": trunk.custom or "not set",
        "custom.kwargs": trunk.custom_kwargs,
        "channelAxis": ", ".join(f"a height on axis {part.image.axis}" for part in images if part.image) or "unused",
        "convolutions": [] if trunk.custom else [list(convolutions_for(part, trunk)) for part in images],
        "actionScaling": f"the centres and scales {scaled}" if scaled else "never",
    }
