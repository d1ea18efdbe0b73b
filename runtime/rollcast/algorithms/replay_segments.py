"""Cuts a replay buffer into the segments that checkpoints share. Each save adds one, with the new transitions."""

import os
from functools import partial

from rollcast.algorithms.replay_buffer import ReplayBuffer
from rollcast.interfaces import Arrays, Segments


class ReplaySegments:
    """Remembers which transitions of one buffer each segment holds. A segment's name is POLICY-START-END-RANDOM."""

    def __init__(self, replay: ReplayBuffer, policy_index: int) -> None:
        self._replay, self._policy_index = replay, policy_index
        self._ranges: dict[str, tuple[int, int]] = {}

    def cut(self) -> Segments:
        """Returns the segments that hold the buffer as it is now, the oldest first."""
        replay = self._replay
        self._ranges = {name: (start, end) for name, (start, end) in self._ranges.items() if end > replay.oldest}
        if (start := max((end for _, end in self._ranges.values()), default=replay.oldest)) < replay.added:
            # The name is random, because a learner that resumes may give the same numbers to other transitions.
            self._ranges[f"{self._policy_index}-{start}-{replay.added}-{os.urandom(4).hex()}"] = start, replay.added
        return {name: partial(replay.segment, start, end) for name, (start, end) in self._ranges.items()}

    def load(self, bookkeeping: Arrays, segments: Segments) -> None:
        """Fills the buffer from a checkpoint's segments. Those of other policies are left alone."""
        numbers = {name: [int(part) for part in name.split("-")[:3]] for name in segments}
        self._ranges = {name: (start, end) for name, (i, start, end) in numbers.items() if i == self._policy_index}
        self._replay.load(bookkeeping, (segments[name]() for name in self._ranges))
