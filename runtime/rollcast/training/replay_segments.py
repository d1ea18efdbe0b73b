"""Cuts replay buffers into the segments that checkpoints share: each save adds one, with what is new since the last."""

import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from rollcast.algorithms.policy import Arrays
from rollcast.algorithms.replay import Replay
from rollcast.storage.checkpoints import Segments


class _Span(NamedTuple):
    part: int
    start: int
    end: int


class ReplaySegments:
    def __init__(self, replays: Sequence[Replay]) -> None:
        self._replays = replays
        self._spans: dict[str, _Span] = {}

    def cut(self) -> Segments:
        """Those that hold the buffers as they are now, oldest first."""
        self._spans = {name: s for name, s in self._spans.items() if s.end > self._replays[s.part].oldest}
        ends = {span.part: span.end for span in self._spans.values()}
        for part, replay in enumerate(self._replays):
            if (start := ends.get(part, replay.oldest)) < replay.added:
                # Random, because a learner that resumes may give the same numbers to other transitions.
                self._spans[f"{part}-{start}-{replay.added}-{os.urandom(4).hex()}"] = _Span(part, start, replay.added)
        return {name: partial(self._replays[s.part].segment, s.start, s.end) for name, s in self._spans.items()}

    def load(self, states: Sequence[Arrays], segments: Segments) -> None:
        self._spans = {name: _Span(*map(int, name.split("-")[:3])) for name in segments}
        for part, replay in enumerate(self._replays):
            replay.load(states[part], (segments[name]() for name, span in self._spans.items() if span.part == part))
