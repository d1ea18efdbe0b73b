"""Environments for the benchmarks of actors. It imports only Gymnasium, because an actor's start is timed."""

import os
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np


class SleepingEnv(gymnasium.Env[Any, Any]):
    """An environment whose steps take time but no CPU, like a simulator on another machine."""

    def __init__(self, seconds: float) -> None:
        self.observation_space, self.action_space = gymnasium.spaces.Box(-1, 1, (4,)), gymnasium.spaces.Discrete(2)
        self._seconds, self._steps, self._observation = seconds, 0, np.zeros(4, np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        return self._observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        time.sleep(self._seconds)
        self._steps += 1
        return self._observation, 1.0, False, self._steps == 100, {}


class StartTimingEnv(SleepingEnv):
    """An environment that, at its first step, prints the age of its process."""

    announced = False

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not StartTimingEnv.announced:
            StartTimingEnv.announced = True
            born = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
            print(f"first step after {time.clock_gettime(time.CLOCK_BOOTTIME) - born:.3f} s", flush=True)
        return super().step(action)
