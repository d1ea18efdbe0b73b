"""Writes and reads `policy.safetensors` and `best.safetensors`. Equal weights give equal files."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import msgspec

from rollcast.envs.factory import EnvConfig
from rollcast.envs.spec import EnvSpec
from rollcast.policies.checkpoint_policy import policy_in
from rollcast.policies.policy import Policy, Team
from rollcast.policies.weights import (
    ATTRIBUTES,
    IMPLIED_HEADS,
    PolicySpec,
    PolicyWeights,
    TrunkSpec,
    join_groups,
    split_groups,
)
from rollcast.storage import checkpoints, filenames
from rollcast.storage.bucket import is_url, local_file
from rollcast.storage.envelope import DamagedError, encode_file, malformed, peek_kind, read_file
from rollcast.storage.saved_run import SavedRun

FORMAT_VERSION = 4
"""Version 3 adds scaled actions, masks beyond PettingZoo's Discrete ones, and the attributes of a user's network.
Version 4 adds ELU, SiLU, layer normalization, other heads, inputs that only the critic has, and policies that do not
learn."""
_KIND = "policy"

Location = str | os.PathLike[str]
"""A run folder, a policy file or a checkpoint, as a path or a URL."""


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


def encode_policy(weights: PolicyWeights, env_config: EnvConfig) -> bytes:
    """Returns the bytes of a policy file. It names the environment too, so that `rollcast evaluate` can build it."""
    spec = weights.spec
    head = msgspec.UNSET if IMPLIED_HEADS.get(spec.algorithm) == spec.action_head else spec.action_head
    header = _Header(
        steps=weights.steps,
        cast=replace(spec.env_spec, saves_state=False).to_document(),  # That says nothing about the policy.
        algorithm=spec.algorithm,
        activation=spec.activation,
        env=env_config,
        trunk=spec.trunk,
        action_head=head,
    )
    arrays = join_groups(spec.env_spec, weights.arrays)
    return encode_file(_KIND, _format_needed(weights), msgspec.to_builtins(header), arrays)


def _format_needed(weights: PolicyWeights) -> int:
    """A policy is written in the oldest version that can hold it, so that earlier releases can read it."""
    spec, env_spec = weights.spec, weights.spec.env_spec
    if spec.activation not in ("tanh", "relu") or IMPLIED_HEADS.get(spec.algorithm) != spec.action_head:
        return FORMAT_VERSION
    for group, arrays in zip(env_spec.groups, weights.arrays, strict=True):
        if group.spaces.critic or not group.learns or {"policy.0.scale", "critic.0.scale"} & arrays.keys():
            return FORMAT_VERSION
    for group, arrays in zip(env_spec.groups, weights.arrays, strict=True):
        action = group.spaces.action
        new_masks = group.spaces.masked and (env_spec.single_agent or not action.discrete)
        if new_masks or any(part.scale for part in action.parts) or f"trunk.{ATTRIBUTES}" in arrays:
            return 3
    return 2


def read_weights(location: Location, *, best: bool = False, at: int | None = None) -> tuple[PolicyWeights, EnvConfig]:
    """Returns a policy's weights, and the environment that they were trained in. It builds no network.

    `load_policy` explains the arguments. Weights from a checkpoint have their number of `updates`, and others have 0.
    """
    name, where = filenames.BEST if best else filenames.POLICY, os.fspath(location)
    if at is not None:
        if best or isinstance(at, bool) or not isinstance(at, Integral) or at < 1:
            raise ValueError("give either best or at, and not both" if best else "at should be a number of steps")
        return _read_from_checkpoint(where, int(at))
    try:
        with local_file(where, name) as path:
            try:
                return _read_file(path, where, best=best)
            except DamagedError as error:
                raise DamagedError(str(error).replace(str(path), where) if is_url(where) else error) from None
    except FileNotFoundError:
        if not (Path(where).is_dir() or (is_url(where) and not where.endswith(".safetensors"))):
            raise FileNotFoundError(f"{where} does not exist") from None
    with suppress(FileNotFoundError):
        if not best:
            return _read_from_checkpoint(where, None)
    why = "no evaluation has finished there" if best else "no training has finished there, nor saved a checkpoint"
    raise FileNotFoundError(f"{where} has no {name}: {why}")


def _read_from_checkpoint(where: str, at: int | None) -> tuple[PolicyWeights, EnvConfig]:
    with SavedRun.open(where) as run, malformed(where, checkpoints.KIND):
        return policy_in(run.checkpoint(at))


def _read_file(path: Path, where: str, *, best: bool) -> tuple[PolicyWeights, EnvConfig]:
    if peek_kind(path) == checkpoints.KIND and not Path(where).is_dir():
        if best:
            raise DamagedError(f"{path} is a checkpoint; for the best policy, give its run folder")
        with malformed(path, checkpoints.KIND):
            return policy_in(checkpoints.read_checkpoint(path))
    document, arrays = read_file(path, _KIND, FORMAT_VERSION)
    with malformed(where, _KIND):
        header = msgspec.convert(document, _Header)
        env_spec = EnvSpec.from_document(header.cast)
        head = IMPLIED_HEADS[header.algorithm] if header.action_head is msgspec.UNSET else header.action_head
        spec = PolicySpec(env_spec, header.algorithm, head, header.activation, header.trunk)
        return PolicyWeights(header.steps, 0, spec, split_groups(env_spec, arrays)), header.env


def read_policy(location: Location, *, best: bool = False, at: int | None = None) -> tuple[PolicyWeights, EnvConfig]:
    """Like `read_weights`, but each policy acts once, so that arrays which do not fit fail here and not later."""
    weights, env_config = read_weights(location, best=best, at=at)
    _validated_team(weights, location)
    return weights, env_config


def load_policy(path: Location, *, best: bool = False, at: int | None = None) -> Policy | Team:
    """Loads a trained policy: a `Policy`, or for a multi-agent job a `Team`, which has each agent's `Policy`.

    `path` is a run folder, a policy file or a checkpoint, and each may be an s3:// URL. From a run folder it loads the
    final policy, or that of the newest checkpoint if the run is unfinished. With `best` it loads the one that scored
    best in an evaluation, and with `at` that of the checkpoint at so many steps, rounded up to a whole round. Raises
    FileNotFoundError if there is no such policy, and ValueError if the file is damaged.
    """
    weights, _ = read_weights(path, best=best, at=at)
    team = _validated_team(weights, path)
    return team.policies[0] if weights.spec.env_spec.single_agent else team


def _validated_team(weights: PolicyWeights, location: Location) -> Team:
    with malformed(location, _KIND):
        team = Team(weights)
        for policy in team.policies:
            policy.spaces.action.to_env_actions(policy._act_packed(policy.spaces.placeholder()[None]))
            policy.reset()
        return team
