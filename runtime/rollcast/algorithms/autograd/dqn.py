"""DQN's gradient step in torch. `algorithms/dqn.py` has the rest."""

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.algorithms.autograd.base import Loss, TensorGroups, TorchAlgorithm
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.dqn import BaseDQN
from rollcast.algorithms.off_policy import ReplayBatch
from rollcast.errors import UnfixableError
from rollcast.interfaces import UpdateContext
from rollcast.models.devices import to_numpy
from rollcast.models.q_networks import QNetwork
from rollcast.models.target_network import TargetNetwork
from rollcast.spec.algorithms import DQNSettings


class DQN(BaseDQN, TorchAlgorithm):
    """DQN in torch. A subclass may override `loss` and `td_targets`."""

    settings: DQNSettings
    networks: QNetwork

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        q_network = QNetwork(self.spaces, config.training.network, self.settings.dueling, self.init_generator)
        self.networks = q_network.to(self.dist.device)
        self.target = TargetNetwork(self.networks)
        """Its `module` is the target network."""
        self.optimizer, self._weighted = self.adam(self.networks), False

    def update_target(self) -> None:
        self.target.hard_update()

    def gradient_step(
        self, batch: ReplayBatch, learning_rate: float, context: UpdateContext, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        self._weighted = False
        loss = self.loss(batch, context)
        if self.replay.priorities and not self._weighted:
            raise UnfixableError(f"with prioritized replay, the loss of {self.settings.name} must call weighted_mean")
        return self.minimize(self.optimizer, loss, learning_rate, self.settings.max_grad_norm, batch.batch_fraction)

    def loss(self, batch: ReplayBatch, context: UpdateContext) -> Loss:
        """Returns the loss of one batch, and its metrics."""
        with torch.no_grad():
            targets = self.td_targets(batch, context)
        q_values = self.networks.forward(batch.observations).gather(1, batch.actions[:, None]).squeeze(1)
        losses = nn.functional.smooth_l1_loss(q_values, targets, reduction="none")
        loss = self.weighted_mean(losses, q_values.detach() - targets, batch, context)
        return loss, {"valueLoss": loss, "meanQ": q_values.detach().mean()}

    def td_targets(self, batch: ReplayBatch, context: UpdateContext) -> Tensor:
        """Returns the target `[B]` of each transition's Q value. It is called without gradients."""
        next_q = self.target.module.forward(batch.next_observations)
        choosing_q = self.networks.forward(batch.next_observations) if self.settings.double else next_q
        next_values = next_q.gather(1, choosing_q.argmax(1, keepdim=True)).squeeze(1)
        return torch.add(batch.returns, batch.discounts * next_values)

    def weighted_mean(self, losses: Tensor, td_errors: Tensor, batch: ReplayBatch, context: UpdateContext) -> Tensor:
        """Returns the mean of `losses` `[B]`. Prioritized replay weighs them, and makes the errors its priorities."""
        self._weighted = True
        if self.replay.priorities:
            losses = losses * self.reprioritize(batch, to_numpy(td_errors), context)
        return losses.mean()

    def extra_tensors(self) -> TensorGroups:
        return {"adam": self.optimizer.state_dict(), "target": self.target.module.state_dict()}
