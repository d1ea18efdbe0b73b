"""`policy.safetensors` and `best.safetensors`. Equal weights give equal files."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from rollcast.algorithms.policy import Blueprint, Policy, Snapshot, Team, by_part, flattened
from rollcast.algorithms.trunk_plan import TrunkPlan
from rollcast.envs.factory import EnvConfig
from rollcast.envs.spec import EnvSpec
from rollcast.storage import filenames
from rollcast.storage.bucket import is_url, local_file
from rollcast.storage.envelope import DamagedError, encode_file, malformed, read_file

FORMAT_VERSION = 2
_KIND = "policy"

Location = str | os.PathLike[str]
"""A run folder or a policy's file, as a path or a URL."""


@dataclass(frozen=True)
class _Content:
    steps: int
    cast: dict[str, Any]
    algorithm: str
    activation: str
    env: EnvConfig
    trunk: TrunkPlan = field(default_factory=TrunkPlan)


def policy_bytes(snapshot: Snapshot, recipe: EnvConfig) -> bytes:
    plan = snapshot.blueprint
    content = _Content(snapshot.steps, plan.cast.to_document(), plan.algorithm, plan.activation, recipe, plan.trunk)
    return encode_file(_KIND, FORMAT_VERSION, msgspec.to_builtins(content), flattened(plan.cast, snapshot.parts))


def read_snapshot(location: Location, *, best: bool = False) -> tuple[Snapshot, EnvConfig]:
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
        content = msgspec.convert(document, _Content)
        env_spec = EnvSpec.from_document(content.cast)
        blueprint = Blueprint(env_spec, content.algorithm, content.activation, content.trunk)
        return Snapshot(content.steps, 0, blueprint, by_part(env_spec, arrays)), content.env


def read_policy(location: Location, *, best: bool = False) -> tuple[Team, EnvConfig]:
    """The policies, and the environment that they were trained on."""
    snapshot, recipe = read_snapshot(location, best=best)
    with malformed(location, _KIND):
        team = Team(snapshot)
        for policy in team.policies:  # So that a file whose arrays do not fit fails here, and not in the user's loop.
            policy.spaces.action.to_env_actions(policy.decide(policy.spaces.placeholder()[None]))
            policy.reset()
        return team, recipe


def load_policy(path: Location, *, best: bool = False) -> Policy | Team:
    """The final policy of a run folder, or with `best` its best evaluated one. `path` may also be a policy's file, and
    either may be an s3:// URL.

    A multi-agent job gives a Team, which has each agent's Policy.
    """
    team, _ = read_policy(path, best=best)
    return team.policies[0] if team.cast.single_agent else team
