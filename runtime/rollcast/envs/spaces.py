"""Observation and action spaces as plain data, so that a learner or a saved policy needs no environment.

Inside Rollcast, an observation is always *packed* into one array. A nested observation becomes the bytes of its leaves,
end to end, so that each leaf keeps its dtype. A Discrete action is an index. Any other action is one float32 row: the
index of each discrete choice, followed by each continuous value.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rollcast.envs import masks, nesting

Array = NDArray[Any]
LARGEST = float(np.finfo(np.float32).max)
"""The largest finite float32. An observation or reward beyond it counts as infinite."""
# Actions are stored as float32, which holds every integer up to this exactly.
MAX_SIZE = 2**24
MAX_NUMBERS = 2**28
_dtype_named: Callable[[str], np.dtype[Any]] = cache(np.dtype)


@dataclass(frozen=True)
class Image:
    """Marks a Box of observations as an image, and says how to read it."""

    axis: int
    """The axis of the image's height. The next axis is its width, and all others are channels."""
    brightest: float
    """The largest value that a pixel can have."""


@dataclass(frozen=True)
class Space:
    """An observation space or an action space of a fixed size. Stored files hold these fields by name."""

    kind: Literal["Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple", "OneOf"]
    shape: tuple[int, ...]
    """The shape of one packed member. A nested space is packed as a vector of bytes."""
    dtype: str
    choices: int = 0
    """The number of options in a Discrete space."""
    start: int = 0
    """The value of a Discrete space's first option."""
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    """`low` and `high` are the flattened bounds of a Box of actions, a MultiDiscrete or a MultiBinary."""
    leaves: tuple["Space", ...] = ()
    """The spaces at the leaves of a Dict, Tuple or OneOf, in order. It is empty for any other space."""
    tree: str = ""
    """How a nested space arranges its leaves, as the JSON of a `nesting.Node`."""
    # Not compared, because a policy of format 1 treats images as plain numbers and must still fit its environment.
    image: Image | None = field(default=None, compare=False)
    # These say how a policy reads the space, so they are not compared either.
    centre: tuple[float, ...] = field(default=(), compare=False)
    scale: tuple[float, ...] = field(default=(), compare=False)
    """If a Box of actions has these, the environment gets `centre + scale * action`."""
    largest: float = field(default=0.0, compare=False)
    """The largest finite bound of a Box of observations, in case a job makes it an image. Files do not hold it."""

    def __post_init__(self) -> None:
        if self.size > MAX_SIZE:
            raise ValueError(f"needs a layer of {self.size:,} units, above the limit of {MAX_SIZE:,}")
        if math.prod(self.shape) > MAX_NUMBERS:
            raise ValueError(f"has {math.prod(self.shape):,} numbers, above the limit of {MAX_NUMBERS:,}")

    @property
    def discrete(self) -> bool:
        """Whether this is a Discrete space, whose members are single indices."""
        return self.kind == "Discrete"

    @property
    def parts(self) -> tuple["Space", ...]:
        """The leaves of a nested space, or else the space itself."""
        return self.leaves or (self,)

    @property
    def node(self) -> nesting.Node:
        """The root of the tree whose leaves are `parts`."""
        return nesting.parse_tree(self.tree or "0")

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """The number of options of each discrete choice in a member."""
        if self.leaves:
            return tuple(count for leaf in self.leaves for count in leaf.counts)
        if self.kind in ("Box", "Discrete"):
            return (self.choices,) if self.discrete else ()
        return tuple(int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True))

    @cached_property
    def options(self) -> int:
        """The number of options of all discrete choices together, which is the length of an action mask."""
        return sum(self.counts)

    @cached_property
    def continuous(self) -> int:
        """The number of continuous values in a member, not counting images."""
        return sum(math.prod(part.shape) for part in self.parts if part.kind == "Box" and not part.image)

    @cached_property
    def size(self) -> int:
        """The width of a network's input or output for this space: a unit for each option and continuous value."""
        return sum(self.counts) + self.continuous

    @property
    def width(self) -> int:
        """The length of an action's row: an entry for each discrete choice and each continuous value."""
        return len(self.counts) + self.continuous

    @property
    def bounded(self) -> bool:
        """Whether this is a Box of actions whose bounds are all finite."""
        return self.kind == "Box" and bool(self.low) and min(self.low) > -LARGEST and max(self.high) < LARGEST

    def pack(self, member: Any) -> Array:
        """Packs one member into an array of `shape`. Raises ValueError if it does not fit the space.

        The result is a copy, because an environment may write its next observation over this one.
        """
        if not self.leaves:
            array = self.cast(member)
            if array.shape != self.shape:
                raise ValueError(f"expected one observation in {self}; found the shape {array.shape}")
            return array
        given = dict(nesting.leaves_of(self.node, member))
        arrays = [leaf.pack(given[i]) if i in given else leaf.placeholder() for i, leaf in enumerate(self.leaves)]
        return np.concatenate([array.ravel().view(np.uint8) for array in arrays])

    def cast(self, values: Any) -> Array:
        """Returns a copy of `values` in the space's dtype. Raises ValueError if more than precision would be lost."""
        array = np.array(values)
        if array.dtype == _dtype_named(self.dtype):
            return array
        if array.dtype.kind not in "biuf":
            if array.dtype != object or any(value is None for value in array.flat):
                raise ValueError(f"expected numbers in {self}; found {str(values)[:80]}")
            array = array.astype(np.float64)
        if self._dtype.kind == "f":
            return array.astype(self._dtype)
        with np.errstate(invalid="ignore"):
            converted = array.astype(self._dtype)
        if (changed := converted != array).any():
            raise ValueError(
                f"the value {array[changed].flat[0]} would become {converted[changed].flat[0]} in {self}. "
                "Declare a space with a dtype that holds the values, or convert them in the environment"
            )
        return converted

    @property
    def _dtype(self) -> np.dtype[Any]:
        """It is not cached in the instance, whose attributes must all fit into a message."""
        return _dtype_named(self.dtype)

    def placeholder(self) -> Array:
        """Returns a valid packed member, to stand in where there is no real one."""
        if self.leaves:
            return np.concatenate([leaf.placeholder().ravel().view(np.uint8) for leaf in self.leaves])
        return np.full(self.shape, np.reshape(self.low, self.shape) if self.low else self.start).astype(self.dtype)

    def joined(self, arrays: list[Array]) -> Array:
        """Packs a batch of each of `parts` into one array, `[B, *shape]`. It is the reverse of `split`."""
        if not self.leaves:
            return arrays[0]
        return np.concatenate([array.reshape(len(array), -1).view(np.uint8) for array in arrays], axis=1)

    def split(self, packed: Array) -> list[Array]:
        """Unpacks `[B, *shape]` into one array for each of `parts`, shaped `[B, *part.shape]`."""
        if not self.leaves:
            return [packed]
        arrays, end = [], 0
        for leaf in self.leaves:
            start, end = end, end + math.prod(leaf.shape) * np.dtype(leaf.dtype).itemsize
            arrays.append(packed[:, start:end].copy().view(leaf.dtype).reshape(len(packed), *leaf.shape))
        return arrays

    def flatten(self, packed: Array) -> Array:
        """Turns `[B, *shape]` into a network's input, `[B, size]`. Choices become one-hot, and images are left out."""
        if self.kind == "Box":
            return np.empty((len(packed), 0), "f4") if self.image else packed.reshape(len(packed), self.size)
        if self.leaves:
            return np.concatenate([*map(Space.flatten, self.leaves, self.split(packed))], axis=1)
        indices = packed.reshape(len(packed), len(self.counts)).astype(np.int64)
        indices -= np.array(self.low or self.start, np.int64)
        if (outside := ((indices < 0) | (indices >= self.counts)).any(axis=1)).any():
            raise ValueError(f"the observation {packed[outside][0]} is not in {self}")
        rows = np.zeros((len(packed), self.size), np.float32)
        np.put_along_axis(rows, indices + np.cumsum([0, *self.counts[:-1]]), 1, axis=1)
        return rows

    def find_non_finite(self, packed: Array) -> tuple[int, str] | None:
        """Looks in `[B, *shape]` for a NaN, or a number that would be infinite as a float32.

        Returns the index of the first observation that has one and the name of the part that it is in, or None.
        """
        # The sum of squares is the quickest test, and nearly all batches pass it.
        if not self._has_floats or (not self.leaves and float(np.vdot(packed, packed)) <= LARGEST):
            return None
        for array, name in zip(self.split(packed), nesting.names_of(self.node, "observation"), strict=True):
            if array.dtype.kind == "f" and not (finite := np.abs(array) <= np.float64(LARGEST)).all():
                return int(np.argwhere(~finite)[0, 0]), name
        return None

    @cached_property
    def _has_floats(self) -> bool:
        return any(part.dtype.startswith("float") for part in self.parts)

    def to_env_actions(self, actions: Array) -> list[Any]:
        """Converts a policy's actions, `[B, act]`, to B members of the space: within its bounds and in its dtype."""
        if self.discrete:
            choices = actions.ravel().astype(np.int64, copy=False)
            return list((choices + self.start if self.start else choices).tolist())
        if self.leaves:
            columns = [
                leaf.to_env_actions(actions[:, span]) for leaf, span in zip(self.leaves, self.spans(), strict=True)
            ]
            return [nesting.assembled(self.node, values) for values in zip(*columns, strict=True)]
        if self.scale:
            actions = actions * self.scale + self.centre
        values = actions + self.low if self.counts else np.minimum(np.maximum(actions, self.low), self.high)
        if np.dtype(self.dtype).kind != "f":
            values = np.rint(values)
        return [row.reshape(self.shape) for row in values.astype(self.dtype)]

    def spans(self) -> list[slice]:
        """Returns the slice of an action's row that each of `parts` takes up."""
        spans, ends = [], {True: 0, False: len(self.counts)}
        for part in self.parts:
            spans.append(slice(start := ends[bool(part.counts)], start + part.width))
            ends[bool(part.counts)] += part.width
        return spans

    def __str__(self) -> str:
        if self.tree == "0":
            return str(self.leaves[0])
        if self.leaves:
            named = zip(nesting.names_of(self.node, ""), self.leaves, strict=True)
            return f"{self.kind}({', '.join(f'{name[1:]}: {leaf}' for name, leaf in named)})"
        if self.discrete:
            return f"Discrete({self.choices}{f', start={self.start}' if self.start else ''})"
        return f"{self.kind}({list(self.counts)})" if self.counts else f"Box({self.shape}, {self.dtype})"


@dataclass(frozen=True)
class CriticInputs:
    """What a critic sees beside the policy's observation."""

    space: Space
    """A Dict with `observation`, which has the keys that are hidden from the policy, or `state`, or both."""
    env_observation: Space
    """The environment's own observation space."""

    @property
    def has_state(self) -> bool:
        """Whether it includes PettingZoo's `state()`."""
        return "state" in self.space.node[1]


@dataclass(frozen=True)
class Spaces:
    """The observation space and action space of one agent. It packs an observation together with its action mask."""

    observation: Space
    action: Space
    # Not compared, because a policy that was trained without masks must still fit its environment.
    masked: bool = field(default=False, compare=False)
    """Whether a packed observation is the flattened observation followed by a 0 or 1 for each discrete option."""
    critic: CriticInputs | None = field(default=None, compare=False)
    """With this, `observation` is what the policy sees, and the critic's bytes are packed between it and the mask."""

    @cached_property
    def packed_shape(self) -> tuple[int, ...]:
        """The shape of one packed observation with its mask. Other docstrings write it as `obs`."""
        rest = self.action.options * self.masked + (self.critic.space.shape[0] if self.critic else 0)
        return (math.prod(self.observation.shape) + rest,) if rest else self.observation.shape

    @property
    def of_env(self) -> "Spaces":
        """The spaces as the environment has them."""
        return Spaces(self.critic.env_observation, self.action, self.masked) if self.critic else self

    @property
    def critic_size(self) -> int:
        """The number of inputs that the critic has and the policy has not."""
        return self.critic.space.size if self.critic else 0

    @property
    def has_images(self) -> bool:
        """Whether any part of the observation is an image."""
        return any(part.image for part in self.observation.parts)

    @cached_property
    def mask_is_observed(self) -> bool:
        """Whether the observation space itself has the mask, so that the network sees it too."""
        return self.observation.kind == "Dict" and bool({masks.KEY, masks.METHOD} & set(self.observation.node[1]))

    def pack(self, observation: Any, mask: Any = None, state: Any = None, *, for_critic: bool = True) -> Array:
        """Packs an observation as the environment gave it, into `[obs]`. A mask inside it overrides `mask`.

        Unless it is `for_critic`, it needs neither the `state` nor the keys that only the critic sees.
        """
        if self.masked and isinstance(observation, Mapping):
            if (inside := masks.mask_in(observation)) is not None:
                mask = inside
            if observation.keys() == {"observation", masks.KEY} and not self.mask_is_observed:
                observation = observation["observation"]
        array = self.observation.pack(observation)
        if self.critic and for_critic:
            array = np.concatenate([array, self.critic.space.pack({"observation": observation, "state": state})])
        return self.with_mask(array, mask)

    def placeholder(self) -> Array:
        """Returns a valid packed observation, `[obs]`, that allows every action. It is used for padding."""
        return self.with_mask(self.observation.placeholder(), None)

    def without_mask(self, packed: Array) -> Array:
        """Strips the action masks and the critic's part from `[B, obs]`, which leaves `[B, *observation.shape]`."""
        if self.critic:
            return packed[:, : self.observation.shape[0]]
        if self.masked:
            return packed[:, : -self.action.options].reshape(len(packed), *self.observation.shape)
        return packed

    def flatten(self, packed: Array) -> Array:
        """Turns `[B, obs]` into a network's input, `[B, observation.size]`, without masks or images."""
        return self.observation.flatten(self.without_mask(packed))

    def flatten_critic(self, packed: Array) -> Array:
        """Returns `[B, critic_size]` for `[B, obs]`: the inputs that only the critic has, which it must have."""
        assert self.critic
        return self.critic.space.flatten(self._critic_part(packed))

    def find_non_finite(self, packed: Array) -> tuple[int, str] | None:
        """Like `Space.find_non_finite`, for packed observations `[B, obs]`."""
        found = self.observation.find_non_finite(packed)
        if self.critic and not found and (found := self.critic.space.find_non_finite(self._critic_part(packed))):
            return found[0], found[1].removeprefix("observation.")
        return found

    def _critic_part(self, packed: Array) -> Array:
        return packed[:, self.observation.shape[0] :]

    def images(self, packed: Array) -> list[Array]:
        """Returns each image in `[B, obs]` as a batch, in the shape and dtype that the environment gave it."""
        arrays = self.observation.split(self.without_mask(packed)) if self.has_images else ()
        return [array for part, array in zip(self.observation.parts, arrays, strict=False) if part.image]

    def action_mask(self, packed: Array) -> Array | None:
        """Returns `[B, action.options]` for `[B, obs]`: True where an option is allowed. None if there are no masks."""
        return np.asarray(packed[:, -self.action.options :] != 0) if self.masked else None

    def with_mask(self, array: Array, mask: Any) -> Array:
        """Appends an action mask to what `observation.pack` returned. A mask of None allows every action."""
        if self.critic and array.shape == self.observation.shape:
            array = np.concatenate([array, self.critic.space.placeholder()])
        if not self.masked:
            if mask is not None:
                raise ValueError(f"a mask does not fit this policy, which was trained without masks, for {self}")
            return array
        packed = np.empty(self.packed_shape, array.dtype)
        packed[: array.size] = array.ravel()
        packed[array.size :] = 1 if mask is None else masks.flat_mask(self.action, mask)
        return packed

    def __str__(self) -> str:
        return f"observations in {self.observation} and actions in {self.action}"
