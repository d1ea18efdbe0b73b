"""Saves checkpoints in a run folder, finds the newest intact one, and removes old ones.

A replay buffer is too large to write each time. It is stored in segments that never change, which checkpoints share.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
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

FORMAT_VERSION = 4
"""Each version adds all that the same version of a policy has. Version 3 also adds more kinds of a user's attributes,
and segments of frames. Version 4 also adds leagues, opponents, subclasses and the states of environments."""
SEGMENT_FORMAT_VERSION = 2
"""Version 2 keeps large images as frames, in segments of their own."""
KIND, _SEGMENT_KIND = "checkpoint", "replay segment"
_PERMANENT = "permanent"
"""The key, in a checkpoint's content, that keeps it from being deleted."""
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
    names = (path.name for path in (folder / filenames.CHECKPOINTS).glob("*.safetensors"))
    return [folder / checkpoint_file(steps) for steps in checkpoint_steps(names)]


def checkpoint_file(steps: int) -> str:
    """Returns the name of a checkpoint within its run folder."""
    return f"{filenames.CHECKPOINTS}/{steps:012}.safetensors"


def checkpoint_steps(names: Iterable[str]) -> list[int]:
    """Returns the steps of those of the file names that are checkpoints, in increasing order."""
    found = (re.fullmatch(r"([0-9]{12}|[1-9][0-9]{12,17})\.safetensors", name) for name in names)
    return sorted(int(match[1]) for match in found if match)


def read_checkpoint(path: Path) -> Checkpoint:
    """Reads one checkpoint. Raises DamagedError. Reading one of its segments may raise DamagedSegmentError."""
    document, arrays = read_file(path, KIND, FORMAT_VERSION)
    release = release_of(document)
    with malformed(with_release(path, release), KIND):
        content = msgspec.convert(document, _Content)
    segments = {name: partial(_read_segment, path.absolute().parent.parent, name) for name in content.segments}
    return Checkpoint(content.steps, content.training, content.state, arrays, segments, release=release)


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
            checkpoint = read_checkpoint(path)
        except DamagedError as error:
            damaged[path] = str(error)
            continue
        if not (problem := next(filter(None, map(segment_error, checkpoint.segments)), None)):
            return checkpoint, damaged
        if fallback is None:
            intact = {name: read for name, read in checkpoint.segments.items() if not segment_error(name)}
            missing = f"{problem}, so the replay buffer has lost that segment and those before it"
            fallback = replace(checkpoint, segments=intact, missing_segments=missing), damaged.copy()
        damaged[path] = problem
    return fallback or (None, damaged)


def checkpoint_arrays(path: Path) -> Arrays:
    """Returns the arrays of one checkpoint file."""
    return read_file(path, KIND, FORMAT_VERSION)[1]


def set_aside(fence: Fence, path: Path) -> None:
    """Renames a damaged checkpoint to *.damaged, so that it is no longer loaded but can still be inspected."""
    fence.rename(f"{filenames.CHECKPOINTS}/{path.name}", f"{filenames.CHECKPOINTS}/{path.name}.damaged")


def save_checkpoint(fence: Fence, checkpoint: Checkpoint, *, keep: int, permanent: bool = False) -> None:
    """Writes a checkpoint and its new segments, marked with this release.

    Only the newest `keep` checkpoints stay, and those whose step has ever been saved as `permanent`.
    """
    stored = {
        p.stem for p in (fence.folder / filenames.REPLAY).glob("*.safetensors") if re.fullmatch(_SEGMENT_NAME, p.stem)
    }
    for name, read in checkpoint.segments.items():
        if name not in stored:
            fence.write(segment_file(name), encode_file(_SEGMENT_KIND, SEGMENT_FORMAT_VERSION, name, read()))
    content = _Content(checkpoint.steps, checkpoint.training, checkpoint.state, list(checkpoint.segments))
    document, path = vars(content) | {"release": __version__}, fence.folder / checkpoint_file(checkpoint.steps)
    if permanent or (path.exists() and _peek(path).get(_PERMANENT)):
        document[_PERMANENT] = True
    fence.write(checkpoint_file(checkpoint.steps), encode_file(KIND, FORMAT_VERSION, document, checkpoint.arrays))
    _remove_old_files(fence, keep, stored - checkpoint.segments.keys())


def _remove_old_files(fence: Fence, keep: int, old_segments: set[str]) -> None:
    """Removes the checkpoints that are not kept, and then those of `old_segments` that none of the others needs."""
    paths = checkpoint_paths(fence.folder)
    for path in paths[:-keep]:
        if (content := _peek(path)).get(_PERMANENT):
            old_segments -= set(content.get("segments", ()))
        else:
            fence.remove(f"{filenames.CHECKPOINTS}/{path.name}")
    for path in paths[-keep:] if old_segments else ():
        old_segments -= set(_peek(path).get("segments", ()))
    for name in old_segments:
        fence.remove(segment_file(name))


def _peek(path: Path) -> dict[str, Any]:
    return content if isinstance(content := peek_content(path), dict) else {}


def segment_file(name: str) -> str:
    """Returns the name of a replay segment's file within its run folder."""
    return f"{filenames.REPLAY}/{name}.safetensors"


def _missing_segment(folder: Path, name: str) -> str | None:
    path = folder / segment_file(name)
    return None if re.fullmatch(_SEGMENT_NAME, name) and os.path.isfile(path) else f"{path} is missing"  # noqa: PTH113


def _read_segment(folder: Path, name: str) -> Arrays:
    if missing := _missing_segment(folder, name):
        raise DamagedSegmentError(missing)
    try:
        content, arrays = read_file(path := folder / segment_file(name), _SEGMENT_KIND, SEGMENT_FORMAT_VERSION)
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
