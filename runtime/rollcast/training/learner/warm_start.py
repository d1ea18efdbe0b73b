"""`initialPolicy`: a new run, or one policy of it, that starts from an earlier run's weights."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from rollcast import job_warnings
from rollcast.algorithms.policy_set import PolicySet
from rollcast.envs.spaces import Spaces
from rollcast.envs.spec import EnvSpec, PolicyGroup
from rollcast.errors import UnfixableError
from rollcast.models.trunk_layout import convolutions_for
from rollcast.policies.policy_file import read_weights
from rollcast.policies.weights import ATTRIBUTES, PolicySpec, PolicyWeights
from rollcast.spec.training import Training
from rollcast.storage.bucket import UnreachableError
from rollcast.storage.checkpoints import checkpoint_file
from rollcast.storage.envelope import DamagedError


class Source(NamedTuple):
    """The earlier policy from which one of the job's policies starts."""

    location: str
    weights: PolicyWeights
    group: int

    @property
    def spaces(self) -> Spaces:
        return self.weights.spec.env_spec.groups[self.group].spaces


def find_sources(training: Training, env_spec: EnvSpec) -> dict[int, Source]:
    """Returns the source of each policy that has one, by the policy's number. Raises UnfixableError."""
    read, sources = cache(_read_initial_policy), {}
    own = {policy.name: policy.initial_policy for policy in training.agents.policies if policy.initial_policy}
    for index, group in enumerate(env_spec.groups):
        if not group.script and (location := own.get(group.name, training.initial_policy)):
            earlier = read(location).spec.env_spec
            if group.name not in own:
                _refuse(location, _env_mismatches(earlier, env_spec, regrouped=bool(own)))
            sources[index] = Source(location, read(location), _group_for(group, earlier, location))
    if training.initial_policy and all(group.script or group.name in own for group in env_spec.groups):
        job_warnings.warn("spec.training.initialPolicy has no effect, because every policy has its own")
    return sources


def warm_start(policies: PolicySet, sources: dict[int, Source]) -> None:
    """Loads earlier weights into new policies. Raises UnfixableError if they do not fit."""
    for index, source in sources.items():
        _refuse(source.location, _network_mismatches(source, policies.latest, index))
        policies.load_weights(index, source.weights.arrays[source.group], source.weights.steps)


def _read_initial_policy(location: str) -> PolicyWeights:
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


def _refuse(location: str, mismatches: Iterator[str]) -> None:
    if mismatch := next(mismatches, None):
        raise UnfixableError(f"initialPolicy: {location} does not fit this job: {mismatch}")


def _env_mismatches(earlier: EnvSpec, ours: EnvSpec, *, regrouped: bool) -> Iterator[str]:
    if difference := earlier.difference(ours):
        yield f"it is for {difference[0]}, and the environment has {difference[1]}"
    # Freezing or scripting some agents takes policies of their own, so then the groups may differ.
    same_roles = not regrouped and all(group.learns for spec in (earlier, ours) for group in spec.groups)
    if same_roles and [group.agents for group in earlier.groups] != [group.agents for group in ours.groups]:
        yield "its agents share policies in another way"


def _group_for(group: PolicyGroup, earlier: EnvSpec, location: str) -> int:
    """Returns the number of the trained policy that the group's first agent had, or else of the only one."""
    trained = [index for index, one in enumerate(earlier.groups) if not one.script]
    found = [index for index in trained if group.agents[0] in earlier.groups[index].agents] or trained
    if found[1:]:
        _refuse(location, iter([f"it has several policies, and none is for {group.agents[0]}"]))
    if (theirs := earlier.groups[found[0]].spaces.of_env) != group.spaces.of_env:
        _refuse(location, iter([f"it is for {theirs}, and {group.name} has {group.spaces.of_env}"]))
    return found[0]


def _network_mismatches(source: Source, ours: PolicyWeights, index: int) -> Iterator[str]:
    old, new, spaces = source.weights.spec, ours.spec, ours.spec.env_spec.groups[index].spaces
    if old.action_head != new.action_head:  # With the same head, the networks' outputs mean the same.
        yield f"it is from {old.algorithm}, and the job has {new.algorithm}"
    if (source.spaces.observation, source.spaces.critic) != (spaces.observation, spaces.critic):
        yield "its network.criticOnly or its agents.critic is another"
    settings = zip(_network_settings(old, source.spaces).items(), _network_settings(new, spaces).values(), strict=True)
    for (name, was), now in settings:
        if was != now:
            yield f"its network.{name} is {was}, and the job's is {now}"
    theirs, own = source.weights.arrays[source.group], ours.arrays[index]
    if (normalized := "normalizer.mean" in theirs) != ("normalizer.mean" in own):
        yield f"it needs normalize.observations: {str(normalized).lower()}"
    for name in sorted((theirs.keys() | own.keys()) - {f"trunk.{ATTRIBUTES}"}):
        shapes = [arrays[name].shape if name in arrays else "absent" for arrays in (theirs, own)]
        if shapes[0] != shapes[1]:
            yield f"its network differs: {name} is {shapes[0]} there, and {shapes[1]} here"


def _network_settings(spec: PolicySpec, spaces: Spaces) -> dict[str, object]:
    """Returns what makes networks compute different things even if their weights have the same shapes."""
    trunk, images = spec.trunk, [part for part in spaces.observation.parts if part.image]
    scaled = [(part.centre, part.scale) for part in spaces.action.parts if part.scale]
    return {
        "activation": spec.activation,
        "custom.name": trunk.custom or "not set",
        "custom.kwargs": trunk.custom_kwargs,
        "channelAxis": ", ".join(f"a height on axis {part.image.axis}" for part in images if part.image) or "unused",
        "convolutions": [] if trunk.custom else [list(convolutions_for(part, trunk)) for part in images],
        "actionScaling": f"the centres and scales {scaled}" if scaled else "never",
    }
