"""Writes and reads `policy.safetensors` and `best.safetensors`. Equal weights give equal files."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from rollcast.envs.factory import EnvConfig
from rollcast.envs.spec import EnvSpec
from rollcast.policies.policy import Policy, Team
from rollcast.policies.weights import ATTRIBUTES, PolicySpec, PolicyWeights, TrunkSpec, join_groups, split_groups
from rollcast.storage import filenames
from rollcast.storage.bucket import is_url, local_file
from rollcast.storage.envelope import DamagedError, encode_file, malformed, read_file

FORMAT_VERSION = 3
"""Version 3 adds scaled actions, masks beyond PettingZoo's Discrete ones, and the attributes of a user's network."""
_KIND = "policy"
# The files of these algorithms omit `action_head`, as they did in release 0.1.0. Add no entries.
_IMPLIED_HEADS = {
    "ppo": "stochastic",
    "impala": "stochastic",
    "custom": "stochastic",
    "dqn": "epsilon_greedy",
    "sac": "squashed_gaussian",
}

Location = str | os.PathLike[str]
"""A run folder or a policy file, as a path or a URL."""


@dataclass(frozen=True)
class _Header:
    """The file's JSON. Its keys are part of the format."""

    steps: int
    cast: dict[str, Any]
    """The EnvSpec."""
    algorithm: str
    activation: str
    env: EnvConfig
    trunk: TrunkSpec = field(default_factory=TrunkSpec)
    action_head: str | msgspec.UnsetType = msgspec.UNSET
    head_options: dict[str, float] | msgspec.UnsetType = msgspec.UNSET


def encode_policy(weights: PolicyWeights, env_config: EnvConfig) -> bytes:
    """Returns the bytes of a policy file. It names the environment too, so that `rollcast evaluate` can build it."""
    spec = weights.spec
    head = msgspec.UNSET if _IMPLIED_HEADS.get(spec.algorithm) == spec.action_head else spec.action_head
    header = _Header(
        steps=weights.steps,
        cast=spec.env_spec.to_document(),
        algorithm=spec.algorithm,
        activation=spec.activation,
        env=env_config,
        trunk=spec.trunk,
        action_head=head,
        head_options=spec.head_options or msgspec.UNSET,
    )
    arrays = join_groups(spec.env_spec, weights.arrays)
    return encode_file(_KIND, _format_needed(weights), msgspec.to_builtins(header), arrays)


def _format_needed(weights: PolicyWeights) -> int:
    """A policy that uses nothing of version 3 is written as version 2, so that earlier releases can read it."""
    env_spec = weights.spec.env_spec
    for group, arrays in zip(env_spec.groups, weights.arrays, strict=True):
        action = group.spaces.action
        new_masks = group.spaces.masked and (env_spec.single_agent or not action.discrete)
        if new_masks or any(part.scale for part in action.parts) or f"trunk.{ATTRIBUTES}" in arrays:
            return FORMAT_VERSION
    return 2


def read_weights(location: Location, *, best: bool = False) -> tuple[PolicyWeights, EnvConfig]:
    """Returns a policy file's weights, and the environment that they were trained in. It builds no network."""
    name, where = filenames.BEST if best else filenames.POLICY, os.fspath(location)
    try:
        with local_file(where, name) as path:
            try:
                document, arrays = read_file(path, _KIND, FORMAT_VERSION)
            except DamagedError as error:
                raise DamagedError(str(error).replace(str(path), where) if is_url(where) else error) from None
    except FileNotFoundError:
        if Path(where).is_dir() or (is_url(where) and not where.endswith(".safetensors")):
            why = "no evaluation has finished there" if best else "no training has finished there"
            raise FileNotFoundError(f"{where} has no {name}: {why}") from None
        raise FileNotFoundError(f"{where} does not exist") from None
    with malformed(where, _KIND):
        header = msgspec.convert(document, _Header)
        env_spec = EnvSpec.from_document(header.cast)
        head = _IMPLIED_HEADS[header.algorithm] if header.action_head is msgspec.UNSET else header.action_head
        spec = PolicySpec(env_spec, header.algorithm, head, header.activation, header.trunk, header.head_options or {})
        return PolicyWeights(header.steps, 0, spec, split_groups(env_spec, arrays)), header.env


def read_policy(location: Location, *, best: bool = False) -> tuple[PolicyWeights, EnvConfig]:
    """Like `read_weights`, but each policy acts once, so that arrays which do not fit fail here and not later."""
    weights, env_config = read_weights(location, best=best)
    _validated_team(weights, location)
    return weights, env_config


def load_policy(path: Location, *, best: bool = False) -> Policy | Team:
    """Loads a trained policy: a `Policy`, or for a multi-agent job a `Team`, which has each agent's `Policy`.

    `path` is a run folder or a policy file, and either may be an s3:// URL. From a run folder it loads the final
    policy, or with `best` the one that scored best in an evaluation. Raises FileNotFoundError if there is no such
    policy, and ValueError if the file is damaged.
    """
    weights, _ = read_weights(path, best=best)
    team = _validated_team(weights, path)
    return team.policies[0] if weights.spec.env_spec.single_agent else team


def _validated_team(weights: PolicyWeights, location: Location) -> Team:
    with malformed(location, _KIND):
        team = Team(weights)
        for policy in team.policies:
            policy.spaces.action.to_env_actions(policy._act_packed(policy.spaces.placeholder()))
            policy.reset()
        return team
