"""TD3's fused gradient step on the core. `autograd/td3.py` has the algorithm in torch, and is its reference."""

from collections.abc import Mapping

import numpy as np

from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.core_algorithm import mean
from rollcast.algorithms.off_policy import ReplayBatch
from rollcast.algorithms.twin_critics import CoreTwinCriticAlgorithm
from rollcast.core.functions import tanh
from rollcast.core.mlp import forward, input_gradients
from rollcast.envs.spaces import Array
from rollcast.interfaces import Arrays, UpdateContext
from rollcast.spec.algorithms import TD3Settings


class CoreTD3(CoreTwinCriticAlgorithm):
    settings: TD3Settings
    outputs_per_action = 1

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self.target_actor = self.actor.copy()

    def gradient_step(
        self, batch: ReplayBatch, learning_rate: float, context: UpdateContext, rng: np.random.Generator
    ) -> dict[str, float]:
        metrics = self.train_critics(batch, self.td_targets(batch, self.draw_noise(batch, rng)[1]), context)
        if (self.gradient_steps + 1) % self.settings.policy_delay:
            return metrics
        actions, critic = tanh(forward((self.policy, batch.observations.rows))[0]), self.critics.mlps[0]
        [q_values] = forward((critic, self.critic_inputs(batch.observations, actions)))
        [slopes] = input_gradients((critic, np.ones_like(q_values)))
        gradient = slopes[:, -actions.shape[1] :] * (actions * actions - 1) * self.can_vary
        norm = self.train_actor(gradient, learning_rate, batch, metrics["gradientNorm"])
        self.target.follow(self.critics, self.settings.tau)
        self.target_actor.follow(self.actor, self.settings.tau)
        return metrics | {"policyLoss": -mean(q_values.ravel()), "gradientNorm": norm}

    def td_targets(self, batch: ReplayBatch, noise: Array) -> Array:
        """Returns the target `[B]` of both critics. `noise` is `[B, act]`, and standard normal."""
        limit, following = self.settings.target_noise_clip, batch.next_observations
        actions = tanh(forward((self.target_actor.mlps[0], following.rows))[0])
        actions = (actions + (noise * self.settings.target_noise).clip(-limit, limit)).clip(-1, 1)
        return np.asarray(batch.returns + batch.discounts * np.minimum(*self.q_values(self.target, following, actions)))

    def load_weights(self, weights: Arrays, steps: int) -> None:
        super().load_weights(weights, steps)
        self.target_actor.follow(self.actor)

    def extra_arrays(self) -> Mapping[str, Arrays]:
        return {**super().extra_arrays(), "target_actor": self.target_actor.views()}
