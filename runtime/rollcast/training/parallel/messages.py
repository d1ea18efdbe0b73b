"""What learners send each other, beside rollouts and the chunks of a state."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Invitation:
    """Learner 0 tells the followers where to meet it in order to form a torch.distributed group."""

    host: str
    port: int
    device: str
    """The type of learner 0's device, which the followers must have too."""


@dataclass(frozen=True)
class Ready:
    """A follower has loaded learner 0's state."""

    fingerprint: dict[str, str]
    gpu: str | None


@dataclass(frozen=True)
class UpdateCommand:
    """Learner 0 tells the followers to make an update from the rollouts that it has sent since the last."""


@dataclass(frozen=True)
class Leaving:
    """A follower has been told to stop, and waits for learner 0 to save."""


@dataclass(frozen=True)
class JobFinished:
    """The job is done, and learner 0 exits once every follower has answered."""
