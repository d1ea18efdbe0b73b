"""Prioritized replay (Schaul et al., 2016): sampling in proportion to priorities, and weights that undo the bias."""

import numpy as np

from rollcast.core.functions import exp, log
from rollcast.envs.spaces import Array

_FAN_OUT = 64
# It is added to each error, so that a transition with no error is still sampled sometimes.
_MIN_ERROR = 1e-6
_SMALLEST = 1e-37


class SumTree:
    """The priority of each slot of a replay buffer, under a tree of sums.

    Each sum is computed anew from its children, so the tree depends only on the leaves, and only they are saved.
    """

    def __init__(self, slots: int) -> None:
        self.max_priority = 1.0
        """The highest priority so far. A new transition starts with it."""
        self._levels = [np.zeros((-(-slots // _FAN_OUT), _FAN_OUT))]
        while (nodes := len(self._levels[-1])) > 1:
            self._levels.append(np.zeros((-(-nodes // _FAN_OUT), _FAN_OUT)))
        self.leaves = self._levels[0].reshape(-1)[:slots]
        """`[slots]`: the priorities."""

    def set(self, slots: Array, priorities: Array | float) -> None:
        """Sets the priorities of some slots."""
        self.leaves[slots] = priorities
        for below, above in zip(self._levels, self._levels[1:], strict=False):
            slots = np.unique(slots // _FAN_OUT)
            above.reshape(-1)[slots] = below[slots].cumsum(axis=1)[:, -1]

    def update(self, slots: Array, td_errors: Array, alpha: float) -> None:
        """Sets the priorities of slots `[B]` from their TD errors `[B]`."""
        slots, first = np.unique(slots, return_index=True)
        priorities = _power(np.abs(td_errors[first]) + _MIN_ERROR, alpha)
        if np.isfinite(priorities).all():  # Otherwise the update is about to fail, and says why.
            self.max_priority = max(self.max_priority, float(priorities.max()))
            self.set(slots, priorities)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Returns `count` slots, one from each of that many equal parts of the total priority."""
        shares, rows = (np.arange(count) + rng.random(count)) / count, np.arange(count)
        nodes = np.zeros(count, np.int64)
        for level in reversed(self._levels):
            children = level[nodes]
            sums = children.cumsum(axis=1)
            # They stay below the total whatever the rounding, so that an empty slot is never reached.
            places = np.minimum(shares * sums[:, -1], np.nextafter(sums[:, -1], 0))
            chosen = (sums <= places[:, None]).sum(axis=1)
            shares = np.maximum(1 - (sums[rows, chosen] - places) / children[rows, chosen], 0)
            nodes = nodes * _FAN_OUT + chosen
        return nodes

    def importance_weights(self, slots: Array, beta: float) -> Array:
        """Returns (N x probability) to the power of -beta for slots `[B]`, scaled so that the largest is 1."""
        priorities = self.leaves[slots]
        return _power(priorities.min() / priorities, beta)


def _power(bases: Array, exponent: float) -> Array:
    """NumPy's power differs by CPU. The result is never 0, which would leave a transition that is never sampled."""
    return np.maximum(exp(exponent * log(bases)), _SMALLEST, dtype=np.float64)
