"""Elementary functions and random draws that give the same float32 bits on every CPU."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rollcast import core

if TYPE_CHECKING or core.AVAILABLE:
    from rollcast.core import _native as native
else:
    from rollcast.core import stand_in as native

__all__ = ["Array", "exp", "log", "matmul", "native", "normal", "sample_categorical", "tanh"]

Array = NDArray[Any]
_EXP, _LOG, _TANH, _RELU, _NORMAL_QUANTILE = range(5)  # The order of `Function` in core.h.


def exp(values: Array) -> Array:
    """Below -86, the result is 0."""
    return _apply(_EXP, values)


def log(values: Array) -> Array:
    return _apply(_LOG, values)


def tanh(values: Array) -> Array:
    return _apply(_TANH, values)


def normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Draws standard normal numbers. NumPy's own uniform draws are exact, but its normal ones use the C library."""
    return _apply(_NORMAL_QUANTILE, rng.random(shape, np.float32))


def matmul(a: Array, b: Array) -> Array:
    """Multiplies two float32 matrices. Each must be contiguous, or the transpose of one that is."""
    native.matmul(a, b, result := np.empty((len(a), b.shape[1]), np.float32))
    return result


def sample_categorical(logits: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """From logits `[B, options]`, returns a random option `[B]` of each row, and its log probability `[B]`."""
    rows = len(logits)
    choices, log_probs = np.empty(rows, np.int64), np.empty(rows, np.float32)
    native.sample(np.ascontiguousarray(logits, np.float32), rng.random(rows), choices, log_probs)
    return choices, log_probs


def _apply(function: int, values: Array) -> Array:
    values = np.asarray(values, np.float32, order="C")
    native.apply(function, values, results := np.empty(values.shape, np.float32))
    return results
