"""Sends a `State` as a series of messages, because a replay buffer can be far larger than one message may be."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from rollcast.envs.spaces import Array
from rollcast.interfaces import Arrays, State

MAX_CHUNK_BYTES = 2**24


@dataclass(frozen=True)
class Chunk:
    """A run of one array's values."""

    segment: str | None
    """The replay segment that the array belongs to, or None for the state's own arrays."""
    name: str
    shape: tuple[int, ...]
    offset: int
    """Where `values` start in the flattened array."""
    values: Array


def split_state(state: State, max_message_bytes: int) -> Iterator[Chunk | State]:
    """Yields the chunks of a state's arrays and segments, and last a `State` that has only its values."""
    size = min(max_message_bytes // 2, MAX_CHUNK_BYTES)
    for segment, read in [(None, state.arrays.copy), *state.segments.items()]:
        for name, array in read().items():
            flat, count = array.reshape(-1), max(size // array.itemsize, 1)
            for offset in range(0, max(len(flat), 1), count):
                yield Chunk(segment, name, array.shape, offset, flat[offset : offset + count])
    yield State(state.values)


class StateAssembler:
    """Puts together again what `split_state` yielded."""

    def __init__(self) -> None:
        self._groups: dict[str | None, Arrays] = defaultdict(dict)

    def add(self, chunk: Chunk) -> None:
        """Takes the next chunk."""
        arrays = self._groups[chunk.segment]
        if not chunk.offset:
            arrays[chunk.name] = np.empty(chunk.shape, chunk.values.dtype)
        arrays[chunk.name].reshape(-1)[chunk.offset : chunk.offset + len(chunk.values)] = chunk.values

    def complete(self, last: State) -> State:
        """Returns the whole state. Each of its segments can be read only once, which frees it."""
        arrays = self._groups.pop(None)
        return State(last.values, arrays, {name: partial(self._groups.pop, name) for name in self._groups if name})
