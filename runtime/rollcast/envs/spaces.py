"""Observation and action spaces as plain data, so that a learner or a saved policy needs no environment."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rollcast.errors import UnfixableError

Array = NDArray[Any]
_LARGEST = float(np.finfo(np.float32).max)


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

    @property
    def bounded(self) -> bool:
        return bool(self.low) and min(self.low) > -_LARGEST and max(self.high) < _LARGEST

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
    """Those of one agent. Everything past the environment handles an observation as a record, with its mask."""

    observation: Space
    action: Space
    masked: bool = False
    """A record is the flattened observation, and then a 0 or 1 for each action."""

    @property
    def record_shape(self) -> tuple[int, ...]:
        return (math.prod(self.observation.shape) + self.action.size,) if self.masked else self.observation.shape

    def record(self, observation: Any, mask: Any = None) -> Array:
        """A copy, because an environment may write its next observation over this one."""
        if self.masked and isinstance(observation, Mapping):
            observation, mask = observation["observation"], observation["action_mask"]
        array = np.array(observation, self.observation.dtype)
        if array.shape != self.observation.shape:
            raise ValueError(f"expected one observation in {self.observation}; found the shape {array.shape}")
        if mask is not None and (not self.masked or np.shape(mask) != (self.action.size,)):
            raise ValueError(f"a mask of shape {np.shape(mask)} does not fit {self}")
        if not self.masked:
            return array
        record = np.ones(self.record_shape, array.dtype)
        record[: array.size] = array.ravel()
        if mask is not None and np.any(mask):  # Games allow nothing once they are over, and still need a value.
            record[array.size :] = np.not_equal(mask, 0)
        return record

    def blank(self) -> Array:
        """A record that is safe to compute with, for padding."""
        return self.record(np.full(self.observation.shape, self.observation.start))

    def rows(self, records: Array) -> Array:
        """A batch of records as rows of `observation.size` numbers."""
        if self.masked:
            records = records[:, : -self.action.size].reshape(len(records), *self.observation.shape)
        return self.observation.flatten(records)

    def forbidden(self, records: Array) -> Array | None:
        """For a batch of records, which actions their masks rule out."""
        return np.asarray(records[:, -self.action.size :] == 0) if self.masked else None

    def __str__(self) -> str:
        return f"observations in {self.observation} and actions in {self.action}"


def spaces_of(env: Any) -> Spaces:
    return Spaces(_describe(env.observation_space, "observation"), _describe(env.action_space, "action"))


def spaces_of_agent(env: Any, agent: Any) -> Spaces:
    """Any agent that chooses may be given a mask: beside its observation, or in its info."""
    observation, action = env.observation_space(agent), _describe(env.action_space(agent), f"{agent}'s action")
    if action.discrete and isinstance(observation, Mapping) and observation.keys() == {"observation", "action_mask"}:
        observation = observation["observation"]
    return Spaces(_describe(observation, f"{agent}'s observation"), action, masked=action.discrete)


def _describe(space: Any, what: str) -> Space:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return Space("Discrete", (), "int64", choices=int(space.n), start=int(space.start))
    if not isinstance(space, spaces.Box) or not space.low.size:
        raise UnfixableError(f"the {what} space {str(space)[:200]} is not supported: it should be a Box or Discrete")
    if what.endswith("observation"):
        return Space("Box", space.shape, str(space.dtype))
    # JSON has no infinity, and a policy's actions are float32 anyway.
    low, high = (np.clip(bound.astype(np.float64).ravel(), -_LARGEST, _LARGEST) for bound in (space.low, space.high))
    return Space("Box", space.shape, str(space.dtype), low=tuple(low.tolist()), high=tuple(high.tolist()))
