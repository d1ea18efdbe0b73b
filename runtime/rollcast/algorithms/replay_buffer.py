"""The replay buffer: a ring of one-step transitions that never change, so that a checkpoint saves only the new ones.

Transitions are numbered as they arrive, and transition n lies in slot n modulo the capacity. Each names the one
before it in its episode, and n-step returns follow those links when a batch is read.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rollcast.algorithms.sum_tree import SumTree
from rollcast.algorithms.trajectories import next_observations
from rollcast.envs.spaces import Array, Spaces
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Arrays

_NO_LINK = -1


class Transitions(NamedTuple):
    """B transitions of up to n steps each, as the buffer holds them."""

    observations: Array
    """`[B, ...]`, packed."""
    actions: Array
    """`[B]` for a Discrete space, and `[B, act]` for a Box."""
    rewards: Array
    """`[B, n]`: the reward of each step. Those after a transition's last step are 0."""
    next_observations: Array
    """`[B, ...]`, packed: where the last step led."""
    discounts: Array
    """`[B]`: gamma to the power of the number of steps, or 0 if they led to a terminal state."""


class ReplayBuffer:
    """The newest `capacity` transitions of one policy, from all `columns` of its agents and environments."""

    def __init__(self, spaces: Spaces, capacity: int, columns: int, *, prioritized: bool) -> None:
        self.added = 0
        """The number of transitions that have been added, which is also the next one's number."""
        self.oldest = 0
        """The number of the oldest transition that is still here."""
        self.priorities = SumTree(capacity) if prioritized else None
        self._capacity, packed = capacity, (capacity, *spaces.packed_shape)
        action = spaces.action
        # These names are those in the segment files.
        self._fields = {
            "observations": np.zeros(packed, spaces.observation.dtype),
            "actions": np.zeros(capacity, np.int64) if action.discrete else np.zeros((capacity, action.size), "f4"),
            "rewards": np.zeros(capacity),
            "following": np.zeros(packed, spaces.observation.dtype),  # The next observation.
            "terminal": np.zeros(capacity, bool),
            "previous": np.zeros(capacity, np.int64),  # The number of the episode's previous transition.
        }
        self._next_slot = np.zeros(capacity, np.int64)
        self._tails = np.full(columns, _NO_LINK)
        """For each column, the number of its latest transition, unless that ended an episode."""
        self._next_round = np.zeros(columns, np.int64)
        """For each column, the round that would continue its episode."""

    def __len__(self) -> int:
        return self.added - self.oldest

    def add(self, trajectory: Trajectory) -> None:
        """Adds the transitions of one rollout. It may have none."""
        valid, columns, lengths = trajectory.valid, trajectory.columns, trajectory.lengths
        # An episode does not continue across a restart of its environment, nor across a round that was dropped.
        broken = trajectory.restarted | (trajectory.rounds != self._next_round[columns])
        numbers = np.where(trajectory.done, _NO_LINK, self.added + valid.cumsum().reshape(valid.shape) - 1)
        links = np.concatenate([np.where(broken, _NO_LINK, self._tails[columns])[None], numbers])
        self._tails[columns], self._next_round[columns] = links[lengths, np.arange(len(columns))], trajectory.rounds + 1
        fields = {
            "observations": trajectory.observations[:-1],
            "actions": trajectory.actions,
            "rewards": trajectory.rewards,
            "following": next_observations(trajectory),
            "terminal": trajectory.done & ~trajectory.truncated,
            "previous": links[:-1],
        }
        self._append({name: array[valid] for name, array in fields.items()})

    def sample_slots(self, count: int, rng: np.random.Generator) -> Array:
        """Returns `count` random slots, for `read`: by priority if the buffer has priorities, and else uniformly."""
        if self.priorities:
            return self.priorities.sample(count, rng)
        return rng.integers(self.oldest, self.added, count) % self._capacity

    def read(self, slots: Array, n_step: int, gamma: float) -> Transitions:
        """Returns the n-step transitions that start at `slots`.

        One has fewer steps where its episode ends, or where the episode's next transition has not arrived yet.
        """
        fields, last, steps = self._fields, slots, np.ones(len(slots))
        rewards = np.zeros((len(slots), n_step))
        rewards[:, 0] = fields["rewards"][slots]
        for step in range(1, n_step):
            continues = self._next_slot[last] != _NO_LINK
            last = np.where(continues, self._next_slot[last], last)
            rewards[continues, step] = fields["rewards"][last[continues]]
            steps += continues
        discounts = np.where(fields["terminal"][last], 0.0, gamma**steps)
        return Transitions(
            fields["observations"][slots], fields["actions"][slots], rewards, fields["following"][last], discounts
        )

    def segment(self, start: int, end: int) -> Arrays:
        """Returns a copy of the transitions with the numbers from `start` to `end`, as far as they are still here."""
        start = max(start, self.oldest)
        slots = np.arange(start, end) % self._capacity
        return {"start": np.array([start])} | {name: array[slots] for name, array in self._fields.items()}

    def bookkeeping(self) -> Arrays:
        """Returns all of the buffer's state but the transitions, which are saved as segments."""
        arrays = {"bounds": np.array([self.oldest, self.added]), "tails": self._tails, "rounds": self._next_round}
        if self.priorities:
            leaves = self.priorities.leaves[: self.added]
            arrays |= {"priorities": leaves, "highest": np.array([self.priorities.max_priority])}
        return arrays

    def load(self, bookkeeping: Arrays, segments: Iterable[Arrays]) -> None:
        """Restores the buffer from segments, the oldest first. If one is missing, only those after it are kept."""
        oldest, added = bookkeeping["bounds"].tolist()
        for segment in segments:
            if (start := int(segment["start"][0])) != self.added:
                self.oldest = self.added = start
            self._append({name: segment[name] for name in self._fields})
        self.oldest, self.added = max(self.oldest, oldest) if self.added == added else added, added
        self._tails, self._next_round = bookkeeping["tails"].copy(), bookkeeping["rounds"].copy()
        if self.priorities:
            slots = np.arange(self.oldest, self.added) % self._capacity
            self.priorities = SumTree(self._capacity)
            self.priorities.set(slots, bookkeeping["priorities"][slots])
            self.priorities.max_priority = float(bookkeeping["highest"][0])

    def _append(self, rows: Arrays) -> None:
        count = len(rows["rewards"])
        kept = slice(max(count - self._capacity, 0), count)
        slots, previous = (self.added + np.arange(count))[kept] % self._capacity, rows["previous"][kept]
        self.added += count
        self.oldest = max(self.oldest, self.added - self._capacity)
        for name, array in rows.items():
            self._fields[name][slots] = array[kept]
        self._next_slot[slots] = _NO_LINK
        linked = previous >= self.oldest
        self._next_slot[previous[linked] % self._capacity] = slots[linked]
        if self.priorities:
            self.priorities.set(slots, self.priorities.max_priority)
