"""What a learner tells a tracker's process, and what each tracker implements."""

from pathlib import Path
from typing import Any, Literal, Protocol

import msgspec

Outcome = Literal["finished", "stopped", "failed"]
Point = dict[str, float]
"""Metrics by name. A row of training has `steps`, and an evaluation has `evalSteps` in its place."""
TRAINING_STEP, EVALUATION_STEP = "steps", "evalSteps"


class TrackedRun(msgspec.Struct):
    """The first line of a tracker's standard input. The second is the `Outcome`."""

    tracker: str
    options: dict[str, Any]
    """The job's `spec.tracking.mlflow` or `spec.tracking.wandb`."""
    id: str
    """It is the same after every restart and resume of the run."""
    name: str
    folder: str
    settings: dict[str, Any]
    """The job's settings, by their dotted paths."""


class Tracker(Protocol):
    """One connection to a tracker. After any error it is dropped, and a new one is made."""

    last_steps: dict[str, int]
    """The last TRAINING_STEP and EVALUATION_STEP that the tracker had when it was opened, if any."""

    def __init__(self, run: TrackedRun) -> None:
        """Finds the run or creates it, and sends its settings."""

    def log(self, points: list[Point]) -> None:
        """Sends points in order. If it fails, each point has arrived either whole or not at all."""

    def finish(self, outcome: Outcome, policy: Path | None) -> None:
        """Sends the final policy, if there is one, and ends the run."""
