"""`policy.safetensors` and `best.safetensors`. Equal weights give equal files."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from rollcast.algorithms.policy import Blueprint, Policy, Snapshot, Team, by_part, flattened
from rollcast.algorithms.trunk_plan import TrunkPlan
from rollcast.envs.cast import Cast
from rollcast.envs.factory import Recipe
from rollcast.storage import layout
from rollcast.storage.bucket import is_url, local_file
from rollcast.storage.sealed import DamagedError, malformed, seal, unseal

FORMAT_VERSION = 2
_KIND = "policy"

Location = str | os.PathLike[str]
"""A run folder or a policy's file, as a path or a URL."""


@dataclass(frozen=True)
class _Content:
    steps: int
    cast: Cast
    algorithm: str
    activation: str
    env: Recipe
    trunk: TrunkPlan = field(default_factory=TrunkPlan)


def policy_bytes(snapshot: Snapshot, recipe: Recipe) -> bytes:
    plan = snapshot.blueprint
    content = _Content(snapshot.steps, plan.cast, plan.algorithm, plan.activation, recipe, plan.trunk)
    return seal(_KIND, FORMAT_VERSION, msgspec.to_builtins(content), flattened(plan.cast, snapshot.parts))


def read_snapshot(location: Location, *, best: bool = False) -> tuple[Snapshot, Recipe]:
    name, where = layout.BEST if best else layout.POLICY, os.fspath(location)
    try:
        with local_file(where, name) as path:
            try:
                document, arrays = unseal(path, _KIND, FORMAT_VERSION)
            except DamagedError as error:
                raise DamagedError(str(error).replace(str(path), where) if is_url(where) else error) from None
    except FileNotFoundError:
        if Path(where).is_dir() or (is_url(where) and not where.endswith(".safetensors")):
            why = "no evaluation has finished there" if best else "no training has finished there"
            raise FileNotFoundError(f"{where} has no {name}: {why}") from None
        raise FileNotFoundError(f"{where} does not exist") from None
    with malformed(where, _KIND):
        content = msgspec.convert(document, _Content)
        blueprint = Blueprint(content.cast, content.algorithm, content.activation, content.trunk)
        return Snapshot(content.steps, 0, blueprint, by_part(content.cast, arrays)), content.env


def read_policy(location: Location, *, best: bool = False) -> tuple[Team, Recipe]:
    """The policies, and the environment that they were trained on."""
    snapshot, recipe = read_snapshot(location, best=best)
    with malformed(location, _KIND):
        team = Team(snapshot)
        for policy in team.policies:  # So that a file whose arrays do not fit fails here, and not in the user's loop.
            policy.spaces.action.members(policy.decide(policy.spaces.blank()[None]))
            policy.reset()
        return team, recipe


def load_policy(path: Location, *, best: bool = False) -> Policy | Team:
    """The final policy of a run folder, or with `best` its best evaluated one. `path` may also be a policy's file, and
    either may be an s3:// URL.

    A multi-agent job gives a Team, which has each agent's Policy.
    """
    team, _ = read_policy(path, best=best)
    return team.policies[0] if team.cast.single else team
