"""A row of rooms with one right door in each. Only the last pays, so a long corridor is hopeless to explore."""

from typing import Any

import gymnasium
from gymnasium.spaces import Discrete

RIGHT_DOORS = (2, 0, 1, 1, 0, 2, 2, 1, 0, 0, 1, 2, 0, 2, 1, 0)


class Corridor(gymnasium.Env[Any, Any]):
    observation_space = Discrete(len(RIGHT_DOORS) + 1)
    action_space = Discrete(3)

    def __init__(self, length: int) -> None:
        self._length, self._room = length, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        self._room = 0
        return self._room, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        right = action == RIGHT_DOORS[self._room]
        self._room += right
        through = self._room == self._length
        return self._room, float(through), through or not right, False, {}
