"""`policy.safetensors` and `best.safetensors`. Equal weights give equal files."""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from rollcast.algorithms.policy import Policy, Snapshot
from rollcast.envs.factory import Recipe
from rollcast.envs.spaces import Spaces
from rollcast.storage import layout
from rollcast.storage.sealed import seal, unseal

FORMAT_VERSION = 1
_KIND = "policy"


@dataclass(frozen=True)
class _Content:
    steps: int
    spaces: Spaces
    activation: str
    env: Recipe


def policy_bytes(snapshot: Snapshot, recipe: Recipe) -> bytes:
    content = _Content(snapshot.steps, snapshot.spaces, snapshot.activation, recipe)
    return seal(_KIND, FORMAT_VERSION, msgspec.to_builtins(content), snapshot.arrays)


def read_policy(path: Path, *, best: bool = False) -> tuple[Policy, Recipe]:
    """The policy in a run folder or a file, and the environment that it was trained on."""
    if path.is_dir():
        folder, path = path, path / (layout.BEST if best else layout.POLICY)
        if not path.exists():
            why = "no evaluation has finished there" if best else "no training has finished there"
            raise FileNotFoundError(f"{folder} has no {path.name}: {why}")
    elif not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    document, arrays = unseal(path, _KIND, FORMAT_VERSION)
    content = msgspec.convert(document, _Content)
    return Policy(Snapshot(content.steps, content.spaces, content.activation, arrays)), content.env


def load_policy(path: str | os.PathLike[str], *, best: bool = False) -> Policy:
    """The final policy of a run folder, or with `best` its best evaluated one. `path` may also be a policy's file."""
    return read_policy(Path(path), best=best)[0]
