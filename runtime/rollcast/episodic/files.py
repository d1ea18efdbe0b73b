"""The kit's files of models and its checkpoints. Each is a payload in the messaging codec, in a storage envelope.

The codec names classes by module path, so the kit's enums must stay in their modules for stored files to open.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np

from rollcast.episodic.errors import ModelFileError
from rollcast.errors import UnfixableError
from rollcast.lifecycle import variables
from rollcast.messaging.codec import Packer, unpack
from rollcast.messaging.errors import CodecError
from rollcast.storage.envelope import DamagedError, encode_file, read_file
from rollcast.storage.fence import Fence

FORMAT_VERSION = 1
MODELS, CHECKPOINT = "models.safetensors", "learner.safetensors"
_KINDS = {MODELS: "set of models", CHECKPOINT: "SimpleLearner checkpoint"}

Folder = str | os.PathLike[str]


def write_models(folder: Folder, models: dict[Any, Any]) -> None:
    """Writes the models of all agents to one file, which replaces the old one atomically."""
    data, temporary = _encode(MODELS, models), Path(folder, f".{MODELS}.{os.urandom(4).hex()}")
    temporary.parent.mkdir(parents=True, exist_ok=True)
    try:
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(temporary.with_name(MODELS))
    finally:
        temporary.unlink(missing_ok=True)


def read_models(folder: Folder) -> dict[Any, Any]:
    """Returns the models that `write_models` wrote to this folder, by agent id."""
    return _decode(Path(folder, MODELS))


class CheckpointFile:
    """The checkpoint of a `SimpleLearner`."""

    def __init__(self, path: Path, fence: Fence) -> None:
        self.path, self._fence = path, fence

    @classmethod
    def open(cls, folder: Folder) -> Self:
        """Takes the folder over, so that an earlier learner that is still running can no longer write to it."""
        path = Path(folder, CHECKPOINT).absolute()
        # Outside a job nobody numbers the starts, so the later one wins.
        incarnation = int(os.environ.get(variables.INCARNATION) or time.time_ns())
        with _fatal():
            return cls(path, Fence.acquire(path.parent, os.environ.get(variables.GROUP, "program"), incarnation))

    def read(self) -> dict[Any, Any] | None:
        """Returns the saved state, or None if there is no checkpoint yet."""
        return _decode(self.path) if self.path.exists() else None

    def write(self, state: dict[str, Any]) -> None:
        """Replaces the checkpoint, unless a later learner has taken the folder over, which is an error."""
        with _fatal():
            self._fence.write(CHECKPOINT, _encode(CHECKPOINT, state))

    def close(self) -> None:
        self._fence.close()


def _encode(name: str, value: dict[Any, Any]) -> bytes:
    try:
        body, frames = Packer().pack(value)
    except CodecError as error:
        # The codec words its errors for messages, and pickle is not an option for a file.
        cause = str(error).removesuffix(" without allow_pickle=True").replace("cannot send", "it cannot hold")
        raise CodecError(f"cannot write {name}: {cause}") from None
    parts = {str(index): np.frombuffer(part, np.uint8) for index, part in enumerate([body, *frames])}
    return encode_file(_KINDS[name], FORMAT_VERSION, None, parts)


def _decode(path: Path) -> dict[Any, Any]:
    with _fatal():
        _, parts = read_file(path, _KINDS[path.name], FORMAT_VERSION)
    body, *frames = (parts[str(index)].data for index in range(len(parts)))
    try:
        return dict(unpack(body, frames))
    except CodecError as error:
        raise ModelFileError(f"cannot read {path}: {error}") from None


@contextmanager
def _fatal() -> Iterator[None]:
    try:
        yield
    except (DamagedError, UnfixableError) as error:
        raise ModelFileError(str(error)) from None
