"""`policy.safetensors` and `best.safetensors`. Equal weights give equal files."""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from rollcast.algorithms.policy import Blueprint, Policy, Snapshot, Team, by_part, flattened
from rollcast.envs.cast import Cast
from rollcast.envs.factory import Recipe
from rollcast.storage import layout
from rollcast.storage.sealed import seal, unseal

FORMAT_VERSION = 1
_KIND = "policy"


@dataclass(frozen=True)
class _Content:
    steps: int
    cast: Cast
    algorithm: str
    activation: str
    env: Recipe


def policy_bytes(snapshot: Snapshot, recipe: Recipe) -> bytes:
    blueprint = snapshot.blueprint
    content = _Content(snapshot.steps, blueprint.cast, blueprint.algorithm, blueprint.activation, recipe)
    return seal(_KIND, FORMAT_VERSION, msgspec.to_builtins(content), flattened(blueprint.cast, snapshot.parts))


def read_policy(path: Path, *, best: bool = False) -> tuple[Team, Recipe]:
    """The policies in a run folder or a file, and the environment that they were trained on."""
    if path.is_dir():
        folder, path = path, path / (layout.BEST if best else layout.POLICY)
        if not path.exists():
            why = "no evaluation has finished there" if best else "no training has finished there"
            raise FileNotFoundError(f"{folder} has no {path.name}: {why}")
    elif not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    document, arrays = unseal(path, _KIND, FORMAT_VERSION)
    content = msgspec.convert(document, _Content)
    blueprint = Blueprint(content.cast, content.algorithm, content.activation)
    return Team(Snapshot(content.steps, 0, blueprint, by_part(content.cast, arrays))), content.env


def load_policy(path: str | os.PathLike[str], *, best: bool = False) -> Policy | Team:
    """The final policy of a run folder, or with `best` its best evaluated one. `path` may also be a policy's file.

    A multi-agent job gives a Team, which has each agent's Policy.
    """
    team, _ = read_policy(Path(path), best=best)
    return team.policies[0] if team.cast.single else team
