"""What a learner asks of an actor, and the words that carry it between processes."""

from collections.abc import Mapping
from enum import Enum
from numbers import Integral
from typing import Any, Protocol

Experience = dict[Any, dict[Any, list[Any]]]
"""An agent's id to its columns."""

TRACEBACK = "traceback"
"""The only key in the reply of a worker that failed."""


class RolloutMode(Enum):
    TRAIN = "train"
    TEST = "test"
    VALIDATION = "validation"
    EXIT = "exit"

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise ValueError(f"mode should be a RolloutMode ({', '.join(cls.__members__)}); found {value!r:.80}")


class MessageType(Enum):
    ROLLOUT = "rollout"
    UPDATE = "update"


class PayloadKey(Enum):
    RolloutMode = "rollout_mode"
    MODEL = "model"
    EPSILON = "epsilon"
    SEED = "seed"
    PERFORMANCE = "performance"
    EXPERIENCE = "experience"


class Actor(Protocol):
    def roll_out(
        self,
        mode: RolloutMode,
        models: Mapping[Any, Any] | None = None,
        epsilon_dict: Mapping[Any, Any] | None = None,
        seed: int | None = None,
    ) -> tuple[Any, Any]:
        """Plays, and returns the performance and the experience by agent."""


def whole_number(name: str, value: Any, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} should be a whole number from {least}; found {value!r}")
    return int(value)


def checked_outcome(outcome: Any) -> tuple[Any, Any]:
    if not isinstance(outcome, tuple | list) or len(outcome) != 2:
        raise TypeError(f"roll_out should return (performance, experience by agent); found {outcome!r:.80}")
    return outcome[0], outcome[1]
