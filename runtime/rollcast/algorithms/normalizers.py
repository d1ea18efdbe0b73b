"""Running statistics of observations and rewards. They are float64, so that a large offset costs no precision."""

import numpy as np

from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory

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

    def assume(self, count: int, mean: Array, std: Array) -> None:
        self.state = {
            "count": np.array([float(count)]),
            "mean": mean.copy(),
            "variance": np.maximum(std**2 - _EPSILON, 0),
        }

    def update(self, rows: Array) -> None:
        rows, old = rows.astype(np.float64), self.state
        count = old["count"] + len(rows)
        share, shift = len(rows) / count, rows.mean(axis=0) - old["mean"]
        variance = (1 - share) * old["variance"] + share * rows.var(axis=0) + share * (1 - share) * shift**2
        self.state = {"count": count, "mean": old["mean"] + share * shift, "variance": variance}


class RewardScaler(Moments):
    """The spread of the discounted return, by which rewards are divided."""

    def __init__(self, columns: int) -> None:
        super().__init__(1)
        self.state["running"] = np.zeros(columns)

    def follow(self, track: Trajectory, gamma: float) -> None:
        kept, valid = self.state["running"].copy(), track.valid
        running, returns = np.where(track.restarted, 0.0, kept[track.columns]), np.empty_like(track.rewards)
        for step, rewards in enumerate(track.rewards):
            returns[step] = running * gamma + rewards
            running = np.where(track.done[step], 0.0, np.where(valid[step], returns[step], running))
        self.update(returns[valid][:, None])
        kept[track.columns] = running
        self.state["running"] = kept

    def scale(self, rewards: Array) -> Array:
        return standardize(rewards, np.zeros(1), self.std)
