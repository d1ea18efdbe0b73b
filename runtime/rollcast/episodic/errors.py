"""The errors that the episodic kit raises."""

from rollcast.messaging.errors import FatalError


class RolloutError(RuntimeError):
    """The `roll_out` of one or more workers raised an exception. The message ends with the first one's traceback."""

    def __init__(self, tracebacks: dict[str, str]) -> None:
        super().__init__(tracebacks)
        self.tracebacks = tracebacks
        """The traceback of each worker that failed, by its name."""

    def __str__(self) -> str:
        first, traceback = next(iter(self.tracebacks.items()))
        return f"roll_out failed in {', '.join(self.tracebacks)}. In {first}:\n{traceback.rstrip()}"


class ModelFileError(FatalError):
    """A file of models or a checkpoint is damaged, or belongs to another run.

    A restart would not help, so if it is not caught, the process exits with code 64.
    """
