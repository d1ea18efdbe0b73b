"""What PPO, IMPALA and a user's own algorithm share: an actor-critic that learns from fresh trajectories."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from rollcast.algorithms.base import AlgorithmConfig, TorchAlgorithm
from rollcast.algorithms.sequences import split_sequences
from rollcast.algorithms.trajectories import concatenate, count_transitions
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.models.devices import to_numpy
from rollcast.models.networks import ActorCritic
from rollcast.models.obs_batch import ObsBatch, Sequences
from rollcast.spec.algorithms import OnPolicySettings


class OnPolicyBatch(NamedTuple):
    """One learner's trajectories, joined, with the critic's values of their observations."""

    trajectory: Trajectory
    """Its rewards are clipped and scaled as the job says."""
    observations: ObsBatch
    """A row for each transition, in the order of `trajectory.actions[trajectory.valid]`."""
    values: Array
    """`[T + 1, B]`: the value of each of `trajectory.observations`."""
    final_values: Array
    """`[K]`: the value of each of the K `trajectory.final_observations`."""
    batch_fraction: float
    """This learner's fraction of all learners' transitions. At 0 it contributes a zero gradient."""


class OnPolicyAlgorithm(TorchAlgorithm):
    """The base of algorithms that train an `ActorCritic`. A subclass's `train` starts from `make_batch`."""

    settings: OnPolicySettings
    networks: ActorCritic

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        network, log_std = config.training.network, self.settings.initial_log_std
        self.networks = ActorCritic(self.spaces, network, log_std, self.init_generator).to(self.dist.device)

    def make_batch(self, trajectories: Sequence[Trajectory]) -> OnPolicyBatch:
        """Updates the normalizer with all the trajectories, and returns those that fall to this learner as a batch."""
        self.normalizer.update(trajectories)
        dist, own = self.dist, self.dist.local_part(trajectories)
        trajectory = concatenate(own or trajectories[:1])
        packed = trajectory.observations.reshape(-1, *self.spaces.packed_shape)
        observations = self.obs_batch(np.concatenate([packed, trajectory.final_observations]))
        if trajectory.recurrent_state is not None:
            observations = observations._replace(sequences=Sequences(*map(dist.tensor, split_sequences(trajectory))))
        with torch.no_grad():
            values, final_values = np.split(to_numpy(self.networks.values(observations)).astype(float), [len(packed)])
        return OnPolicyBatch(
            replace(trajectory, rewards=self.normalizer.scale_rewards(trajectory.rewards)),
            observations.select(dist.tensor(np.flatnonzero(trajectory.valid))),
            values.reshape(trajectory.observations.shape[:2]),
            final_values,
            count_transitions(own) / count_transitions(trajectories),
        )
