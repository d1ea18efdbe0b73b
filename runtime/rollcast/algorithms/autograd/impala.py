"""IMPALA's gradient step in torch. `algorithms/impala.py` has the rest."""

import torch
from torch import Tensor

from rollcast.algorithms.autograd.base import Loss, TorchOnPolicyAlgorithm
from rollcast.algorithms.impala import BaseIMPALA
from rollcast.algorithms.on_policy import OnPolicyBatch
from rollcast.interfaces import UpdateContext
from rollcast.models.devices import to_numpy
from rollcast.spec.algorithms import IMPALASettings
from rollcast.spec.schedules import value_at


class IMPALA(BaseIMPALA, TorchOnPolicyAlgorithm):
    """IMPALA in torch. A subclass may override `loss`."""

    settings: IMPALASettings

    def gradient_step(self, batch: OnPolicyBatch, learning_rate: float, context: UpdateContext) -> dict[str, Tensor]:
        loss = self.loss(batch, context)
        return self.minimize(self.optimizer, loss, learning_rate, self.settings.max_grad_norm, batch.batch_fraction)

    def loss(self, batch: OnPolicyBatch, context: UpdateContext) -> Loss:
        """Returns the loss of one batch of rollouts, and its metrics."""
        settings, actions = self.settings, self.tensor(batch.trajectory.actions[batch.trajectory.valid])
        entropy_coefficient = value_at(settings.entropy_coefficient, context.progress)

        observations = self.networks.encode(batch.observations)
        log_probs, entropy = self.networks.evaluate_actions(observations, actions)
        targets, advantages = self.targets_and_advantages(batch, to_numpy(log_probs))
        policy_loss = -(log_probs * advantages).mean()
        value_loss = torch.nn.functional.mse_loss(self.networks.values(observations), targets)
        loss = policy_loss + settings.value_coefficient * value_loss - entropy_coefficient * entropy
        return loss, {"policyLoss": policy_loss, "valueLoss": value_loss, "entropy": entropy}
