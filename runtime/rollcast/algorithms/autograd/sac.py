"""SAC's gradient step in torch. `algorithms/sac.py` has the rest."""

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.algorithms.autograd.base import Loss, TensorGroups
from rollcast.algorithms.autograd.twin_critics import TorchTwinCriticAlgorithm, TwinCriticBatch
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.off_policy import ReplayBatch
from rollcast.algorithms.sac import BaseSAC
from rollcast.interfaces import UpdateContext
from rollcast.models.q_networks import SquashedGaussianActor
from rollcast.spec.schedules import value_at


class SAC(BaseSAC, TorchTwinCriticAlgorithm):
    """SAC in torch. A subclass may override `critic_loss`, `actor_loss` and `td_targets`."""

    actor_class = SquashedGaussianActor
    actor: SquashedGaussianActor

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self.temperature = nn.ParameterDict({"log": nn.Parameter(torch.zeros(1))}).to(self.dist.device)
        """The logarithm of alpha, the entropy coefficient."""
        self.temperature_optimizer = self.adam(self.temperature, decay=False)

    def gradient_step(
        self, batch: ReplayBatch, learning_rate: float, context: UpdateContext, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        prepared, fraction = self.prepare(batch, rng), batch.batch_fraction
        metrics = self.train_critics(prepared, fraction, context)
        metrics |= self.train_actor(prepared, learning_rate, fraction, context, metrics["gradientNorm"])
        if self.settings.entropy_coefficient is None:  # The gradient of log alpha is the entropy less its target.
            gradient = self.needed_metric(metrics, "entropy", "learning the entropy coefficient") - self.target_entropy
            self.temperature_optimizer.step(gradient.reshape(1), learning_rate, batch_fraction=fraction)
        self.target.soft_update(self.settings.tau)
        return metrics

    def alpha(self, context: UpdateContext) -> Tensor:
        """Returns the weight of the entropy bonus, whether it is learned or fixed."""
        learned, fixed = self.temperature["log"].detach().exp().squeeze(), self.settings.entropy_coefficient
        return learned if fixed is None else torch.full_like(learned, value_at(fixed, context.progress))

    def td_targets(self, batch: TwinCriticBatch, context: UpdateContext) -> Tensor:
        """The actor samples the next action, and the lower target critic values it, with an entropy bonus."""
        actions, log_probs = self.actor.forward(self.critics.encode(batch.next_observations), batch.next_noise)
        next_q = self.target.module.forward(batch.next_observations, actions).amin(1)
        return batch.returns + batch.discounts * (next_q - self.alpha(context) * log_probs)

    def actor_loss(self, batch: TwinCriticBatch, context: UpdateContext) -> Loss:
        """The actor raises its entropy, and the lower critic's value of its actions."""
        alpha, (actions, log_probs) = self.alpha(context), self.actor.forward(batch.encoded, batch.noise)
        loss = (alpha * log_probs - self.critics.forward(batch.encoded, actions).amin(1)).mean()
        entropy, std = -log_probs.detach().mean(), self.actor.mean_std
        return loss, {"policyLoss": loss, "entropy": entropy, "entropyCoefficient": alpha, "actionStd": std}

    def extra_tensors(self) -> TensorGroups:
        own = {"temperature": self.temperature.state_dict(), "adam.weight": self.temperature_optimizer.state_dict()}
        return {**super().extra_tensors(), **own}
