"""The replay buffer: a ring of one-step transitions that never change, so that a checkpoint saves only the new ones.

Transitions are numbered as they arrive, and transition n lies in slot n modulo the capacity. Each names the one
before it in its episode, and n-step returns follow those links when a batch is read. Large images are not in the
ring itself, which has only the numbers of their frames: see `frames.py`.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rollcast.algorithms.frames import FrameStore, frame_layouts
from rollcast.algorithms.replay_episodes import EpisodeIndex
from rollcast.algorithms.sum_tree import SumTree
from rollcast.algorithms.trajectories import next_observations, step_details
from rollcast.envs.spaces import Array, Spaces
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Arrays

_NO_LINK = -1
_DETAILS = {"log_probs": "float32", "truncated": "bool", "episodes": "int64", "times": "int64", "columns": "int64"}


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


@lru_cache(maxsize=16)
def powers(gamma: float, highest: int) -> Array:
    """Returns gamma to the powers from 0 to `highest`, by multiplying, because NumPy's power differs by CPU."""
    return np.cumprod([1.0, *[gamma] * highest])


class ReplayBuffer:
    """The newest `capacity` transitions of one policy, from all `columns` of its agents and environments."""

    def __init__(
        self,
        spaces: Spaces,
        capacity: int,
        columns: int,
        *,
        prioritized: bool,
        episodes: bool = False,
        details: bool = False,
    ) -> None:
        """With `episodes` it keeps an `EpisodeIndex`, and with `details` each transition's `step_details`."""
        self.episodes, self._details = EpisodeIndex(capacity) if episodes else None, details
        self.added = 0
        """The number of transitions that have been added, which is also the next one's number."""
        self.oldest = 0
        """The number of the oldest transition that is still here."""
        self.priorities = SumTree(capacity) if prioritized else None
        self.frame_stores = [FrameStore(layout, capacity) for layout in frame_layouts(spaces)]
        self._capacity, self._spaces, self._frames_freed_at = capacity, spaces, 0
        action, packed, dtype = spaces.action, (capacity, *spaces.packed_shape), spaces.observation.dtype
        if self.frame_stores:
            self._outside_images = np.ones(spaces.placeholder().nbytes, bool)
            """For each byte of a packed observation, whether the ring holds it."""
            for store in self.frame_stores:
                self._outside_images[store.layout.span] = False
            packed, dtype = (capacity, int(self._outside_images.sum())), "uint8"
        # These names are those in the segment files.
        self._fields = {
            "observations": np.zeros(packed, dtype),
            "actions": np.zeros(capacity, np.int64) if action.discrete else np.zeros((capacity, action.width), "f4"),
            "rewards": np.zeros(capacity),
            "following": np.zeros(packed, dtype),  # The next observation.
            "terminal": np.zeros(capacity, bool),
            "previous": np.zeros(capacity, np.int64),  # The number of the episode's previous transition.
        }
        self._fields |= {name: np.zeros(capacity, kind) for name, kind in _DETAILS.items() if details}
        # The numbers of each image's frames, in the observation and in the next observation.
        self._frame_numbers = [np.zeros((capacity, 2, store.layout.count), np.int64) for store in self.frame_stores]
        self._fields |= {f"frames.{index}": numbers for index, numbers in enumerate(self._frame_numbers)}
        self._next_slot = np.zeros(capacity, np.int64)
        self._tails = np.full(columns, _NO_LINK)
        """For each column, the number of its latest transition, unless that ended an episode."""
        self._next_round = np.zeros(columns, np.int64)
        """For each column, the round that would continue its episode."""

    def __len__(self) -> int:
        return self.added - self.oldest

    @property
    def row_bytes(self) -> int:
        """The size of one transition, without its frames."""
        return sum(array[:1].nbytes for array in self._fields.values())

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
        fields |= step_details(trajectory) if self._details else {}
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
        fields, last, steps = self._fields, slots, np.ones(len(slots), np.int64)
        rewards = np.zeros((len(slots), n_step))
        rewards[:, 0] = fields["rewards"][slots]
        for step in range(1, n_step):
            continues = self._next_slot[last] != _NO_LINK
            last = np.where(continues, self._next_slot[last], last)
            rewards[continues, step] = fields["rewards"][last[continues]]
            steps += continues
        discounts = np.where(fields["terminal"][last], 0.0, powers(gamma, n_step)[steps])
        observations, following = self._observations(slots, "observations"), self._observations(last, "following")
        return Transitions(observations, fields["actions"][slots], rewards, following, discounts)

    def next_slots(self, slots: Array) -> Array:
        """Returns the slot of the transition that follows each in its episode, or -1 if there is none yet."""
        return np.asarray(self._next_slot[slots])

    def details(self, slots: Array) -> Arrays:
        """Returns the `step_details` of the transitions in `slots`."""
        return {name: self._fields[name][slots] for name in _DETAILS}

    def segment(self, start: int, end: int) -> Arrays:
        """Returns a copy of the transitions with the numbers from `start` to `end`, as far as they are still here."""
        start = max(start, self.oldest)
        slots = np.arange(start, end) % self._capacity
        return {"start": np.array([start])} | {name: array[slots] for name, array in self._fields.items()}

    def bookkeeping(self) -> Arrays:
        """Returns all of the buffer's state but the transitions, which are saved as segments."""
        arrays = {"bounds": np.array([self.oldest, self.added]), "tails": self._tails, "rounds": self._next_round}
        self.free_frames()
        for index, store in enumerate(self.frame_stores):
            arrays[f"frames.{index}"] = np.array([store.oldest, store.added])
        if self.priorities:
            leaves = self.priorities.leaves[: self.added]
            arrays |= {"priorities": leaves, "highest": np.array([self.priorities.max_priority])}
        return arrays

    def load(self, bookkeeping: Arrays, segments: Iterable[Arrays]) -> None:
        """Restores the buffer from segments, the oldest first. If one is missing, only those after it are kept.

        The frame stores must already be loaded. Segments of format 1 have whole images, and no frame numbers.
        """
        oldest, added = bookkeeping["bounds"].tolist()
        for segment in segments:
            if (start := int(segment["start"][0])) != self.added:
                self.oldest = self.added = start
            self._append({name: segment[name] for name in self._fields if name in segment})
        self.oldest, self.added = max(self.oldest, oldest) if self.added == added else added, added
        for index, (store, numbers) in enumerate(zip(self.frame_stores, self._frame_numbers, strict=True)):
            if (bounds := bookkeeping.get(f"frames.{index}")) is not None:
                if store.added != bounds[1]:
                    store.drop_before(int(bounds[1]))
                    store.added = store.oldest
                first_frames = numbers.min(axis=(1, 2))[np.arange(self.oldest, self.added) % self._capacity]
                self.oldest += int(np.flatnonzero(first_frames < store.oldest).max(initial=-1)) + 1
        self._tails, self._next_round = bookkeeping["tails"].copy(), bookkeeping["rounds"].copy()
        if self.priorities:
            slots = np.arange(self.oldest, self.added) % self._capacity
            self.priorities = SumTree(self._capacity)
            self.priorities.set(slots, bookkeeping["priorities"][slots])
            self.priorities.max_priority = float(bookkeeping["highest"][0])

    def free_frames(self) -> None:
        """Frees the frames that only overwritten transitions had."""
        start, end = self.oldest % self._capacity, self.oldest % self._capacity + len(self)
        for store, numbers in zip(self.frame_stores, self._frame_numbers, strict=True):
            parts = numbers[start:end], numbers[: max(end - self._capacity, 0)]
            store.drop_before(min(int(part.min(initial=store.added)) for part in parts))
        self._frames_freed_at = self.added

    def _observations(self, slots: Array, name: str) -> Array:
        if not self.frame_stores:
            return self._fields[name].take(slots, 0)
        stores = zip(self.frame_stores, self._frame_numbers, strict=True)
        images = [store.read(numbers[slots, int(name == "following")]) for store, numbers in stores]
        packed = images[0]
        if packed.shape[1] < len(self._outside_images):
            packed = np.empty((len(slots), len(self._outside_images)), np.uint8)
            packed[:, self._outside_images] = self._fields[name][slots]
            for store, image in zip(self.frame_stores, images, strict=True):
                packed[:, store.layout.span] = image
        return np.ascontiguousarray(packed).view(self._spaces.observation.dtype).reshape(-1, *self._spaces.packed_shape)

    def _with_frame_numbers(self, rows: Arrays) -> Arrays:
        """Moves the images of new transitions into the frame stores."""
        names, count = ("observations", "following"), len(rows["rewards"])
        pair = [np.ascontiguousarray(rows[name]).reshape(count, -1).view(np.uint8) for name in names]
        rows = rows | {name: packed[:, self._outside_images] for name, packed in zip(names, pair, strict=True)}
        for index, (store, stored) in enumerate(zip(self.frame_stores, self._frame_numbers, strict=True)):
            new: list[tuple[list[int], list[int]]] = []
            for before, after, previous in zip(*map(store.layout.cut, pair), rows["previous"].tolist(), strict=True):
                if previous >= self.added:
                    earlier = new[previous - self.added][1]
                else:
                    earlier = stored[previous % self._capacity, 1].tolist() if previous >= self.oldest else []
                new.append((numbers := store.add(before, earlier), store.add(after, numbers)))
            rows[f"frames.{index}"] = np.array(new)
        return rows

    def _append(self, rows: Arrays) -> None:
        if self.frame_stores and "frames.0" not in rows and len(rows["rewards"]):
            if self.added - self._frames_freed_at > self._capacity // 64:
                self.free_frames()
            rows = self._with_frame_numbers(rows)
        count = len(rows["rewards"])
        kept = slice(max(count - self._capacity, 0), count)
        slots, previous = (self.added + np.arange(count))[kept] % self._capacity, rows["previous"][kept]
        self.added += count
        self.oldest = max(self.oldest, self.added - self._capacity)
        for name, array in rows.items():
            if count:
                self._fields[name][slots] = array[kept]
        self._next_slot[slots] = _NO_LINK
        linked = previous >= self.oldest
        self._next_slot[previous[linked] % self._capacity] = slots[linked]
        if self.episodes:
            self.episodes.add(slots, np.where(linked, previous % self._capacity, _NO_LINK))
        if self.priorities:
            self.priorities.set(slots, self.priorities.max_priority)
