"""A Gymnasium environment to start from: steer a drone to its landing pad. Replace it with your own."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Observation = dict[str, NDArray[np.float32]]
Action = NDArray[np.float32]


class Landing(gymnasium.Env[Any, Action]):
    """A Gymnasium environment in which a drone must fly to a landing pad. Replace it with your own."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, wind: float = 0.02, render_mode: str | None = None) -> None:
        """The arguments come from `env.kwargs` in job.yaml."""
        position = spaces.Box(-1, 1, (2,), np.float32)
        self.observation_space = spaces.Dict({"drone": position, "pad": position})
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)
        self.wind, self.render_mode = wind, render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        # Draw all randomness from self.np_random and set all state here. Then a crash does not change the result.
        super().reset(seed=seed)
        self.drone, self.pad = self.np_random.uniform(-0.9, 0.9, (2, 2))
        return self._observe(), {}

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self.drone = np.clip(self.drone + 0.1 * action + self.np_random.normal(0, self.wind, 2), -1, 1)
        distance = float(np.linalg.norm(self.drone - self.pad))
        landed = distance < 0.1
        # The numbers in the info appear among the run's metrics, here as info/success.
        return self._observe(), 1.0 if landed else -0.1 * distance, landed, False, {"success": landed}

    def render(self) -> Any:
        """Returns an RGB image of shape [200, 200, 3], which `rollcast evaluate --video` records."""
        grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 200)] * 2), axis=-1)
        image = np.full((200, 200, 3), 245, np.uint8)
        image[np.linalg.norm(grid - self.pad, axis=-1) < 0.1] = 60, 170, 90
        image[np.linalg.norm(grid - self.drone, axis=-1) < 0.05] = 40, 80, 200
        return image

    def _observe(self) -> Observation:
        return {"drone": self.drone.astype(np.float32), "pad": self.pad.astype(np.float32)}
