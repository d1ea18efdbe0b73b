"""The time that a job has spent training, over all its learners' restarts."""

import time

import msgspec

from rollcast.interfaces import State


class Stopwatch:
    """Counts from `start` on, on top of the seconds that a checkpoint has."""

    def __init__(self) -> None:
        self._earlier = 0.0
        self._started_at: float | None = None

    @property
    def seconds(self) -> float:
        """The training time so far."""
        return self._earlier + (0 if self._started_at is None else time.monotonic() - self._started_at)

    def start(self) -> None:
        """Starts counting. Call it once the actors are ready, so that start-up is left out."""
        self._started_at = time.monotonic()

    def state_dict(self) -> State:
        return State({"seconds": self.seconds})

    def load_state_dict(self, state: State) -> None:
        self._earlier = msgspec.convert(state.values.get("seconds", 0.0), float)
