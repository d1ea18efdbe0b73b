"""The replay buffer: a ring of one-step transitions that never change, so that a checkpoint saves only the new ones.

Transitions are numbered as they arrive. Each names the one before it in its episode, and n-step returns follow those
links when they are drawn.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rollcast.algorithms.batch import following
from rollcast.algorithms.policy import Arrays
from rollcast.algorithms.priorities import Priorities
from rollcast.envs.spaces import Array, Spaces
from rollcast.envs.trajectory import Trajectory

_NONE = -1


class Sample(NamedTuple):
    observations: Array
    actions: Array
    rewards: Array
    """A column for each of the n steps. Those past the last are 0."""
    following: Array
    """Where the steps lead."""
    discounts: Array
    """Of the value there: gamma to the number of steps, or 0 in a terminal state."""


class Replay:
    def __init__(self, spaces: Spaces, capacity: int, columns: int, *, prioritized: bool) -> None:
        self.added = 0
        """The number of the next transition."""
        self.oldest = 0
        self.priorities = Priorities(capacity) if prioritized else None
        self._capacity, records = capacity, (capacity, *spaces.packed_shape)
        action = spaces.action
        self._fields = {
            "observations": np.zeros(records, spaces.observation.dtype),
            "actions": np.zeros(capacity, np.int64) if action.discrete else np.zeros((capacity, action.size), "f4"),
            "rewards": np.zeros(capacity),
            "following": np.zeros(records, spaces.observation.dtype),
            "terminal": np.zeros(capacity, bool),
            "previous": np.zeros(capacity, np.int64),
        }
        self._next = np.zeros(capacity, np.int64)
        self._tails = np.full(columns, _NONE)
        """For each column, its latest transition, unless that ended an episode."""
        self._rounds = np.zeros(columns, np.int64)
        """For each column, the round that would continue it."""

    def __len__(self) -> int:
        return self.added - self.oldest

    def add(self, track: Trajectory) -> None:
        """One shard's track. It may be empty."""
        valid, columns, lengths = track.valid, track.columns, track.lengths
        broken = track.restarted | (track.rounds != self._rounds[columns])  # A round in between was dropped.
        numbers = np.where(track.done, _NONE, self.added + valid.cumsum().reshape(valid.shape) - 1)
        links = np.concatenate([np.where(broken, _NONE, self._tails[columns])[None], numbers])
        self._tails[columns], self._rounds[columns] = links[lengths, np.arange(len(columns))], track.rounds + 1
        terminal = track.done & ~track.truncated
        fields = (track.observations[:-1], track.actions, track.rewards, following(track), terminal)
        self._append({name: array[valid] for name, array in zip(self._fields, (*fields, links[:-1]), strict=True)})

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        """Slots, for `sample`."""
        if self.priorities:
            return self.priorities.draw(count, generator)
        return generator.integers(self.oldest, self.added, count) % self._capacity

    def sample(self, slots: Array, steps: int, gamma: float) -> Sample:
        """Fewer than `steps` where an episode ends, or where its next transition has not arrived."""
        fields, last, taken = self._fields, slots, np.ones(len(slots))
        rewards = np.zeros((len(slots), steps))
        rewards[:, 0] = fields["rewards"][slots]
        for step in range(1, steps):
            going = self._next[last] != _NONE
            last = np.where(going, self._next[last], last)
            rewards[going, step] = fields["rewards"][last[going]]
            taken += going
        discounts = np.where(fields["terminal"][last], 0.0, gamma**taken)
        return Sample(
            fields["observations"][slots], fields["actions"][slots], rewards, fields["following"][last], discounts
        )

    def segment(self, start: int, end: int) -> Arrays:
        """Those of these transitions that are still here."""
        start = max(start, self.oldest)
        slots = np.arange(start, end) % self._capacity
        return {"start": np.array([start])} | {name: array[slots] for name, array in self._fields.items()}

    def state(self) -> Arrays:
        """Everything but the transitions."""
        state = {"bounds": np.array([self.oldest, self.added]), "tails": self._tails, "rounds": self._rounds}
        if self.priorities:
            leaves = self.priorities.leaves[: self.added]
            state |= {"priorities": leaves, "highest": np.array([self.priorities.highest])}
        return state

    def load(self, state: Arrays, segments: Iterable[Arrays]) -> None:
        """`segments` are oldest first. If one is missing, only those after it are kept."""
        oldest, added = state["bounds"].tolist()
        for segment in segments:
            if (start := int(segment["start"][0])) != self.added:
                self.oldest = self.added = start
            self._append({name: segment[name] for name in self._fields})
        self.oldest, self.added = max(self.oldest, oldest) if self.added == added else added, added
        self._tails, self._rounds = state["tails"].copy(), state["rounds"].copy()
        if self.priorities:
            slots = np.arange(self.oldest, self.added) % self._capacity
            self.priorities = Priorities(self._capacity)
            self.priorities.set(slots, state["priorities"][slots])
            self.priorities.highest = float(state["highest"][0])

    def _append(self, rows: Arrays) -> None:
        count = len(rows["rewards"])
        kept = slice(max(count - self._capacity, 0), count)
        slots, previous = (self.added + np.arange(count))[kept] % self._capacity, rows["previous"][kept]
        self.added += count
        self.oldest = max(self.oldest, self.added - self._capacity)
        for name, array in rows.items():
            self._fields[name][slots] = array[kept]
        self._next[slots] = _NONE
        linked = previous >= self.oldest
        self._next[previous[linked] % self._capacity] = slots[linked]
        if self.priorities:
            self.priorities.set(slots, self.priorities.highest)
