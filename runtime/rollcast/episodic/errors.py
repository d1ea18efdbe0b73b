"""What the kit raises."""

from rollcast.messaging.errors import FatalError


class RolloutError(RuntimeError):
    """A worker's `roll_out` raised. The message ends with that worker's traceback."""

    def __init__(self, tracebacks: dict[str, str]) -> None:
        super().__init__(tracebacks)
        self.tracebacks = tracebacks
        """By worker name."""

    def __str__(self) -> str:
        first, traceback = next(iter(self.tracebacks.items()))
        return f"roll_out failed in {', '.join(self.tracebacks)}. In {first}:\n{traceback.rstrip()}"


class ModelFileError(FatalError):
    """Dumped models or a checkpoint cannot be used, and a restart would not mend that."""
