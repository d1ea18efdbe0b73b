"""IMPALA's gradient step in torch. `algorithms/impala.py` has the rest."""

import torch
from torch import Tensor

from rollcast.algorithms.autograd.base import TensorGroups, TorchOnPolicyAlgorithm
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.impala import BaseIMPALA
from rollcast.algorithms.on_policy import OnPolicyBatch
from rollcast.interfaces import UpdateContext
from rollcast.models.devices import to_numpy
from rollcast.models.optimizer import Adam
from rollcast.spec.algorithms import IMPALASettings, value_at


class IMPALA(BaseIMPALA, TorchOnPolicyAlgorithm):
    settings: IMPALASettings

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self.optimizer = Adam(self.networks, self.dist)

    def gradient_step(self, batch: OnPolicyBatch, learning_rate: float, context: UpdateContext) -> dict[str, Tensor]:
        loss, metrics = self.loss(batch, context)
        gradient_norm = self.optimizer.minimize(loss, learning_rate, self.settings.max_grad_norm, batch.batch_fraction)
        return metrics | {"gradientNorm": gradient_norm}

    def loss(self, batch: OnPolicyBatch, context: UpdateContext) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns the loss of one batch of rollouts, and its metrics."""
        settings, actions = self.settings, self.tensor(batch.trajectory.actions[batch.trajectory.valid])
        entropy_coefficient = value_at(settings.entropy_coefficient, context.progress)

        observations = self.networks.encode(batch.observations)
        log_probs, entropy = self.networks.evaluate_actions(observations, actions)
        targets, advantages = self.targets_and_advantages(batch, to_numpy(log_probs))
        policy_loss = -(log_probs * advantages).mean()
        value_loss = torch.nn.functional.mse_loss(self.networks.values(observations), targets)
        loss = policy_loss + settings.value_coefficient * value_loss - entropy_coefficient * entropy
        return loss, {"policyLoss": policy_loss.detach(), "valueLoss": value_loss.detach(), "entropy": entropy.detach()}

    def extra_tensors(self) -> TensorGroups:
        return {"adam": self.optimizer.state_dict()}
