"""PPO's gradient step in torch. `algorithms/ppo.py` has the rest."""

import torch
from torch import Tensor

from rollcast.algorithms.autograd.base import Loss, TorchOnPolicyAlgorithm
from rollcast.algorithms.ppo import BasePPO, PPOSamples
from rollcast.interfaces import UpdateContext
from rollcast.spec.algorithms import PPOSettings
from rollcast.spec.schedules import value_at


class PPO(BasePPO, TorchOnPolicyAlgorithm):
    """PPO in torch. A subclass may override `loss`."""

    settings: PPOSettings

    def gradient_step(
        self, samples: PPOSamples, learning_rate: float, batch_fraction: float, context: UpdateContext
    ) -> dict[str, Tensor]:
        loss = self.loss(samples, context)
        return self.minimize(self.optimizer, loss, learning_rate, self.settings.max_grad_norm, batch_fraction)

    def loss(self, samples: PPOSamples, context: UpdateContext) -> Loss:
        """Returns the loss of one minibatch, and its metrics."""
        clip_range = value_at(self.settings.clip_range, context.progress)
        entropy_coefficient = value_at(self.settings.entropy_coefficient, context.progress)

        observations = self.networks.encode(samples.observations)
        log_probs, entropy = self.networks.evaluate_actions(observations, samples.actions)
        log_ratio = log_probs - samples.old_log_probs
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
        policy_loss = -torch.minimum(ratio * samples.advantages, clipped * samples.advantages).mean()
        values = self.networks.values(observations)
        if self.settings.value_clip_range is not None:
            limit = value_at(self.settings.value_clip_range, context.progress)
            values = samples.old_values + (values - samples.old_values).clamp(-limit, limit)
        value_loss = torch.nn.functional.mse_loss(values, samples.returns)
        loss = policy_loss + self.settings.value_coefficient * value_loss
        if entropy_coefficient:
            loss = loss - entropy_coefficient * entropy

        with torch.no_grad():
            return loss, {
                "policyLoss": policy_loss,
                "valueLoss": value_loss,
                "entropy": entropy,
                "approximateKl": (ratio - 1 - log_ratio).mean(),
                "clipFraction": (ratio != clipped).float().mean(),
            }
