"""Checks what an environment's `reset` and `step` return, apart from observations, which `Space.pack` checks.

Each function raises ValueError with words that go on from the environment's name.
"""

from typing import Any

import numpy as np

from rollcast.envs.spaces import Array

_NUMBERS, _FLAGS = (float, int, np.floating, np.integer), (bool, np.bool_, type(None))
OLD_API_ADVICE = (
    "That is the API of the old gym package. Port it to Gymnasium, or wrap it in shimmy's GymV21CompatibilityV0"
)


def step_result(result: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Returns the five values of a `step`."""
    if isinstance(result, tuple | list) and len(result) == 5:
        return tuple(result)
    sized = isinstance(result, tuple | list)
    found = f"{len(result)} values" if sized else _describe(result)
    raise ValueError(
        f"returned {found} from step(), and should return (observation, reward, terminated, truncated, info)"
        + (f". {OLD_API_ADVICE}" if sized and len(result) == 4 else "")
    )


def as_reward(value: Any) -> float:
    """Returns a reward as a float. An array or a list of one number counts as that number."""
    if isinstance(value, _NUMBERS):
        return float(value)
    try:
        if not isinstance(value, str | bytes):
            return float(np.asarray(value).item() if isinstance(value, np.ndarray | list | tuple) else value)
    except (TypeError, ValueError, RuntimeError):
        pass
    raise ValueError(f"gave a reward that is {_describe(value)}, and should give one number")


def as_flag(value: Any, name: str) -> bool:
    """Returns `terminated` or `truncated` as a bool. An array or a list of one value counts as that value."""
    if isinstance(value, _FLAGS):
        return bool(value)
    try:
        if (number := as_reward(value)).is_integer():
            return bool(number)
    except ValueError:
        pass
    raise ValueError(f"gave a `{name}` that is {_describe(value)}, and should give True or False")


def as_batch(values: Any, count: int, name: str) -> Array:
    """Returns a vector environment's rewards or flags as `[count]`."""
    try:
        array = np.asarray(values)
        if array.size == count and array.shape[:1] in ((count,), ()) and array.dtype.kind in "biuf":
            return array.reshape(count)
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"gave `{name}` as {_describe(values)}, and should give one value for each of {count} environments"
    )


def _describe(value: Any) -> str:
    if getattr(value, "shape", ()):
        return f"an array of shape {tuple(value.shape)}"
    if isinstance(value, list | tuple | dict):
        return f"a {type(value).__name__} of length {len(value)}"
    return repr(value)[:80]
