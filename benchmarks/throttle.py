"""An environment that is slow while a file exists, so that a job cannot end before a test has injected its faults."""

import os
import pkgutil
import time
from pathlib import Path
from typing import Any

import gymnasium

THROTTLE = "THROTTLE_FILE"
STEP_SECONDS = 0.004


def throttle() -> None:
    if THROTTLE in os.environ and Path(os.environ[THROTTLE]).exists():
        time.sleep(STEP_SECONDS)


class Throttled(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        throttle()
        return super().step(action)


def make(id: str) -> Any:
    """`id` is a Gymnasium id, or the module:Class of a PettingZoo environment."""
    if ":" not in id:
        return Throttled(gymnasium.make(id, max_episode_steps=100))
    env = pkgutil.resolve_name(id)()
    step = env.step

    def slow_step(actions: Any) -> Any:
        throttle()
        return step(actions)

    env.step = slow_step
    return env
