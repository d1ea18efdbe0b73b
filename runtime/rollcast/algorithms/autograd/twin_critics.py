"""What SAC and TD3 share in torch: their networks, the critics' loss, and the steps of both optimizers."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.algorithms.autograd.base import Loss, TensorGroups, TorchAlgorithm
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.off_policy import ReplayBatch
from rollcast.algorithms.twin_critics import TwinCriticAlgorithm
from rollcast.interfaces import UpdateContext
from rollcast.models.networks import make_trunk
from rollcast.models.obs_batch import ObsBatch
from rollcast.models.q_networks import DeterministicActor, SquashedGaussianActor, TwinCritics
from rollcast.models.target_network import TargetNetwork


class TwinCriticBatch(NamedTuple):
    """The B transitions that the losses of SAC and TD3 get."""

    observations: ObsBatch
    encoded: ObsBatch
    """The observations after the trunk. In `actor_loss` they are detached, because only the critics train the trunk."""
    actions: Tensor
    """`[B, act]`, with the bounds mapped to -1 and 1."""
    returns: Tensor
    """`[B]`: the discounted sum of up to `nStep` rewards, clipped and scaled as the job says."""
    next_observations: ObsBatch
    """Where those steps led."""
    discounts: Tensor
    """`[B]`: gamma to the power of the number of steps, or 0 if they led to a terminal state."""
    noise: Tensor
    """`[B, act]`: standard normal numbers for sampling actions."""
    next_noise: Tensor
    """The same, for the next actions."""


class TorchTwinCriticAlgorithm(TwinCriticAlgorithm, TorchAlgorithm):
    """A subclass names its `actor_class`, and its `gradient_step` calls `train_critics` and `train_actor`."""

    actor_class: type[DeterministicActor] | type[SquashedGaussianActor]

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        spaces, network, device = self.spaces, config.training.network, self.dist.device
        trunk = make_trunk(spaces, network, self.init_generator)
        self.actor = self.actor_class(spaces, network, self.init_generator, trunk).to(device)
        self.critics = TwinCritics(spaces, network, self.init_generator, trunk).to(device)
        """Call it with observations and actions to get both critics' Q values `[B, 2]`. It owns any trunk."""
        self.target = TargetNetwork(self.critics)
        """Its `module` is the critics' target network."""
        self.networks = nn.ModuleDict(dict([*self.actor.named_children(), *self.critics.named_children()]))
        self.actor_optimizer, self.critic_optimizer = self.adam(self.actor), self.adam(self.critics)

    @abstractmethod
    def td_targets(self, batch: TwinCriticBatch, context: UpdateContext) -> Tensor:
        """Returns the target `[B]` of both critics. It is called without gradients."""

    @abstractmethod
    def actor_loss(self, batch: TwinCriticBatch, context: UpdateContext) -> Loss:
        """Returns the actor's loss, and its metrics."""

    def critic_loss(self, batch: TwinCriticBatch, context: UpdateContext) -> Loss:
        """Returns the critics' loss, and its metrics."""
        with torch.no_grad():
            targets = self.td_targets(batch, context)
        q_values = self.critics.forward(batch.encoded, batch.actions)
        loss = (q_values - targets[:, None]).square().mean()
        return loss, {"valueLoss": loss, "meanQ": q_values.detach().mean()}

    def prepare(self, replayed: ReplayBatch, rng: np.random.Generator) -> TwinCriticBatch:
        """Runs the trunk, and draws the step's noise."""
        encoded, (noise, next_noise) = self.critics.encode(replayed.observations), self.draw_noise(replayed, rng)
        return TwinCriticBatch(replayed.observations, encoded, *replayed[1:5], noise, next_noise)

    def train_critics(self, batch: TwinCriticBatch, fraction: float, context: UpdateContext) -> dict[str, Tensor]:
        """Takes one step on `critic_loss`, and returns its metrics."""
        loss = self.critic_loss(batch, context)
        return self.minimize(self.critic_optimizer, loss, self.critic_rate(context), None, fraction)

    def train_actor(
        self,
        batch: TwinCriticBatch,
        learning_rate: float,
        fraction: float,
        context: UpdateContext,
        critics_norm: Tensor,
    ) -> dict[str, Tensor]:
        """Takes one step on `actor_loss`. Returns its metrics, with the norm of all networks' gradient."""
        loss = self.actor_loss(batch._replace(encoded=batch.encoded.detached()), context)
        metrics = self.minimize(self.actor_optimizer, loss, learning_rate, None, fraction)
        return metrics | {"gradientNorm": torch.hypot(critics_norm, metrics["gradientNorm"])}

    def extra_tensors(self) -> TensorGroups:
        return {
            "target": self.target.module.state_dict(),
            "adam.actor": self.actor_optimizer.state_dict(),
            "adam.critics": self.critic_optimizer.state_dict(),
        }
