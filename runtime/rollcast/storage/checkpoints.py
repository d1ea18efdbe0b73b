"""Saves checkpoints in a run folder, finds the newest intact one, and removes old ones.

A replay buffer is too large to write each time. It is stored in segments that never change, which checkpoints share.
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
from rollcast.storage.envelope import (
    Arrays,
    DamagedError,
    encode_file,
    malformed,
    peek_content,
    read_file,
    release_of,
    with_release,
)
from rollcast.storage.fence import Fence
from rollcast.version import __version__

FORMAT_VERSION = 3
"""Version 3 adds all that version 3 of a policy has, more kinds of a user's attributes, and segments of frames."""
SEGMENT_FORMAT_VERSION = 2
"""Version 2 keeps large images as frames, in segments of their own."""
_KIND, _SEGMENT_KIND = "checkpoint", "replay segment"
_SEGMENT_NAME = r"[0-9]+(f[0-9]+)?-[0-9]+-[0-9]+-[0-9a-f]{8}"

Segments = Mapping[str, Callable[[], Arrays]]
"""A function that reads each segment, by name. Reading one at a time keeps a buffer from being in memory twice."""


class DamagedSegmentError(Exception):
    """A segment that was taken on trust has turned out to be damaged."""


@dataclass(frozen=True)
class Checkpoint:
    """Everything that a learner needs to continue a job from between two updates."""

    steps: int
    """The number of environment steps that the job had learned from."""
    training: dict[str, Any]
    """The job's `spec.training` when the checkpoint was saved."""
    state: dict[str, Any]
    """The part of the learner's state that is JSON."""
    arrays: Arrays
    """The rest of the learner's state, such as weights and optimizer moments."""
    segments: Segments = field(default_factory=dict)
    """The transitions of the replay buffers."""
    missing_segments: str | None = None
    """A message that says why some of the segments could not be read, or None if they all could."""
    release: str | None = None
    """The release of Rollcast that wrote the file. None before it is saved, and in the files of release 0.1.0."""


@dataclass(frozen=True)
class _Content:
    """The keys that every checkpoint's content has. `release` is optional, and is read with `release_of`."""

    steps: int
    training: dict[str, Any]
    state: dict[str, Any]
    segments: list[str]


def checkpoint_paths(folder: Path) -> list[Path]:
    """Returns the paths of a run folder's checkpoints, oldest first."""
    found = (folder / filenames.CHECKPOINTS).glob("*.safetensors")
    return sorted((path for path in found if re.fullmatch(r"[0-9]{12,}", path.stem)), key=lambda path: int(path.stem))


def newest_checkpoint(folder: Path, *, verify_segments: bool = True) -> tuple[Checkpoint | None, dict[Path, str]]:
    """Returns the newest intact checkpoint, if any, and what is wrong with each newer one. It changes no file.

    If every checkpoint needs a damaged segment, it returns the newest one without that segment, because the weights
    matter more than old experience. Without `verify_segments`, no segment is read until it is asked for, and reading
    one may raise DamagedSegmentError.
    """
    damaged: dict[Path, str] = {}
    fallback: tuple[Checkpoint, dict[Path, str]] | None = None
    segment_error = cache(partial(_segment_error if verify_segments else _missing_segment, folder))
    for path in reversed(checkpoint_paths(folder)):
        try:
            document, arrays = read_file(path, _KIND, FORMAT_VERSION)
            release = release_of(document)
            with malformed(with_release(path, release), _KIND):
                content = msgspec.convert(document, _Content)
        except DamagedError as error:
            damaged[path] = str(error)
            continue
        intact = {name: partial(_read_segment, folder, name) for name in content.segments if not segment_error(name)}
        checkpoint = Checkpoint(content.steps, content.training, content.state, arrays, intact, release=release)
        if not (problem := next(filter(None, map(segment_error, content.segments)), None)):
            return checkpoint, damaged
        if fallback is None:
            missing = f"{problem}, so the replay buffer has lost that segment and those before it"
            fallback = replace(checkpoint, missing_segments=missing), damaged.copy()
        damaged[path] = problem
    return fallback or (None, damaged)


def checkpoint_arrays(path: Path) -> Arrays:
    """Returns the arrays of one checkpoint file."""
    return read_file(path, _KIND, FORMAT_VERSION)[1]


def set_aside(fence: Fence, path: Path) -> None:
    """Renames a damaged checkpoint to *.damaged, so that it is no longer loaded but can still be inspected."""
    fence.rename(f"{filenames.CHECKPOINTS}/{path.name}", f"{filenames.CHECKPOINTS}/{path.name}.damaged")


def save_checkpoint(fence: Fence, checkpoint: Checkpoint, *, keep: int) -> None:
    """Writes a checkpoint and its new segments, marked with this release. Only the newest `keep` checkpoints stay."""
    stored = {
        p.stem for p in (fence.folder / filenames.REPLAY).glob("*.safetensors") if re.fullmatch(_SEGMENT_NAME, p.stem)
    }
    for name, read in checkpoint.segments.items():
        if name not in stored:
            fence.write(_segment_file(name), encode_file(_SEGMENT_KIND, SEGMENT_FORMAT_VERSION, name, read()))
    content = _Content(checkpoint.steps, checkpoint.training, checkpoint.state, list(checkpoint.segments))
    data = encode_file(_KIND, FORMAT_VERSION, vars(content) | {"release": __version__}, checkpoint.arrays)
    fence.write(f"{filenames.CHECKPOINTS}/{checkpoint.steps:012}.safetensors", data)
    _remove_old_files(fence, keep, stored - checkpoint.segments.keys())


def _remove_old_files(fence: Fence, keep: int, old_segments: set[str]) -> None:
    """Removes all but the newest `keep` checkpoints, and then those of `old_segments` that none of them needs."""
    paths = checkpoint_paths(fence.folder)
    for path in paths[:-keep]:
        fence.remove(f"{filenames.CHECKPOINTS}/{path.name}")
    if old_segments:
        for kept in map(peek_content, paths[-keep:]):
            old_segments -= set(kept.get("segments", ()) if isinstance(kept, dict) else ())
        for name in old_segments:
            fence.remove(_segment_file(name))


def _segment_file(name: str) -> str:
    return f"{filenames.REPLAY}/{name}.safetensors"


def _missing_segment(folder: Path, name: str) -> str | None:
    path = folder / _segment_file(name)
    return None if re.fullmatch(_SEGMENT_NAME, name) and os.path.isfile(path) else f"{path} is missing"  # noqa: PTH113


def _read_segment(folder: Path, name: str) -> Arrays:
    if missing := _missing_segment(folder, name):
        raise DamagedSegmentError(missing)
    try:
        content, arrays = read_file(path := folder / _segment_file(name), _SEGMENT_KIND, SEGMENT_FORMAT_VERSION)
    except DamagedError as error:
        raise DamagedSegmentError(error) from None
    if content != name:
        raise DamagedSegmentError(f"{path} holds another segment")
    return arrays


def _segment_error(folder: Path, name: str) -> str | None:
    try:
        _read_segment(folder, name)
    except DamagedSegmentError as error:
        return str(error)
    return None
