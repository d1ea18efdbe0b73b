"""Turns packed observations into a network's input. Actors and the learner both use it, so they cannot disagree."""

import numpy as np

from rollcast.envs.spaces import Array, Spaces
from rollcast.interfaces import Arrays

CLIP = 10.0
"""A normalized observation is clipped to this many standard deviations."""
VARIANCE_EPSILON = 1e-8


def std_of(variance: Array) -> Array:
    """Returns the standard deviation that a normalizer divides by. It is never 0."""
    return np.sqrt(variance + VARIANCE_EPSILON)


def standardize(values: Array, mean: Array, std: Array) -> Array:
    """Centres and scales `values`, and clips the result to `CLIP`."""
    return np.asarray(np.minimum(np.maximum((values - mean) / std, -CLIP), CLIP))


def preprocess(spaces: Spaces, weights: Arrays, packed: Array) -> Array:
    """From packed observations `[B, ...]` to float32 rows `[B, obs]`, without images.

    The rows are normalized if `weights` has a normalizer.
    """
    return _normalized(spaces.flatten(packed), weights, "normalizer")


def preprocess_for_critic(spaces: Spaces, weights: Arrays, packed: Array) -> Array | None:
    """Like `preprocess`, for the inputs that only the critic has. Returns None if it has none."""
    return _normalized(spaces.flatten_critic(packed), weights, "critic_normalizer") if spaces.critic else None


def _normalized(rows: Array, weights: Arrays, name: str) -> Array:
    if (mean := weights.get(name + ".mean")) is not None:
        rows = standardize(rows, mean, weights[name + ".std"])
    return rows.astype(np.float32, order="C")
