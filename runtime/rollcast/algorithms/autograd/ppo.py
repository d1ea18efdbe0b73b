"""PPO's gradient step in torch. `algorithms/ppo.py` has the rest."""

import torch
from torch import Tensor

from rollcast.algorithms.autograd.base import TensorGroups, TorchOnPolicyAlgorithm
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.ppo import BasePPO, PPOSamples
from rollcast.interfaces import UpdateContext
from rollcast.models.optimizer import Adam
from rollcast.spec.algorithms import PPOSettings, value_at


class PPO(BasePPO, TorchOnPolicyAlgorithm):
    settings: PPOSettings

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self.optimizer = Adam(self.networks, self.dist)

    def gradient_step(
        self, samples: PPOSamples, learning_rate: float, batch_fraction: float, context: UpdateContext
    ) -> dict[str, Tensor]:
        loss, metrics = self.loss(samples, context)
        gradient_norm = self.optimizer.minimize(loss, learning_rate, self.settings.max_grad_norm, batch_fraction)
        return metrics | {"gradientNorm": gradient_norm}

    def loss(self, samples: PPOSamples, context: UpdateContext) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns the loss of one minibatch, and its metrics."""
        clip_range = value_at(self.settings.clip_range, context.progress)
        entropy_coefficient = value_at(self.settings.entropy_coefficient, context.progress)

        observations = self.networks.encode(samples.observations)
        log_probs, entropy = self.networks.evaluate_actions(observations, samples.actions)
        log_ratio = log_probs - samples.old_log_probs
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
        policy_loss = -torch.minimum(ratio * samples.advantages, clipped * samples.advantages).mean()
        value_loss = torch.nn.functional.mse_loss(self.networks.values(observations), samples.returns)
        loss = policy_loss + self.settings.value_coefficient * value_loss
        if entropy_coefficient:
            loss = loss - entropy_coefficient * entropy

        with torch.no_grad():
            return loss, {
                "policyLoss": policy_loss.detach(),
                "valueLoss": value_loss.detach(),
                "entropy": entropy.detach(),
                "approximateKl": (ratio - 1 - log_ratio).mean(),
                "clipFraction": (ratio != clipped).float().mean(),
            }

    def extra_tensors(self) -> TensorGroups:
        return {"adam": self.optimizer.state_dict()}
