"""Cuts a replay buffer into the segments that checkpoints share. Each save adds those with what is new."""

import os
from collections.abc import Callable
from functools import partial

from rollcast.algorithms.frames import FrameStore
from rollcast.algorithms.replay_buffer import ReplayBuffer
from rollcast.interfaces import Arrays, Segments

# Writing or reading a segment holds about three copies of it, so each is a small part of the buffer.
_PARTS, _MIN_BYTES, _MAX_BYTES = 32, 2**20, 2**26


class ReplaySegments:
    """Remembers which transitions or frames of one buffer each segment holds.

    A segment's name is OWNER-START-END-RANDOM. The owner is the policy's number, followed for frames by `f` and the
    number of the image.
    """

    def __init__(self, replay: ReplayBuffer, policy_index: int) -> None:
        self._replay, self._owner = replay, str(policy_index)
        self._frame_stores = {f"{policy_index}f{index}": store for index, store in enumerate(replay.frame_stores)}
        self._names: list[str] = []

    def cut(self) -> Segments:
        """Returns the segments that hold the buffer as it is now, the oldest first."""
        self._replay.free_frames()
        sources: dict[str, tuple[ReplayBuffer | FrameStore, int]] = {
            self._owner: (self._replay, self._replay.row_bytes)
        }
        sources |= {owner: (store, store.layout.frame_bytes) for owner, store in self._frame_stores.items()}
        total = sum((source.added - source.oldest) * size for source, size in sources.values())
        segments: dict[str, Callable[[], Arrays]] = {}
        for owner, (source, size) in sources.items():
            ranges = {
                name: span for name in self._names if (span := _range_of(name, owner)) and span[1] > source.oldest
            }
            length = max(min(max(total // _PARTS, _MIN_BYTES), _MAX_BYTES) // size, 1)
            for start in range(max((end for _, end in ranges.values()), default=source.oldest), source.added, length):
                end = min(start + length, source.added)
                # The name is random, because a learner that resumes may give the same numbers to other transitions.
                ranges[f"{owner}-{start}-{end}-{os.urandom(4).hex()}"] = start, end
            segments |= {name: partial(source.segment, *span) for name, span in ranges.items()}
        self._names = list(segments)
        return segments

    def load(self, bookkeeping: Arrays, segments: Segments) -> None:
        """Fills the buffer from a checkpoint's segments. Those of other policies are left alone."""
        self._names = []
        for index, (owner, store) in enumerate(self._frame_stores.items()):
            for name in [name for name in segments if _range_of(name, owner)]:
                store.load(segments[name](), int(bookkeeping[f"frames.{index}"][0]))
                self._names.append(name)
        own = [name for name in segments if _range_of(name, self._owner)]
        self._replay.load(bookkeeping, (segments[name]() for name in own))
        # Segments of format 1 with whole images are not kept: the next save writes them anew, as frames.
        self._names += own if not self._frame_stores or "frames.0" in bookkeeping else []


def _range_of(name: str, owner: str) -> tuple[int, int] | None:
    found, start, end, _ = name.split("-")
    return (int(start), int(end)) if found == owner else None
