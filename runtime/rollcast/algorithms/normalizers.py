"""Running statistics of observations and rewards. They are float64, so that a large offset costs no precision."""

import numpy as np

from rollcast.envs.spaces import Array

CLIP = 10.0
_EPSILON = 1e-8


def standardize(rows: Array, mean: Array, std: Array) -> Array:
    return np.asarray(np.minimum(np.maximum((rows - mean) / std, -CLIP), CLIP))


class Moments:
    """The mean and variance of all rows so far."""

    def __init__(self, size: int) -> None:
        self.state = {"count": np.zeros(1), "mean": np.zeros(size), "variance": np.ones(size)}

    @property
    def std(self) -> Array:
        return np.sqrt(self.state["variance"] + _EPSILON)

    def update(self, rows: Array) -> None:
        rows, old = rows.astype(np.float64), self.state
        count = old["count"] + len(rows)
        share, shift = len(rows) / count, rows.mean(axis=0) - old["mean"]
        variance = (1 - share) * old["variance"] + share * rows.var(axis=0) + share * (1 - share) * shift**2
        self.state = {"count": count, "mean": old["mean"] + share * shift, "variance": variance}


class RewardScaler(Moments):
    """Divides rewards by the standard deviation of the discounted return."""

    def __init__(self, envs: int) -> None:
        super().__init__(1)
        self.state["running"] = np.zeros(envs)

    def scale(self, rewards: Array, ended: Array, restarted: Array, gamma: float) -> Array:
        """Learns from a round's rewards, indexed by step and environment, and returns them scaled."""
        running, returns = np.where(restarted, 0.0, self.state["running"]), np.empty_like(rewards)
        for step in range(len(rewards)):
            returns[step] = running * gamma + rewards[step]
            running = np.where(ended[step], 0.0, returns[step])
        self.update(returns.reshape(-1, 1))
        self.state["running"] = running
        return standardize(rewards, np.zeros(1), self.std)
