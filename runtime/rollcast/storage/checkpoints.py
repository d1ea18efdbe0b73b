"""The checkpoints of a run folder: finding the newest whole one, adding one, and clearing old ones."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rollcast.storage import layout
from rollcast.storage.fence import Fence
from rollcast.storage.sealed import Arrays, DamagedError, seal, unseal

FORMAT_VERSION = 1
_KIND = "checkpoint"


@dataclass(frozen=True)
class Checkpoint:
    steps: int
    training: dict[str, Any]
    """The `spec.training` that it was made with."""
    state: dict[str, Any]
    arrays: Arrays


def checkpoint_paths(folder: Path) -> list[Path]:
    """Oldest first."""
    found = (folder / layout.CHECKPOINTS).glob("*.safetensors")
    return sorted((path for path in found if re.fullmatch(r"[0-9]{12,}", path.stem)), key=lambda path: int(path.stem))


def newest_checkpoint(folder: Path) -> tuple[Checkpoint | None, dict[Path, str]]:
    """The newest whole one, and what is wrong with each that is newer. It changes nothing."""
    damaged = {}
    for path in reversed(checkpoint_paths(folder)):
        try:
            content, arrays = unseal(path, _KIND, FORMAT_VERSION)
        except DamagedError as error:
            damaged[path] = str(error)
        else:
            return Checkpoint(content["steps"], content["training"], content["state"], arrays), damaged
    return None, damaged


def set_aside(fence: Fence, path: Path) -> None:
    """Keeps a damaged file for whoever wants to look, under a name that is no checkpoint's."""
    fence.rename(f"{layout.CHECKPOINTS}/{path.name}", f"{layout.CHECKPOINTS}/{path.name}.damaged")


def save_checkpoint(fence: Fence, checkpoint: Checkpoint, *, keep: int) -> None:
    content = {"steps": checkpoint.steps, "training": checkpoint.training, "state": checkpoint.state}
    data = seal(_KIND, FORMAT_VERSION, content, checkpoint.arrays)
    fence.write(f"{layout.CHECKPOINTS}/{checkpoint.steps:012}.safetensors", data)
    for path in checkpoint_paths(fence.folder)[:-keep]:
        fence.remove(f"{layout.CHECKPOINTS}/{path.name}")
