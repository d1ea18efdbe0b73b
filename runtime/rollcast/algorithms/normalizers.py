"""Clipping and running normalization of observations and rewards.

The statistics are float64, so that a large offset costs no precision.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rollcast import job_warnings
from rollcast.algorithms.trajectories import concatenate
from rollcast.envs.spaces import Array, Spaces
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Arrays, State
from rollcast.policies.preprocessing import VARIANCE_EPSILON, std_of
from rollcast.policies.weights import add_prefix
from rollcast.spec.training import RewardClip, Training


class RunningMeanStd:
    """The mean and the variance of each column, over all the rows that it has been given."""

    def __init__(self, size: int) -> None:
        self.arrays = {"count": np.zeros(1), "mean": np.zeros(size), "variance": np.ones(size)}

    @property
    def std(self) -> Array:
        """The standard deviation `[size]`. It is never 0."""
        return std_of(self.arrays["variance"])

    def update(self, rows: Array) -> None:
        """Adds rows `[B, size]`."""
        rows, old = rows.astype(np.float64), self.arrays
        count = old["count"] + len(rows)
        share, shift = len(rows) / count, rows.mean(axis=0) - old["mean"]
        variance = (1 - share) * old["variance"] + share * rows.var(axis=0) + share * (1 - share) * shift**2
        self.arrays = old | {"count": count, "mean": old["mean"] + share * shift, "variance": variance}

    def set(self, count: int, mean: Array, std: Array) -> None:
        """Replaces the statistics with those of `count` rows that had this mean and standard deviation."""
        variance = np.maximum(std**2 - VARIANCE_EPSILON, 0)
        self.arrays |= {"count": np.array([float(count)]), "mean": mean.copy(), "variance": variance}


class RewardScaler(RunningMeanStd):
    """Divides rewards by the standard deviation of the discounted return so far."""

    def __init__(self, columns: int) -> None:
        super().__init__(1)
        self.arrays["running"] = np.zeros(columns)  # The discounted return of each column's open episode.

    def add(self, trajectory: Trajectory, gamma: float) -> None:
        """Adds the discounted return at each step of a trajectory to the statistics."""
        kept, valid = self.arrays["running"].copy(), trajectory.valid
        running = np.where(trajectory.restarted, 0.0, kept[trajectory.columns])
        returns = np.empty_like(trajectory.rewards)
        for step, rewards in enumerate(trajectory.rewards):
            returns[step] = running * gamma + rewards
            running = np.where(trajectory.done[step], 0.0, np.where(valid[step], returns[step], running))
        self.update(returns[valid][:, None])
        kept[trajectory.columns] = running
        self.arrays["running"] = kept

    def scale(self, rewards: Array, limit: float) -> Array:
        """Returns rewards of the same shape, scaled and then clipped to `limit`."""
        return np.asarray(np.minimum(np.maximum(rewards / self.std, -limit), limit))


def clip_rewards(rewards: Array, clip: RewardClip) -> Array:
    """Applies the job's `rewardClip`."""
    return np.asarray(np.sign(rewards) if clip.sign else np.clip(rewards, clip.min, clip.max))


class Normalizer:
    """Carries out the job's `normalize` and `rewardClip` for one policy, and owns the statistics."""

    def __init__(self, training: Training, spaces: Spaces, columns: int) -> None:
        self._normalize, self._clip = training.normalize, training.effective_reward_clip
        self._spaces, self._gamma = spaces, training.algorithm.settings.gamma
        self._rewards, self._inputs = RewardScaler(columns), {"": RunningMeanStd(spaces.observation.size)}
        """The statistics of the observation, and of any inputs that only the critic has, by their names' prefix."""
        self._inputs |= {"critic_": RunningMeanStd(spaces.critic_size)} if spaces.critic else {}
        self._by_prefix = {f"{owner}observations.": one for owner, one in self._inputs.items()}
        self._by_prefix["rewards."] = self._rewards

    def clip_rewards(self, trajectories: Sequence[Trajectory]) -> Sequence[Trajectory]:
        """Returns the trajectories with their rewards clipped, if the job asks for that."""
        if self._clip is None:
            return trajectories
        return [replace(one, rewards=clip_rewards(one.rewards, self._clip)) for one in trajectories]

    def update(self, trajectories: Sequence[Trajectory]) -> None:
        """Adds the observations and rewards of some trajectories, each of which has steps, to the statistics."""
        if not (trajectories and (self._normalize.observations or self._normalize.rewards)):
            return
        trajectory = concatenate(trajectories)
        if self._normalize.observations:
            packed = trajectory.observations[:-1][trajectory.valid]
            for owner, statistics in self._inputs.items():
                statistics.update(self._spaces.flatten_critic(packed) if owner else self._spaces.flatten(packed))
        if self._normalize.rewards:
            self._rewards.add(trajectory, self._gamma)
            if np.abs(trajectory.rewards).max() > (limit := self._normalize.reward_limit) * self._rewards.std[0]:
                job_warnings.warn(
                    f"normalize.rewards has clipped a reward to {limit:g} standard deviations of the return. If rare "
                    "large rewards matter, raise spec.training.normalize.rewardLimit"
                )

    def scale_rewards(self, rewards: Array) -> Array:
        """Returns the rewards scaled, if the job asks for that."""
        return self._rewards.scale(rewards, self._normalize.reward_limit) if self._normalize.rewards else rewards

    def weights(self) -> Arrays:
        """Returns the arrays with which a policy normalizes its observations. There are none if it does not."""
        found: Arrays = {}
        for owner, one in self._inputs.items() if self._normalize.observations else ():
            found |= {f"{owner}normalizer.mean": one.arrays["mean"], f"{owner}normalizer.std": one.std}
        return found

    def load_weights(self, weights: Arrays, steps: int) -> None:
        """Starts from an earlier policy's `weights()`, as if they came from `steps` observations."""
        for owner, statistics in self._inputs.items() if self._normalize.observations else ():
            statistics.set(steps, weights[f"{owner}normalizer.mean"], weights[f"{owner}normalizer.std"])

    def state_dict(self) -> State:
        groups = (add_prefix(prefix, statistics.arrays) for prefix, statistics in self._by_prefix.items())
        return State(arrays={name: array for group in groups for name, array in group.items()})

    def load_state_dict(self, state: State) -> None:
        for prefix, statistics in self._by_prefix.items():
            statistics.arrays = {name: state.arrays[f"{prefix}{name}"].copy() for name in statistics.arrays}
