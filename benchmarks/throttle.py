"""An environment that is slow while a file exists, so that a job cannot end before a test has injected its faults."""

import os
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


def make(id: str) -> Throttled:
    return Throttled(gymnasium.make(id, max_episode_steps=100))
