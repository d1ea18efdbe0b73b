"""Converts Gymnasium spaces to Rollcast's `Space`, and refuses those that have no fixed size."""

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rollcast.envs.images import default_image
from rollcast.envs.nesting import Node
from rollcast.envs.spaces import LARGEST, Array, Space, Spaces
from rollcast.errors import UnfixableError

if TYPE_CHECKING:
    import gymnasium

# A larger bound usually stands for no bound, and dividing an image by it would leave nothing to see.
_LARGEST_PIXEL = 2**16
_SUPPORTED = "a Box, Discrete, MultiDiscrete or MultiBinary, or a Dict, Tuple or OneOf of them"


def spaces_of(env: Any) -> Spaces:
    """Returns the observation and action spaces of a Gymnasium environment."""
    return Spaces(_convert(env.observation_space, "observation"), _convert(env.action_space, "action"))


def spaces_of_agent(env: Any, agent: Any) -> Spaces:
    """Returns the spaces of one agent in a PettingZoo environment.

    Every agent with Discrete actions is masked, because a mask may come with its observation or in its info.
    """
    observation, action = env.observation_space(agent), _convert(env.action_space(agent), f"{agent}'s action")
    if action.discrete and isinstance(observation, Mapping) and observation.keys() == {"observation", "action_mask"}:
        observation = observation["observation"]
    return Spaces(_convert(observation, f"{agent}'s observation"), action, masked=action.discrete)


def state_space_of(env: Any) -> Space | None:
    """Returns the space of a PettingZoo environment's `state()`, or None if it has none that a network can take."""
    try:
        return _convert(env.state_space, "observation")
    except (AttributeError, NotImplementedError, UnfixableError):
        return None


def _convert(space: Any, what: str) -> Space:
    from gymnasium import spaces

    leaves: list[Space] = []

    def walk(space: Any, where: str) -> Node:
        if isinstance(space, spaces.Dict) and all(isinstance(key, str | int) for key in space):
            return ["Dict", list(space), [walk(child, f"{where}[{key!r}]") for key, child in space.items()]]
        if isinstance(space, spaces.Tuple | spaces.OneOf):
            keys = list(range(len(space.spaces)))
            index = [walk(spaces.Discrete(len(keys)), where)] if isinstance(space, spaces.OneOf) else []
            children = [*index, *(walk(space.spaces[key], f"{where}[{key}]") for key in keys)]
            return ["OneOf", ["index", *keys], children] if index else ["Tuple", keys, children]
        if any(kind.__module__.startswith("gym.spaces") for kind in type(space).__mro__):
            raise UnfixableError(
                f"the {what} space{where} is from the old gym package, and Rollcast needs Gymnasium's. "
                "Import gymnasium in its place, or wrap the environment in shimmy's GymV26CompatibilityV0"
            )
        if (leaf := _convert_leaf(space, is_observation=what.endswith("observation"))) is None:
            raise UnfixableError(
                f"the {what} space{where} {str(space)[:200]} is not supported: it should be {_SUPPORTED}"
            )
        leaves.append(leaf)
        return len(leaves) - 1

    try:
        node = walk(space, "")
        if not leaves:
            raise UnfixableError(f"the {what} space {str(space)[:200]} is not supported: it is empty")
        size = sum(math.prod(leaf.shape) * np.dtype(leaf.dtype).itemsize for leaf in leaves)
        return Space(node[0], (size,), "uint8", leaves=tuple(leaves), tree=json.dumps(node)) if node else leaves[0]
    except RecursionError:
        raise UnfixableError(f"the {what} space is nested deeper than Python's recursion limit") from None
    except ValueError as error:
        raise UnfixableError(f"the {what} space {error}") from None


def _convert_leaf(space: Any, *, is_observation: bool) -> Space | None:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return Space("Discrete", (), "int64", choices=int(space.n), start=int(space.start))
    if not isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary) or not math.prod(space.shape):
        return None
    shape, dtype = tuple(map(int, space.shape)), str(space.dtype)
    if isinstance(space, spaces.MultiDiscrete):
        highest = space.start.astype(np.int64) + space.nvec.astype(np.int64) - 1
        return Space("MultiDiscrete", shape, dtype, low=_bounds(space.start), high=_bounds(highest))
    if is_observation:
        if not isinstance(space, spaces.Box):
            return Space("Box", shape, dtype)
        bounds = np.abs(np.array([space.low.min(), space.high.max()], np.float64))
        largest = float(bounds.max()) if bounds.max() <= _LARGEST_PIXEL else 0.0
        return Space("Box", shape, dtype, image=default_image(shape, dtype, largest), largest=largest)
    if isinstance(space, spaces.MultiBinary):
        return Space("MultiBinary", shape, dtype, low=_bounds(np.zeros(shape)), high=_bounds(np.ones(shape)))
    return Space("Box", shape, dtype, low=_bounds(space.low), high=_bounds(space.high))


def _bounds(values: Array) -> tuple[float, ...]:
    """Flattens bounds and clips them to float32's range. JSON has no infinity, and actions are float32 anyway."""
    return tuple(np.clip(values.astype(np.float64).ravel(), -LARGEST, LARGEST).tolist())


def to_gymnasium(space: Space) -> "gymnasium.Space[Any]":
    """Converts a space back. A Box of observations has lost its bounds, and gets the widest that its dtype has."""
    from gymnasium import spaces

    def convert(node: Node) -> Any:
        if not isinstance(node, int):
            children = [convert(child) for child in node[2]]
            if node[0] == "Dict":
                return spaces.Dict(list(zip(node[1], children, strict=True)))
            return spaces.OneOf(children[1:]) if node[0] == "OneOf" else spaces.Tuple(children)
        part = space.parts[node]
        dtype: Any = np.dtype(part.dtype)
        if part.discrete:
            return spaces.Discrete(part.choices, start=part.start)
        if part.kind == "MultiBinary":
            return spaces.MultiBinary(part.shape[0] if len(part.shape) == 1 else part.shape)
        if not part.low:
            if dtype.kind in "iu":
                return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, part.shape, dtype)
            return spaces.Box(-np.inf, np.inf, part.shape, dtype if dtype.kind == "f" else np.float32)
        bounds = np.reshape([part.low, part.high], (2, *part.shape))
        low, high = np.where(np.abs(bounds) < LARGEST, bounds, np.copysign(np.inf, bounds))
        if part.kind == "MultiDiscrete":
            return spaces.MultiDiscrete(high - low + 1, dtype, start=low)
        if dtype.kind == "f":
            low, high = low.astype(dtype), high.astype(dtype)
        return spaces.Box(low, high, part.shape, dtype)

    return cast("gymnasium.Space[Any]", convert(space.node))
