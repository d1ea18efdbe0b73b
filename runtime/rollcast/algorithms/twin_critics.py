"""What SAC and TD3 share: an actor that learns from two critics, each of which has a target network."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.core_algorithm import CoreAlgorithm, CoreObsBatch, mean
from rollcast.algorithms.off_policy import OffPolicyAlgorithm, ReplayBatch
from rollcast.core.functions import normal
from rollcast.core.mlp import backward, forward
from rollcast.core.networks import CoreNetworks
from rollcast.envs.spaces import Array
from rollcast.interfaces import Arrays, UpdateContext
from rollcast.spec.algorithm_bases import TwinCriticSettings
from rollcast.spec.schedules import value_at


class TwinCriticAlgorithm(OffPolicyAlgorithm):
    """Its networks take and give actions from -1 to 1."""

    settings: TwinCriticSettings

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self.can_vary = np.not_equal(self.spaces.action.low, self.spaces.action.high)
        """`[act]`: false for each dimension of the action whose bounds are equal."""

    def draw_noise(self, batch: ReplayBatch, rng: np.random.Generator) -> Any:
        """Returns `[2, B, act]`, for the actions and the next actions. Several learners draw as one would."""
        return self.tensor(normal(rng, (2, len(batch.slots), self.spaces.action.size))[:, batch.rows])

    def critic_rate(self, context: UpdateContext) -> float:
        """Returns the critics' learning rate."""
        own = self.settings.critic_learning_rate
        return value_at(self.settings.learning_rate if own is None else own, context.progress)


class CoreTwinCriticAlgorithm(TwinCriticAlgorithm, CoreAlgorithm):
    """The networks on the core. `autograd/twin_critics.py` is their reference."""

    outputs_per_action: int

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        size = self.spaces.action.size
        self.policy = self.policy_mlp(self.outputs_per_action * size)
        self.actor = CoreNetworks({"policy": self.policy})
        self.critics = CoreNetworks({name: self.critic_mlp(actions=size) for name in ("critic", "critic2")})
        self.networks, self.target = [self.actor, self.critics], self.critics.copy()
        self.actor_optimizer, self.critic_optimizer = self.adam(self.actor), self.adam(self.critics)

    def critic_inputs(self, observations: CoreObsBatch, actions: Array) -> Array:
        """The critics have seen only -1 where the action cannot vary, so that is what they get."""
        return np.concatenate([observations.for_critic, np.where(self.can_vary, actions, -1)], axis=1)

    def q_values(self, critics: CoreNetworks, observations: CoreObsBatch, actions: Array) -> Array:
        """Returns `[2, B]`."""
        inputs = self.critic_inputs(observations, actions)
        return np.array(forward(*[(critic, inputs) for critic in critics.mlps]))[..., 0]

    def train_critics(self, batch: ReplayBatch, targets: Array, context: UpdateContext) -> dict[str, float]:
        """Takes one step on the mean squared error of both critics, and returns its metrics."""
        errors = (q_values := self.q_values(self.critics, batch.observations, batch.actions)) - targets
        backward(*zip(self.critics.mlps, errors / len(targets), strict=True))
        norm = self.critic_optimizer.step(self.critic_rate(context), batch_fraction=batch.batch_fraction)
        return {"valueLoss": mean((errors * errors).ravel()), "meanQ": mean(q_values.ravel()), "gradientNorm": norm}

    def train_actor(self, gradient: Array, learning_rate: float, batch: ReplayBatch, critics_norm: float) -> float:
        """Takes one step from the gradient of the policy's outputs. Returns the norm of all networks' gradient."""
        backward((self.policy, gradient / len(gradient)))
        norm = self.actor_optimizer.step(learning_rate, batch_fraction=batch.batch_fraction)
        return float(np.sqrt(critics_norm * critics_norm + norm * norm))

    def load_weights(self, weights: Arrays, steps: int) -> None:
        super().load_weights(weights, steps)
        self.target.follow(self.critics)

    def extra_arrays(self) -> Mapping[str, Arrays]:
        optimizers = {"adam.actor": self.actor_optimizer.views(), "adam.critics": self.critic_optimizer.views()}
        return {"target": self.target.views(), **optimizers}
