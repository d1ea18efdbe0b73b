"""Observation and action spaces as plain data, so that a learner or a saved policy needs no environment.

Past the environment, an observation is a record: one array. A nested one is its leaves' bytes, end to end, so that each
keeps its dtype. An action is one row: the index of each choice, and then each continuous value.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rollcast.envs import nesting

Array = NDArray[Any]
LARGEST = float(np.finfo(np.float32).max)
# An action's row is float32, which holds every index up to this.
MAX_SIZE = 2**24
MAX_NUMBERS = 2**28


@dataclass(frozen=True)
class Image:
    axis: int
    """Of its height. Its width is the next, and all other axes are channels."""
    brightest: float


@dataclass(frozen=True)
class Space:
    kind: Literal["Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple", "OneOf"]
    shape: tuple[int, ...]
    dtype: str
    choices: int = 0
    start: int = 0
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    """The flattened bounds of a Box of actions, a MultiDiscrete or a MultiBinary."""
    leaves: tuple["Space", ...] = ()
    tree: str = ""
    """How a nested space holds its leaves, for `nesting`."""
    # Not compared: a policy of format 1 takes its images as plain numbers, and still fits its environment.
    image: Image | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.size > MAX_SIZE:
            raise ValueError(f"needs a layer of {self.size:,} units, above the limit of {MAX_SIZE:,}")
        if math.prod(self.shape) > MAX_NUMBERS:
            raise ValueError(f"has {math.prod(self.shape):,} numbers, above the limit of {MAX_NUMBERS:,}")

    @property
    def discrete(self) -> bool:
        return self.kind == "Discrete"

    @property
    def parts(self) -> tuple["Space", ...]:
        return self.leaves or (self,)

    @property
    def node(self) -> nesting.Node:
        return nesting.parsed(self.tree or "0")

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """For each choice in a member, how many options it has."""
        if self.leaves:
            return tuple(count for leaf in self.leaves for count in leaf.counts)
        if self.kind in ("Box", "Discrete"):
            return (self.choices,) if self.discrete else ()
        return tuple(int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True))

    @cached_property
    def continuous(self) -> int:
        """How many other numbers a member has, without its images."""
        return sum(math.prod(part.shape) for part in self.parts if part.kind == "Box" and not part.image)

    @cached_property
    def size(self) -> int:
        """The width of the network layer that stands for it."""
        return sum(self.counts) + self.continuous

    @property
    def width(self) -> int:
        """Of an action's row."""
        return len(self.counts) + self.continuous

    @property
    def bounded(self) -> bool:
        return self.kind == "Box" and bool(self.low) and min(self.low) > -LARGEST and max(self.high) < LARGEST

    def pack(self, member: Any) -> Array:
        """A copy, because an environment may write its next observation over this one. Raises ValueError."""
        if not self.leaves:
            array = np.array(member, self.dtype)
            if array.shape != self.shape:
                raise ValueError(f"expected one observation in {self}; found the shape {array.shape}")
            return array
        given = dict(nesting.leaves_of(self.node, member))
        arrays = [leaf.pack(given[i]) if i in given else leaf.placeholder() for i, leaf in enumerate(self.leaves)]
        return np.concatenate([array.ravel().view(np.uint8) for array in arrays])

    def placeholder(self) -> Array:
        """A packed member that is safe to compute with."""
        if self.leaves:
            return np.concatenate([leaf.placeholder().ravel().view(np.uint8) for leaf in self.leaves])
        return np.full(self.shape, np.reshape(self.low, self.shape) if self.low else self.start).astype(self.dtype)

    def joined(self, arrays: list[Array]) -> Array:
        """The reverse of `split`."""
        if not self.leaves:
            return arrays[0]
        return np.concatenate([array.reshape(len(array), -1).view(np.uint8) for array in arrays], axis=1)

    def split(self, records: Array) -> list[Array]:
        """A batch of records as a batch for each of `parts`."""
        if not self.leaves:
            return [records]
        arrays, end = [], 0
        for leaf in self.leaves:
            start, end = end, end + math.prod(leaf.shape) * np.dtype(leaf.dtype).itemsize
            arrays.append(records[:, start:end].copy().view(leaf.dtype).reshape(len(records), *leaf.shape))
        return arrays

    def flatten(self, members: Array) -> Array:
        """A batch of records as rows of `size` numbers. A choice becomes one-hot, and an image is left out."""
        if self.kind == "Box":
            return np.empty((len(members), 0), "f4") if self.image else members.reshape(len(members), self.size)
        if self.leaves:
            return np.concatenate([*map(Space.flatten, self.leaves, self.split(members))], axis=1)
        indices = members.reshape(len(members), len(self.counts)).astype(np.int64)
        indices -= np.array(self.low or self.start, np.int64)
        if (outside := ((indices < 0) | (indices >= self.counts)).any(axis=1)).any():
            raise ValueError(f"the observation {members[outside][0]} is not in {self}")
        rows = np.zeros((len(members), self.size), np.float32)
        np.put_along_axis(rows, indices + np.cumsum([0, *self.counts[:-1]]), 1, axis=1)
        return rows

    def not_finite(self, records: Array) -> tuple[int, str] | None:
        """The first record with a NaN, or with a number that float32 would make infinite, and the part that has it."""
        # The sum of squares is the quickest test that nearly all batches pass.
        if not self._has_floats or (not self.leaves and float(np.vdot(records, records)) <= LARGEST):
            return None
        for array, name in zip(self.split(records), nesting.names_of(self.node, "observation"), strict=True):
            if array.dtype.kind == "f" and not (fine := np.abs(array) <= np.float64(LARGEST)).all():
                return int(np.argwhere(~fine)[0, 0]), name
        return None

    @cached_property
    def _has_floats(self) -> bool:
        return any(part.dtype.startswith("float") for part in self.parts)

    def to_env_actions(self, actions: Array) -> list[Any]:
        """A batch of a policy's actions, as the environment takes them: within bounds, in its own dtype."""
        if self.discrete:
            choices = actions.ravel().astype(np.int64, copy=False)
            return list((choices + self.start if self.start else choices).tolist())
        if self.leaves:
            columns = [
                leaf.to_env_actions(actions[:, span]) for leaf, span in zip(self.leaves, self.spans(), strict=True)
            ]
            return [nesting.assembled(self.node, values) for values in zip(*columns, strict=True)]
        values = actions + self.low if self.counts else np.minimum(np.maximum(actions, self.low), self.high)
        if np.dtype(self.dtype).kind != "f":
            values = np.rint(values)
        return [row.reshape(self.shape) for row in values.astype(self.dtype)]

    def spans(self) -> list[slice]:
        """Where each of `parts` lies in an action's row."""
        spans, ends = [], {True: 0, False: len(self.counts)}
        for part in self.parts:
            spans.append(slice(start := ends[bool(part.counts)], start + part.width))
            ends[bool(part.counts)] += part.width
        return spans

    def __str__(self) -> str:
        if self.leaves:
            named = zip(nesting.names_of(self.node, ""), self.leaves, strict=True)
            return f"{self.kind}({', '.join(f'{name[1:]}: {leaf}' for name, leaf in named)})"
        if self.discrete:
            return f"Discrete({self.choices}{f', start={self.start}' if self.start else ''})"
        return f"{self.kind}({list(self.counts)})" if self.counts else f"Box({self.shape}, {self.dtype})"


@dataclass(frozen=True)
class Spaces:
    """Those of one agent. Everything past the environment handles an observation as a record, with its mask."""

    observation: Space
    action: Space
    masked: bool = False
    """A record is the flattened observation, and then a 0 or 1 for each action."""

    @property
    def packed_shape(self) -> tuple[int, ...]:
        return (math.prod(self.observation.shape) + self.action.size,) if self.masked else self.observation.shape

    @property
    def has_images(self) -> bool:
        return any(part.image for part in self.observation.parts)

    def pack(self, observation: Any, mask: Any = None) -> Array:
        if self.masked and isinstance(observation, Mapping) and observation.keys() == {"observation", "action_mask"}:
            observation, mask = observation["observation"], observation["action_mask"]
        elif self.masked and isinstance(observation, Mapping):
            mask = observation.get("action_mask", mask)
        return self.with_mask(self.observation.pack(observation), mask)

    def placeholder(self) -> Array:
        """A record that is safe to compute with, for padding."""
        return self.with_mask(self.observation.placeholder(), None)

    def unmasked(self, records: Array) -> Array:
        if self.masked:
            return records[:, : -self.action.size].reshape(len(records), *self.observation.shape)
        return records

    def flatten(self, records: Array) -> Array:
        """A batch of records as rows of `observation.size` numbers."""
        return self.observation.flatten(self.unmasked(records))

    def images(self, records: Array) -> list[Array]:
        """For a batch of records, a batch of each image, as the environment gave it."""
        arrays = self.observation.split(self.unmasked(records)) if self.has_images else ()
        return [array for part, array in zip(self.observation.parts, arrays, strict=False) if part.image]

    def action_mask(self, records: Array) -> Array | None:
        """For a batch of records, which actions their masks allow."""
        return np.asarray(records[:, -self.action.size :] != 0) if self.masked else None

    def with_mask(self, array: Array, mask: Any) -> Array:
        if mask is not None and (not self.masked or np.shape(mask) != (self.action.size,)):
            raise ValueError(f"a mask of shape {np.shape(mask)} does not fit {self}")
        if not self.masked:
            return array
        record = np.ones(self.packed_shape, array.dtype)
        record[: array.size] = array.ravel()
        if mask is not None and np.any(mask):  # Games allow nothing once they are over, and still need a value.
            record[array.size :] = np.not_equal(mask, 0)
        return record

    def __str__(self) -> str:
        return f"observations in {self.observation} and actions in {self.action}"
