"""Deep Q-learning (Mnih et al., 2015), with its double, dueling, n-step and prioritized forms."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.algorithms.base import AlgorithmConfig, TensorGroups
from rollcast.algorithms.off_policy import OffPolicyAlgorithm, ReplayBatch
from rollcast.envs.spaces import Spaces
from rollcast.envs.trajectory import Trajectory
from rollcast.errors import UnfixableError
from rollcast.interfaces import Metrics, UpdateContext
from rollcast.models.devices import to_numpy
from rollcast.models.mlp import MLP
from rollcast.models.networks import feature_size, make_trunk
from rollcast.models.obs_batch import ObsBatch
from rollcast.models.optimizer import Adam
from rollcast.models.target_network import TargetNetwork
from rollcast.models.trunk import encode
from rollcast.spec.algorithms import DQNSettings, value_at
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


class DQN(OffPolicyAlgorithm):
    """Fits Q values to n-step targets with the Huber loss, and copies the target network at fixed steps."""

    settings: DQNSettings
    networks: QNetwork

    def __init__(self, config: AlgorithmConfig) -> None:
        group, settings = config.group, config.training.algorithm.settings
        if not group.spaces.action.discrete:
            raise UnfixableError(f"dqn needs Discrete actions; {group.name} has {group.spaces.action}. Try sac or ppo")
        assert isinstance(settings, DQNSettings)
        super().__init__(config, n_step=settings.n_step, prioritized=settings.prioritized)
        q_network = QNetwork(self.spaces, config.training.network, settings.dueling, self.init_generator)
        self.networks = q_network.to(self.dist.device)
        self.target = TargetNetwork(self.networks)
        self.optimizer = Adam(self.networks, self.dist)

    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        every = self.settings.target_update_steps
        if context.steps_after // every > context.steps_before // every:
            self.target.hard_update()
        return super().train(trajectories, context)

    def gradient_step(
        self, batch: ReplayBatch, learning_rate: float, context: UpdateContext, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        settings, tensor, targets = self.settings, self.dist.tensor, self.td_targets(batch)
        q_values = self.networks.forward(batch.observations).gather(1, tensor(batch.actions)[:, None]).squeeze(1)
        losses = nn.functional.smooth_l1_loss(q_values, targets, reduction="none")
        if priorities := self.replay.priorities:
            beta = min(value_at(settings.importance_exponent, context.progress), 1)
            losses = losses * tensor(priorities.importance_weights(batch.slots, beta)[batch.rows])
            td_errors = np.zeros(len(batch.slots))
            td_errors[batch.rows] = to_numpy(q_values.detach() - targets) if batch.batch_fraction else 0
            priorities.update(batch.slots, self.dist.all_reduce_array(td_errors), settings.priority_exponent)
        loss = losses.mean()
        self.optimizer.minimize(loss, learning_rate, settings.max_grad_norm, batch.batch_fraction)
        return {"valueLoss": loss.detach(), "meanQ": q_values.detach().mean()}

    def td_targets(self, batch: ReplayBatch) -> Tensor:
        """Returns the target `[B]` of each transition's Q value."""
        with torch.no_grad():
            next_q = self.target.module.forward(batch.next_observations)
            choosing_q = self.networks.forward(batch.next_observations) if self.settings.double else next_q
            return batch.returns + batch.discounts * next_q.gather(1, choosing_q.argmax(1, keepdim=True)).squeeze(1)

    def extra_tensors(self) -> TensorGroups:
        return {"adam": self.optimizer.state_dict(), "target": self.target.module.state_dict()}
