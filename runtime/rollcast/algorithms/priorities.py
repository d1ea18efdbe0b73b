"""Prioritized replay (Schaul et al., 2016): draws in proportion to priorities, and the weights that undo the bias."""

import numpy as np

from rollcast.envs.spaces import Array

_FAN_OUT = 64
# So that a transition with no error is still drawn sometimes.
_FLOOR = 1e-6


class Priorities:
    """A tree of sums. Each is computed anew from its children, so the tree depends on the leaves alone."""

    def __init__(self, slots: int) -> None:
        self.highest = 1.0
        """So far. A new transition starts with it."""
        self._levels = [np.zeros((-(-slots // _FAN_OUT), _FAN_OUT))]
        while (nodes := len(self._levels[-1])) > 1:
            self._levels.append(np.zeros((-(-nodes // _FAN_OUT), _FAN_OUT)))
        self.leaves = self._levels[0].reshape(-1)[:slots]

    def set(self, slots: Array, priorities: Array | float) -> None:
        self.leaves[slots] = priorities
        for below, above in zip(self._levels, self._levels[1:], strict=False):
            slots = np.unique(slots // _FAN_OUT)
            above.reshape(-1)[slots] = below[slots].cumsum(axis=1)[:, -1]

    def learn(self, slots: Array, errors: Array, alpha: float) -> None:
        slots, first = np.unique(slots, return_index=True)
        priorities = (np.abs(errors[first], dtype=np.float64) + _FLOOR) ** alpha
        if np.isfinite(priorities).all():  # Otherwise the update is about to fail, and says why.
            self.highest = max(self.highest, float(priorities.max()))
            self.set(slots, priorities)

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        """One slot from each of `count` equal parts of the total."""
        shares, rows = (np.arange(count) + generator.random(count)) / count, np.arange(count)
        nodes = np.zeros(count, np.int64)
        for level in reversed(self._levels):
            children = level[nodes]
            sums = children.cumsum(axis=1)
            # Below the total whatever the rounding, so that an empty slot is never reached.
            places = np.minimum(shares * sums[:, -1], np.nextafter(sums[:, -1], 0))
            chosen = (sums <= places[:, None]).sum(axis=1)
            shares = np.maximum(1 - (sums[rows, chosen] - places) / children[rows, chosen], 0)
            nodes = nodes * _FAN_OUT + chosen
        return nodes

    def weights(self, slots: Array, beta: float) -> Array:
        """(N x probability) to the power of -beta, scaled so that the batch's largest is 1."""
        priorities = self.leaves[slots]
        return np.asarray((priorities.min() / priorities) ** beta)
