"""Observation and action spaces as plain data, so that a learner or a saved policy needs no environment."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rollcast.errors import UnfixableError

Array = NDArray[Any]


@dataclass(frozen=True)
class Space:
    kind: Literal["Box", "Discrete"]
    shape: tuple[int, ...]
    dtype: str
    choices: int = 0
    start: int = 0
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    """The flattened bounds of a Box of actions."""

    @property
    def discrete(self) -> bool:
        return self.kind == "Discrete"

    @property
    def size(self) -> int:
        """The width of the network layer that stands for it."""
        return self.choices if self.discrete else math.prod(self.shape)

    def flatten(self, members: Array) -> Array:
        """A batch of members as rows of `size` numbers. A choice becomes one-hot."""
        if not self.discrete:
            return members.reshape(len(members), self.size)
        rows = members[:, None] == np.arange(self.start, self.start + self.choices)
        if np.count_nonzero(rows) != len(members):
            raise ValueError(f"the observation {members[~rows.any(axis=1)][0]} is not in {self}")
        return np.asarray(rows, np.float32)

    def members(self, actions: Array) -> list[Any]:
        """A batch of a policy's actions, as the environment takes them: within bounds, in its own dtype."""
        if self.discrete:
            return list((actions + self.start).tolist())
        bounded = np.minimum(np.maximum(actions, self.low), self.high)
        if np.dtype(self.dtype).kind != "f":
            bounded = np.rint(bounded)
        return [row.reshape(self.shape) for row in bounded.astype(self.dtype)]

    def __str__(self) -> str:
        if self.discrete:
            return f"Discrete({self.choices}{f', start={self.start}' if self.start else ''})"
        return f"Box({self.shape}, {self.dtype})"


@dataclass(frozen=True)
class Spaces:
    observation: Space
    action: Space

    def __str__(self) -> str:
        return f"observations in {self.observation} and actions in {self.action}"


def spaces_of(env: Any) -> Spaces:
    return Spaces(_describe(env.observation_space, "observation"), _describe(env.action_space, "action"))


def _describe(space: Any, what: str) -> Space:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return Space("Discrete", (), "int64", choices=int(space.n), start=int(space.start))
    if not isinstance(space, spaces.Box) or not space.low.size:
        raise UnfixableError(f"the {what} space {str(space)[:200]} is not supported: it should be a Box or Discrete")
    if what == "observation":
        return Space("Box", space.shape, str(space.dtype))
    # JSON has no infinity, and a policy's actions are float32 anyway.
    largest = float(np.finfo(np.float32).max)
    low, high = (np.clip(bound.astype(np.float64).ravel(), -largest, largest) for bound in (space.low, space.high))
    return Space("Box", space.shape, str(space.dtype), low=tuple(low.tolist()), high=tuple(high.tolist()))
