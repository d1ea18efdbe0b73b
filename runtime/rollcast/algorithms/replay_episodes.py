"""Finds the later transitions of an episode in a replay buffer, in constant time. Hindsight replay needs that."""

from array import array

import numpy as np

from rollcast.envs.spaces import Array


class EpisodeIndex:
    """Lists the slots of each episode. It is rebuilt as a buffer loads its transitions, so it is never saved."""

    def __init__(self, capacity: int) -> None:
        self._episode_of: dict[int, array[int]] = {}
        """For each slot, the slots of its episode in order. Those before it may have been overwritten."""
        self._positions = np.zeros(capacity, np.int64)

    def add(self, slots: Array, previous: Array) -> None:
        """Takes new slots in order of time, each with the slot before it in its episode, or a negative number."""
        for slot, before in zip(slots.tolist(), previous.tolist(), strict=True):
            episode = self._episode_of[slot] = self._episode_of[before] if before >= 0 else array("q")
            self._positions[slot] = len(episode)
            episode.append(slot)

    def later_slots(self, slots: Array, shares: Array) -> Array:
        """Goes a share, from 0 to 1, of the way from each slot to the latest one of its episode."""
        found = []
        for slot, position, share in zip(slots.tolist(), self._positions[slots].tolist(), shares.tolist(), strict=True):
            episode = self._episode_of[slot]
            found.append(episode[min(position + int(share * (len(episode) - position)), len(episode) - 1)])
        return np.array(found, np.int64)
