"""The interface between a learner and an actor, and the tags and keys of its messages.

Messages and stored files name these enums by module path, so they must not move.
"""

from collections.abc import Mapping
from enum import Enum
from numbers import Integral
from typing import Any, Protocol

Experience = dict[Any, dict[Any, list[Any]]]
"""The experience of several agents, as `{agent id: {column name: values}}`."""

TRACEBACK = "traceback"
"""The key of the traceback in the reply of a worker that failed. That reply has no other key."""


class RolloutMode(Enum):
    """What a learner asks an actor to do."""

    TRAIN = "train"
    """Run an episode with exploration, and return its experience."""
    TEST = "test"
    """Run an episode without experience. The agents explore only if exploration parameters are given."""
    VALIDATION = "validation"
    """The built-in actors treat this like `TEST`."""
    EXIT = "exit"
    """Run nothing, and stop the workers."""

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise ValueError(f"mode should be a RolloutMode ({', '.join(cls.__members__)}); found {value!r:.80}")


class MessageType(Enum):
    """The tags of the messages between an `ActorProxy` and its workers."""

    ROLLOUT = "rollout"
    """A request to a worker."""
    UPDATE = "update"
    """A worker's reply."""


class PayloadKey(Enum):
    """The keys in the payloads of the messages between an `ActorProxy` and its workers.

    A request has `RolloutMode`, `MODEL`, `EPSILON` and `SEED`. A reply has `PERFORMANCE` and `EXPERIENCE`.
    """

    RolloutMode = "rollout_mode"
    MODEL = "model"
    EPSILON = "epsilon"
    SEED = "seed"
    PERFORMANCE = "performance"
    EXPERIENCE = "experience"


class Actor(Protocol):
    """What a `SimpleLearner` needs of its actor. `SimpleActor` and `ActorProxy` both have this interface."""

    def roll_out(
        self,
        mode: RolloutMode,
        models: Mapping[Any, Any] | None = None,
        epsilon_dict: Mapping[Any, Any] | None = None,
        seed: int | None = None,
    ) -> tuple[Any, Any]:
        """Runs one episode or several, and returns the performance and the experience by agent."""


def whole_number(name: str, value: Any, least: int = 0) -> int:
    """Returns the argument `name` as an int. Raises `ValueError` unless it is an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} should be a whole number from {least}; found {value!r}")
    return int(value)


def checked_result(result: Any) -> tuple[Any, Any]:
    """Returns the result of a `roll_out` as a pair. Raises `TypeError` if it is not one."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"roll_out should return (performance, experience by agent); found {result!r:.80}")
    return result[0], result[1]
