"""One version of a job's policies as plain data: the form in which it goes to actors and into files."""

from dataclasses import dataclass, field, replace
from hashlib import sha256

from rollcast.envs.seating import Odds
from rollcast.envs.spaces import Spaces
from rollcast.envs.spec import EnvSpec
from rollcast.interfaces import Arrays

ATTRIBUTES = "attributes"
"""The name, within the trunk, of the array that holds what a user's network keeps outside its `state_dict`."""
IMPLIED_HEADS = {
    "ppo": "stochastic",
    "impala": "stochastic",
    "custom": "stochastic",
    "dqn": "epsilon_greedy",
    "sac": "squashed_gaussian",
}
"""The files of these algorithms may omit `action_head`, as those of release 0.1.0 do. Add no entries."""


@dataclass(frozen=True)
class TrunkSpec:
    """Describes the trunk: the layers before the MLPs, which the policy and the critic share.

    It repeats parts of `spec.training.network` as plain data, so that an actor can build it without the job model.
    """

    convolutions: tuple[tuple[int, int, int], ...] | None = None
    """The channels, kernel and stride of each layer. None chooses them by the image's size."""
    image_features: int | None = None
    custom: str | None = None
    """The user's own network, as module:Class."""
    custom_kwargs: str = "{}"
    """Its keyword arguments. They are JSON text, so that this class can be hashed."""
    lstm: int = 0
    """The number of LSTM units, or 0 for no LSTM."""

    @property
    def recurrent_size(self) -> int:
        """The width of the recurrent state, which is the LSTM's output and then its cell."""
        return 2 * self.lstm

    def is_needed_for(self, spaces: Spaces) -> bool:
        """Whether a policy with these spaces has a trunk. Without one, the MLPs take the flattened observation."""
        return bool(self.custom or self.lstm or spaces.has_images)


@dataclass(frozen=True)
class PolicySpec:
    """What all versions of a job's policies have in common: everything but the weights."""

    env_spec: EnvSpec
    algorithm: str
    """The name of the algorithm that trains them. Acting never depends on it, only on `action_head`."""
    action_head: str
    """A key of `rollcast.policies.heads.HEADS`."""
    activation: str
    trunk: TrunkSpec = field(default_factory=TrunkSpec)


@dataclass(frozen=True)
class Roster:
    """The opponents that one version of a league's policy plays against."""

    odds: Odds
    snapshots: dict[int, list[Arrays]]
    """The weights of each snapshot, by its step. A message leaves out those that its actor already has."""


@dataclass(frozen=True)
class PolicyWeights:
    """One version of a job's policies, with their observation normalizers."""

    steps: int
    """The environment steps that it has learned from."""
    updates: int
    """The updates that made it. This is its version number."""
    spec: PolicySpec
    arrays: list[Arrays]
    """The weights of each policy, in the order of `spec.env_spec.groups`. A scripted one has none."""
    roster: Roster | None = None
    """In a league, whom it plays against. Policy files do not hold it."""

    def digest(self) -> str:
        """Returns 16 hexadecimal digits that depend on every bit of the arrays."""
        digest = sha256()
        for arrays in self.arrays:
            for name in sorted(arrays):
                digest.update(arrays[name].tobytes())
        return digest.hexdigest()[:16]

    def without_critics(self) -> "PolicyWeights":
        """Returns only what acting needs, which is all that actors are sent."""
        kept = [{name: a for name, a in arrays.items() if not name.startswith("critic")} for arrays in self.arrays]
        return replace(self, arrays=kept)

    def without_arrays(self) -> "PolicyWeights":
        """Returns what an actor needs when the learner runs the networks for it."""
        return replace(self, arrays=[], roster=self.roster and Roster(self.roster.odds, {}))

    def snapshot(self, steps: int) -> "PolicyWeights":
        """Returns one of the snapshots in its roster."""
        assert self.roster
        return PolicyWeights(steps, 0, self.spec, self.roster.snapshots[steps])


def join_groups(env_spec: EnvSpec, groups: list[Arrays]) -> Arrays:
    """Puts each policy's arrays into one dict, for a file. With several agents, a name starts with its policy's."""
    if env_spec.single_agent:
        return groups[0]
    named = zip(env_spec.groups, groups, strict=True)
    return {f"{group.name}/{name}": array for group, arrays in named for name, array in arrays.items()}


def split_groups(env_spec: EnvSpec, arrays: Arrays) -> list[Arrays]:
    """Undoes `join_groups`."""
    if env_spec.single_agent:
        return [arrays]
    groups: dict[str, Arrays] = {group.name: {} for group in env_spec.groups}
    for key, array in arrays.items():
        group, _, name = key.rpartition("/")
        groups[group][name] = array
    return list(groups.values())


def add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Returns the same arrays, with `prefix` before each name."""
    return {f"{prefix}{name}": array for name, array in arrays.items()}


def strip_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Returns the arrays whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def to_checkpoint(name: str, spec: PolicySpec, groups: list[Arrays]) -> Arrays:
    """Returns each policy's arrays as a checkpoint holds them, under `name/`."""
    return add_prefix(f"{name}/", join_groups(spec.env_spec, groups))


def from_checkpoint(name: str, spec: PolicySpec, arrays: Arrays) -> list[Arrays]:
    """Undoes `to_checkpoint`, given all of a checkpoint's arrays."""
    return split_groups(spec.env_spec, strip_prefix(f"{name}/", arrays))
