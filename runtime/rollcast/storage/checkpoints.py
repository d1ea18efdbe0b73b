"""The checkpoints of a run folder: finding the newest whole one, adding one, and clearing old ones.

A replay buffer is too large to write each time. It lies in segments that never change, which checkpoints share.
"""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec

from rollcast.storage import filenames
from rollcast.storage.envelope import Arrays, DamagedError, encode_file, malformed, peek, read_file
from rollcast.storage.fence import Fence

FORMAT_VERSION = 2
SEGMENT_FORMAT_VERSION = 1
_KIND, _SEGMENT_KIND = "checkpoint", "replay segment"
_SEGMENT_NAME = r"[0-9]+-[0-9]+-[0-9]+-[0-9a-f]{8}"

Segments = Mapping[str, Callable[[], Arrays]]
"""By name. They are read one at a time, so that a buffer is never in memory twice."""


@dataclass(frozen=True)
class Checkpoint:
    steps: int
    training: dict[str, Any]
    """The `spec.training` that it was made with."""
    state: dict[str, Any]
    arrays: Arrays
    segments: Segments = field(default_factory=dict)
    missing_segments: str | None = None
    """Why some of its segments are missing."""


@dataclass(frozen=True)
class _Content:
    steps: int
    training: dict[str, Any]
    state: dict[str, Any]
    segments: list[str]


def checkpoint_paths(folder: Path) -> list[Path]:
    """Oldest first."""
    found = (folder / filenames.CHECKPOINTS).glob("*.safetensors")
    return sorted((path for path in found if re.fullmatch(r"[0-9]{12,}", path.stem)), key=lambda path: int(path.stem))


def newest_checkpoint(folder: Path) -> tuple[Checkpoint | None, dict[Path, str]]:
    """The newest whole one, and what is wrong with each that is newer. It changes nothing.

    If a damaged segment spoils them all, the newest goes on without it: the weights matter more than old experience.
    """
    damaged: dict[Path, str] = {}
    fallback, fault_of = None, cache(partial(_fault_of_segment, folder))
    for path in reversed(checkpoint_paths(folder)):
        try:
            document, arrays = read_file(path, _KIND, FORMAT_VERSION)
            with malformed(path, _KIND):
                content = msgspec.convert(document, _Content)
        except DamagedError as error:
            damaged[path] = str(error)
            continue
        whole = {name: partial(_read_segment, folder, name) for name in content.segments if not fault_of(name)}
        checkpoint = Checkpoint(content.steps, content.training, content.state, arrays, whole)
        if not (fault := next(filter(None, map(fault_of, content.segments)), None)):
            return checkpoint, damaged
        missing_segments = f"{fault}, so the replay buffer has lost that segment and those before it"
        fallback, damaged[path] = (
            fallback or (replace(checkpoint, missing_segments=missing_segments), damaged.copy()),
            fault,
        )
    return fallback or (None, damaged)


def set_aside(fence: Fence, path: Path) -> None:
    """Keeps a damaged file for whoever wants to look, under a name that is no checkpoint's."""
    fence.rename(f"{filenames.CHECKPOINTS}/{path.name}", f"{filenames.CHECKPOINTS}/{path.name}.damaged")


def save_checkpoint(fence: Fence, checkpoint: Checkpoint, *, keep: int) -> None:
    stored = {
        p.stem for p in (fence.folder / filenames.REPLAY).glob("*.safetensors") if re.fullmatch(_SEGMENT_NAME, p.stem)
    }
    for name, read in checkpoint.segments.items():
        if name not in stored:
            fence.write(_segment_file(name), encode_file(_SEGMENT_KIND, SEGMENT_FORMAT_VERSION, name, read()))
    content = _Content(checkpoint.steps, checkpoint.training, checkpoint.state, list(checkpoint.segments))
    data = encode_file(_KIND, FORMAT_VERSION, vars(content), checkpoint.arrays)
    fence.write(f"{filenames.CHECKPOINTS}/{checkpoint.steps:012}.safetensors", data)
    paths = checkpoint_paths(fence.folder)
    for path in paths[:-keep]:
        fence.remove(f"{filenames.CHECKPOINTS}/{path.name}")
    if unused := stored - checkpoint.segments.keys():
        for kept in map(peek, paths[-keep:]):
            unused -= set(kept.get("segments", ()) if isinstance(kept, dict) else ())
        for name in unused:
            fence.remove(_segment_file(name))


def _segment_file(name: str) -> str:
    return f"{filenames.REPLAY}/{name}.safetensors"


def _read_segment(folder: Path, name: str) -> Arrays:
    path = folder / _segment_file(name)
    if not re.fullmatch(_SEGMENT_NAME, name) or not os.path.isfile(path):  # noqa: PTH113
        raise DamagedError(f"{path} is missing")
    content, arrays = read_file(path, _SEGMENT_KIND, SEGMENT_FORMAT_VERSION)
    if content != name:
        raise DamagedError(f"{path} holds another segment")
    return arrays


def _fault_of_segment(folder: Path, name: str) -> str | None:
    try:
        _read_segment(folder, name)
    except DamagedError as error:
        return str(error)
    return None
