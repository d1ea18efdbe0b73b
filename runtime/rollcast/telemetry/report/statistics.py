"""The mean and the interquartile mean of a few scores, with percentile bootstrap intervals (Agarwal et al., 2021)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rollcast.envs.spaces import Array

RESAMPLES, CONFIDENCE = 10_000, 0.95
_MAX_NUMBERS_AT_ONCE = 2**21


class Estimate(NamedTuple):
    """A statistic and its interval. One score gives no interval."""

    value: float
    low: float | None = None
    high: float | None = None


def mean(scores: Array) -> Array:
    """Reduces the last axis."""
    return np.asarray(scores.mean(axis=-1))


def interquartile_mean(scores: Array) -> Array:
    """Reduces the last axis. It leaves out the lowest and the highest quarter, each rounded down to whole scores."""
    count = scores.shape[-1]
    return mean(np.sort(scores, axis=-1)[..., count // 4 : count - count // 4])


def estimate(scores: Sequence[float], statistic: Callable[[Array], Array]) -> Estimate:
    """The resampling has a fixed seed and sorts the scores first, so the same runs always give the same report."""
    values, rng = np.sort(np.array(scores, float)), np.random.default_rng(0)
    if len(values) < 2:
        return Estimate(float(statistic(values)))
    at_once = max(_MAX_NUMBERS_AT_ONCE // len(values), 1)
    sizes = [min(at_once, RESAMPLES - start) for start in range(0, RESAMPLES, at_once)]
    resampled = np.concatenate([statistic(rng.choice(values, (size, len(values)))) for size in sizes])
    low, high = np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Estimate(float(statistic(values)), float(low), float(high))
