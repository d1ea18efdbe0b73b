"""A task that needs memory: a cue shows which of two doors will pay, and it is gone long before the choice."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

Observation = NDArray[np.float32]


class Cue(gymnasium.Env[Observation, Any]):
    """It shows the cue, and then whether the doors are here. Without memory, no policy's mean return is above 0."""

    observation_space = Box(-1, 1, (2,), np.float32)
    action_space = Discrete(2)

    def __init__(self, wait: int = 6) -> None:
        self._wait = wait

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._door, self._time = int(self.np_random.integers(2)), 0
        return np.array([2 * self._door - 1, 0], np.float32), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self._time += 1
        observation = np.array([0, self._time == self._wait], np.float32)
        if self._time <= self._wait:
            return observation, 0.0, False, False, {}
        return observation, 1.0 if action == self._door else -1.0, True, False, {"success": action == self._door}
