"""A checkpoint as a series of messages: it can be far larger than one may be."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rollcast.algorithms.policy import Arrays
from rollcast.envs.spaces import Array
from rollcast.storage.checkpoints import Checkpoint

MAX_PIECE_BYTES = 2**24


@dataclass(frozen=True)
class Piece:
    segment: str | None
    """None for the checkpoint's own arrays."""
    name: str
    shape: tuple[int, ...]
    offset: int
    values: Array


def cut_up(checkpoint: Checkpoint, message_bytes: int) -> Iterator[Piece | Checkpoint]:
    """The pieces of its arrays, and then the rest of it."""
    size = min(message_bytes // 2, MAX_PIECE_BYTES)
    for segment, read in [(None, checkpoint.arrays.copy), *checkpoint.segments.items()]:
        for name, array in read().items():
            flat, count = array.reshape(-1), max(size // array.itemsize, 1)
            for offset in range(0, max(len(flat), 1), count):
                yield Piece(segment, name, array.shape, offset, flat[offset : offset + count])
    yield replace(checkpoint, arrays={}, segments={})


class Assembly:
    def __init__(self) -> None:
        self._groups: dict[str | None, Arrays] = defaultdict(dict)

    def add(self, piece: Piece) -> None:
        arrays = self._groups[piece.segment]
        if not piece.offset:
            arrays[piece.name] = np.empty(piece.shape, piece.values.dtype)
        arrays[piece.name].reshape(-1)[piece.offset : piece.offset + len(piece.values)] = piece.values

    def complete(self, rest: Checkpoint) -> Checkpoint:
        """Each of its segments can be read once, which frees it."""
        arrays = self._groups.pop(None)
        segments = {name: partial(self._groups.pop, name) for name in self._groups if name}
        return replace(rest, arrays=arrays, segments=segments)
