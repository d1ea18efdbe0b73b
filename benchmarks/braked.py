"""An environment that is slow while a file exists, so that a job lasts for as long as somebody has faults for it."""

import os
import time
from pathlib import Path
from typing import Any

import gymnasium

BRAKE = "BRAKE_FILE"
STEP_SECONDS = 0.004


def brake() -> None:
    if BRAKE in os.environ and Path(os.environ[BRAKE]).exists():
        time.sleep(STEP_SECONDS)


class Braked(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        brake()
        return super().step(action)


def make(id: str) -> Braked:
    return Braked(gymnasium.make(id, max_episode_steps=100))
