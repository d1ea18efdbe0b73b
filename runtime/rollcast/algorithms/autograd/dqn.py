"""DQN's network and gradient step in torch. `algorithms/dqn.py` has the rest."""

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.algorithms.autograd.base import TensorGroups, TorchAlgorithm
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.dqn import BaseDQN
from rollcast.algorithms.off_policy import ReplayBatch
from rollcast.envs.spaces import Spaces
from rollcast.interfaces import UpdateContext
from rollcast.models.devices import to_numpy
from rollcast.models.mlp import MLP
from rollcast.models.networks import feature_size, make_trunk
from rollcast.models.obs_batch import ObsBatch
from rollcast.models.optimizer import Adam
from rollcast.models.target_network import TargetNetwork
from rollcast.models.trunk import encode
from rollcast.spec.algorithms import DQNSettings
from rollcast.spec.network import Network


class QNetwork(nn.Module):
    """Gives the Q value of each discrete action.

    If it is dueling, `policy` gives the advantages and `critic` the state's value. Either way, `policy` alone acts.
    """

    def __init__(self, spaces: Spaces, network: Network, dueling: bool, generator: torch.Generator) -> None:
        super().__init__()
        self.trunk = make_trunk(spaces, network, generator)
        self.policy = MLP(feature_size(spaces, self.trunk), network, spaces.action.size, None, generator)
        self.critic = MLP(feature_size(spaces, self.trunk), network, 1, None, generator) if dueling else None

    def forward(self, observations: ObsBatch) -> Tensor:
        """Returns Q values `[B, actions]`. Those of masked actions are very low."""
        features = encode(self.trunk, observations).rows
        q_values = self.policy.forward(features)
        if self.critic is not None:
            q_values = self.critic.forward(features) + q_values - q_values.mean(1, keepdim=True)
        return observations.masked(q_values)


class DQN(BaseDQN, TorchAlgorithm):
    settings: DQNSettings
    networks: QNetwork

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        q_network = QNetwork(self.spaces, config.training.network, self.settings.dueling, self.init_generator)
        self.networks = q_network.to(self.dist.device)
        self.target = TargetNetwork(self.networks)
        self.optimizer = Adam(self.networks, self.dist)

    def update_target(self) -> None:
        self.target.hard_update()

    def gradient_step(
        self, batch: ReplayBatch, learning_rate: float, context: UpdateContext, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        settings, tensor, targets = self.settings, self.dist.tensor, self.td_targets(batch)
        q_values = self.networks.forward(batch.observations).gather(1, tensor(batch.actions)[:, None]).squeeze(1)
        losses = nn.functional.smooth_l1_loss(q_values, targets, reduction="none")
        if self.replay.priorities:
            losses = losses * self.reprioritize(batch, to_numpy(q_values.detach() - targets), context)
        loss = losses.mean()
        gradient_norm = self.optimizer.minimize(loss, learning_rate, settings.max_grad_norm, batch.batch_fraction)
        return {"valueLoss": loss.detach(), "meanQ": q_values.detach().mean(), "gradientNorm": gradient_norm}

    def td_targets(self, batch: ReplayBatch) -> Tensor:
        """Returns the target `[B]` of each transition's Q value."""
        with torch.no_grad():
            next_q = self.target.module.forward(batch.next_observations)
            choosing_q = self.networks.forward(batch.next_observations) if self.settings.double else next_q
            next_values = next_q.gather(1, choosing_q.argmax(1, keepdim=True)).squeeze(1)
        return torch.add(batch.returns, batch.discounts * next_values)

    def extra_tensors(self) -> TensorGroups:
        return {"adam": self.optimizer.state_dict(), "target": self.target.module.state_dict()}
