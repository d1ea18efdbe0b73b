"""SAC's actor and gradient step in torch. `algorithms/sac.py` has the rest."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.algorithms.autograd.base import TensorGroups, TorchAlgorithm
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.off_policy import ReplayBatch
from rollcast.algorithms.sac import BaseSAC
from rollcast.envs.spaces import Spaces
from rollcast.interfaces import UpdateContext
from rollcast.models.mlp import MLP
from rollcast.models.networks import TwinCritics, feature_size, make_trunk, pinned_dimensions
from rollcast.models.obs_batch import ObsBatch
from rollcast.models.optimizer import Adam
from rollcast.models.target_network import TargetNetwork
from rollcast.models.trunk import Trunk
from rollcast.policies.heads import LOG_STD_BOUNDS, unscale_actions
from rollcast.spec.algorithms import SACSettings
from rollcast.spec.network import Network


class SquashedGaussianActor(nn.Module):
    """Gives actions from -1 to 1: the tanh of a Gaussian whose mean and deviation depend on the observation."""

    pinned: Tensor | None
    mean_std: Tensor
    """The mean standard deviation in the latest call, before the tanh."""

    def __init__(
        self, spaces: Spaces, network: Network, generator: torch.Generator, trunk: Trunk | None = None
    ) -> None:
        """`trunk` only sets the input width. It belongs to the critics, who alone train it (Yarats et al., 2019)."""
        super().__init__()
        self.policy = MLP(feature_size(spaces, trunk), network, 2 * spaces.action.size, None, generator)
        self.register_buffer("pinned", pinned_dimensions(spaces), persistent=False)

    def forward(self, encoded: ObsBatch, noise: Tensor) -> tuple[Tensor, Tensor]:
        """From standard normal noise `[B, act]`, returns actions `[B, act]` and their log probabilities `[B]`."""
        means, log_std = self.policy.forward(encoded.rows).chunk(2, 1)
        log_std = log_std.clamp(*LOG_STD_BOUNDS)
        unsquashed = torch.addcmul(means, noise, std := log_std.exp())
        self.mean_std = std.detach().mean()
        # The slope of tanh is 4 / (2 cosh)^2. This is half of log(2 cosh), computed without overflow.
        half_log_cosh = torch.sub(nn.functional.softplus(unsquashed, beta=2), unsquashed, alpha=0.5)
        constant = noise.square().mul_(0.5).add_(0.5 * math.log(2 * math.pi) + math.log(4))
        surprises = torch.sub(log_std + constant, half_log_cosh, alpha=4)
        if self.pinned is not None:  # A dimension that has one value has no entropy.
            surprises = surprises.masked_fill(self.pinned, 0)
        return unsquashed.tanh(), -surprises.sum(1)


class SAC(BaseSAC, TorchAlgorithm):
    settings: SACSettings

    def __init__(self, config: AlgorithmConfig) -> None:
        spaces, network, device = config.group.spaces, config.training.network, config.dist.device
        super().__init__(config)
        trunk = make_trunk(spaces, network, self.init_generator)
        self.actor = SquashedGaussianActor(spaces, network, self.init_generator, trunk).to(device)
        self.critics = TwinCritics(spaces, network, self.init_generator, trunk).to(device)
        self.target = TargetNetwork(self.critics)
        self.temperature = nn.ParameterDict({"log": nn.Parameter(torch.zeros(1))}).to(device)
        """The logarithm of alpha, the entropy coefficient."""
        self.networks = nn.ModuleDict(dict([*self.actor.named_children(), *self.critics.named_children()]))
        self.actor_optimizer = Adam(self.actor, self.dist)
        self.critic_optimizer = Adam(self.critics, self.dist)
        self.temperature_optimizer = Adam(self.temperature, self.dist)

    def gradient_step(
        self, batch: ReplayBatch, learning_rate: float, context: UpdateContext, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        space, tensor = self.spaces.action, self.dist.tensor
        noise, next_noise = self.draw_noise(batch, rng)
        alpha = self.temperature["log"].detach().exp().squeeze()

        targets = self.td_targets(batch, alpha, next_noise)
        encoded = self.critics.encode(batch.observations)
        q_values = self.critics.forward(encoded, tensor(unscale_actions(space, batch.actions)))
        value_loss = (q_values - targets[:, None]).square().mean()
        critics_norm = self.critic_optimizer.minimize(value_loss, learning_rate, batch_fraction=batch.batch_fraction)

        encoded = encoded.detached()
        actions, log_probs = self.actor.forward(encoded, noise)
        policy_loss = (alpha * log_probs - self.critics.forward(encoded, actions).amin(1)).mean()
        actor_norm = self.actor_optimizer.minimize(policy_loss, learning_rate, batch_fraction=batch.batch_fraction)

        # The gradient of log alpha is the entropy less its target.
        entropy = -log_probs.detach().mean()
        self.temperature_optimizer.step(
            (entropy - self.target_entropy).reshape(1), learning_rate, batch_fraction=batch.batch_fraction
        )

        self.target.soft_update(self.settings.tau)
        return {
            "policyLoss": policy_loss.detach(),
            "valueLoss": value_loss.detach(),
            "entropy": entropy,
            "entropyCoefficient": alpha,
            "meanQ": q_values.detach().mean(),
            "gradientNorm": torch.hypot(critics_norm, actor_norm),
            "actionStd": self.actor.mean_std,
        }

    def td_targets(self, batch: ReplayBatch, alpha: Tensor, noise: Tensor) -> Tensor:
        """Returns the target `[B]` of both critics. `noise` is `[B, act]`, and samples the next actions."""
        with torch.no_grad():
            next_actions, next_log_probs = self.actor.forward(self.critics.encode(batch.next_observations), noise)
            next_q = self.target.module.forward(batch.next_observations, next_actions).amin(1)
            return torch.add(batch.returns, batch.discounts * (next_q - alpha * next_log_probs))

    def extra_tensors(self) -> TensorGroups:
        return {
            "target": self.target.module.state_dict(),
            "temperature": self.temperature.state_dict(),
            "adam.actor": self.actor_optimizer.state_dict(),
            "adam.critics": self.critic_optimizer.state_dict(),
            "adam.weight": self.temperature_optimizer.state_dict(),
        }
