"""What comes before a policy's perceptrons, as plain data, so that an actor needs no job model to build it."""

from dataclasses import dataclass

from rollcast.envs.spaces import Spaces


@dataclass(frozen=True)
class TrunkPlan:
    convolutions: tuple[tuple[int, int, int], ...] | None = None
    """Channels, kernel and stride."""
    image_features: int | None = None
    custom: str | None = None
    custom_kwargs: str = "{}"
    """JSON, so that a plan can be hashed."""
    lstm: int = 0

    @property
    def memory(self) -> int:
        """The width of the recurrent state: the LSTM's output, and then its cell."""
        return 2 * self.lstm

    def applies_to(self, spaces: Spaces) -> bool:
        return bool(self.custom or self.lstm or spaces.has_images)
