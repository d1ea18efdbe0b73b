"""Flip one bit in each step, until all match a goal. With many bits, random actions almost never get there."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiBinary


class BitFlipping(gymnasium.Env[dict[str, Any], np.int64]):
    def __init__(self, bits: int = 15) -> None:
        self.observation_space = Dict(achieved_goal=MultiBinary(bits), desired_goal=MultiBinary(bits))
        self.action_space, self._size = Discrete(bits), bits

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        """Hindsight replay calls it with a batch of goals."""
        return (achieved_goal == desired_goal).all(axis=-1) - 1.0

    def compute_terminated(self, achieved_goal: Any, desired_goal: Any, info: Any) -> bool:
        return achieved_goal.tobytes() == desired_goal.tobytes()  # type: ignore[no-any-return]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        self._bits, self._goal = self.np_random.integers(2, size=(2, self._size), dtype=np.int8)
        self._time = 0
        return self._observe(), {}

    def step(self, action: np.int64) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        self._bits[action] ^= 1
        self._time += 1
        reward = float(self.compute_reward(self._bits, self._goal, {}))
        return self._observe(), reward, reward == 0, self._time == self._size, {"success": reward == 0}

    def _observe(self) -> dict[str, Any]:
        return {"achieved_goal": self._bits.copy(), "desired_goal": self._goal.copy()}
