"""What PPO, IMPALA and a user's own algorithm share: an actor-critic that learns from fresh trajectories."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rollcast.algorithms.base import BaseAlgorithm
from rollcast.algorithms.trajectories import concatenate, count_transitions
from rollcast.core.functions import exp
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Metrics


class OnPolicyBatch(NamedTuple):
    """One learner's trajectories, joined, with the critic's values of their observations."""

    trajectory: Trajectory
    """Its rewards are clipped and scaled as the job says."""
    observations: Any
    """An `obs_batch` with a row for each transition, in the order of `trajectory.actions[trajectory.valid]`."""
    values: Array
    """`[T + 1, B]`: the value of each of `trajectory.observations`."""
    final_values: Array
    """`[K]`: the value of each of the K `trajectory.final_observations`."""
    batch_fraction: float
    """This learner's fraction of all learners' transitions. At 0 it contributes a zero gradient."""


class OnPolicyAlgorithm(BaseAlgorithm):
    """The base of algorithms that train a policy and a critic. A subclass's `train` starts from `make_batch`."""

    @abstractmethod
    def observations_and_values(self, packed: Array, trajectory: Trajectory) -> tuple[Any, Array]:
        """Takes a trajectory's observations and then its final ones. Returns their `obs_batch`, and their values."""

    def log_stds(self) -> Array | None:
        """Returns the log standard deviation of each continuous action, or None if there are none."""
        return None

    def action_std(self) -> Metrics:
        """Returns the metric of how widely continuous actions are sampled, if there are any."""
        return {} if (log_stds := self.log_stds()) is None else {"actionStd": float(exp(log_stds).mean(dtype=float))}

    def explained_variance(self, targets: Array, errors: Array, batch_fraction: float) -> Metrics:
        """Returns the metric of how well the critic predicted its `targets`, unless they are all the same."""
        both = np.array([targets, errors], float)
        sums = np.concatenate([[len(targets)], np.add.reduce(both, 1), np.add.reduce(both * both, 1)])
        count, *totals = self.dist.all_reduce_array(sums * bool(batch_fraction)).tolist()
        of_targets, of_errors = (totals[i + 2] - totals[i] * totals[i] / count for i in (0, 1))
        return {"explainedVariance": 1 - of_errors / of_targets} if of_targets > 1e-12 * totals[2] else {}

    def make_batch(self, trajectories: Sequence[Trajectory]) -> OnPolicyBatch:
        """Updates the normalizer with all the trajectories, and returns those that fall to this learner as a batch."""
        self.normalizer.update(trajectories)
        own = self.dist.local_part(trajectories)
        trajectory = concatenate(own or trajectories[:1])
        packed = trajectory.observations.reshape(-1, *self.spaces.packed_shape)
        every = np.concatenate([packed, trajectory.final_observations])
        observations, every_value = self.observations_and_values(every, trajectory)
        values, final_values = np.split(every_value.astype(float), [len(packed)])
        return OnPolicyBatch(
            replace(trajectory, rewards=self.normalizer.scale_rewards(trajectory.rewards)),
            observations.select(self.tensor(np.flatnonzero(trajectory.valid))),
            values.reshape(trajectory.observations.shape[:2]),
            final_values,
            count_transitions(own) / count_transitions(trajectories),
        )
