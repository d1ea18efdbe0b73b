"""Shows a user's callback each new row of a run's metrics and evaluations."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rollcast.storage import filenames


@dataclass(frozen=True)
class RunEvent:
    """What the `callback` of `rollcast.run` gets: one row of metrics, or one evaluation."""

    kind: Literal["metrics", "evaluation"]
    """Whether the row is from metrics.jsonl or from evaluations.jsonl."""
    steps: int
    """The number of environment steps that the policy had learned from."""
    values: dict[str, Any]
    """The row. Both kinds have `meanReturn`, which in a row of metrics is None until an episode has ended."""
    trial: str | None = None
    """In a sweep, the name of the trial."""


class Callback:
    """Calls the user's function, and remembers whether it has asked for a stop or raised an exception."""

    def __init__(self, function: Callable[[RunEvent], object] | None) -> None:
        self._function = function
        self.stopped = False
        self.error: Exception | None = None
        """It is raised once the run has saved."""

    def follow(self, folder: Path, after_steps: int, trial: str | None = None) -> Callable[[], bool]:
        """Returns a function that delivers the run's new rows, and returns whether the run should stop.

        Call that only once the learner has started, because until then the files may have rows past its checkpoint.
        """
        if (function := self._function) is None:
            return lambda: False
        from rollcast.telemetry.metrics_file import RowReader, read_rows

        # An evaluation that was under way at the checkpoint is played again.
        evaluated = after_steps
        if (path := folder / filenames.EVALUATIONS).exists():
            evaluated = max((row["steps"] for row in read_rows(path) if row["steps"] <= after_steps), default=0)
        rows, evaluations = RowReader(folder / filenames.METRICS, after_steps), RowReader(path, evaluated)

        def deliver() -> bool:
            events = [RunEvent("evaluation", row["steps"], row, trial) for row in evaluations.new_rows()]
            events = [RunEvent("metrics", row["steps"], row, trial) for row in rows.new_rows()] + events
            for event in sorted(events, key=lambda event: event.steps):
                try:
                    self.stopped = self.stopped or _is_false(function(event))
                except Exception as error:
                    self.stopped, self.error = True, error
            return self.stopped

        return deliver


def _is_false(answer: object) -> bool:
    """NumPy's False counts too. None, 0 and other values that a function may happen to return do not."""
    return type(answer).__name__ in ("bool", "bool_") and not answer
