"""Twin delayed deep deterministic policy gradient (Fujimoto et al., 2018). `algorithms/td3.py` has its fused step."""

import numpy as np
from torch import Tensor

from rollcast.algorithms.autograd.base import Loss, TensorGroups
from rollcast.algorithms.autograd.twin_critics import TorchTwinCriticAlgorithm, TwinCriticBatch
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.off_policy import ReplayBatch
from rollcast.interfaces import UpdateContext
from rollcast.models.q_networks import DeterministicActor
from rollcast.models.target_network import TargetNetwork
from rollcast.spec.algorithms import TD3Settings


class TD3(TorchTwinCriticAlgorithm):
    """TD3 in torch. A subclass may override `critic_loss`, `actor_loss` and `td_targets`."""

    settings: TD3Settings
    actor_class = DeterministicActor
    actor: DeterministicActor

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self.target_actor = TargetNetwork(self.actor)

    def gradient_step(
        self, batch: ReplayBatch, learning_rate: float, context: UpdateContext, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        prepared, fraction = self.prepare(batch, rng), batch.batch_fraction
        metrics = self.train_critics(prepared, fraction, context)
        if (self.gradient_steps + 1) % self.settings.policy_delay == 0:
            metrics |= self.train_actor(prepared, learning_rate, fraction, context, metrics["gradientNorm"])
            self.target.soft_update(self.settings.tau)
            self.target_actor.soft_update(self.settings.tau)
        return metrics

    def td_targets(self, batch: TwinCriticBatch, context: UpdateContext) -> Tensor:
        """The target actor chooses the next action, noise smooths it, and the lower target critic values it."""
        limit, following = self.settings.target_noise_clip, self.target.module.encode(batch.next_observations)
        noise = (batch.next_noise * self.settings.target_noise).clamp(-limit, limit)
        actions = (self.target_actor.module.forward(following) + noise).clamp(-1, 1)
        return batch.returns + batch.discounts * self.target.module.forward(following, actions).amin(1)

    def actor_loss(self, batch: TwinCriticBatch, context: UpdateContext) -> Loss:
        """The actor raises the first critic's value of its actions."""
        loss = -self.critics.forward(batch.encoded, self.actor.forward(batch.encoded))[:, 0].mean()
        return loss, {"policyLoss": loss}

    def extra_tensors(self) -> TensorGroups:
        return {**super().extra_tensors(), "target_actor": self.target_actor.module.state_dict()}
