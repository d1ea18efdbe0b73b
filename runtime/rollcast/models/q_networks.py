"""The networks of the algorithms that learn Q values: DQN, SAC, TD3, and a user's own with one of their heads."""

import math

import torch
from torch import Tensor, nn

from rollcast.envs.spaces import Spaces
from rollcast.models.mlp import MLP
from rollcast.models.networks import PolicyNetwork, feature_size, make_trunk
from rollcast.models.obs_batch import ObsBatch
from rollcast.models.trunk import Trunk
from rollcast.policies.heads import LOG_STD_BOUNDS
from rollcast.spec.network import Network


class QNetwork(PolicyNetwork):
    """The network of DQN, and of a `CustomAlgorithm` with the head `epsilonGreedy`. Rollcast makes the instance.

    If it is dueling, `policy` gives the advantages and `critic` the state's value. Either way, `policy` alone acts.
    """

    def __init__(self, spaces: Spaces, network: Network, dueling: bool, generator: torch.Generator) -> None:
        super().__init__(spaces, make_trunk(spaces, network, generator))
        self.policy = MLP(self.feature_size, network, spaces.action.size, None, generator)
        self.critic = MLP(self.feature_size, network.for_critic(), 1, None, generator) if dueling else None

    def forward(self, observations: ObsBatch) -> Tensor:
        """Returns Q values `[B, actions]`. Those of masked actions are very low."""
        features = self.encode(observations).rows
        q_values = self.policy.forward(features)
        if self.critic is not None:
            q_values = self.critic.forward(features) + q_values - q_values.mean(1, keepdim=True)
        return observations.masked(q_values)


class TwinCritics(PolicyNetwork):
    """Two MLPs that each give the Q value of an observation and a continuous action, after a shared trunk if any."""

    pinned: Tensor | None
    """`[act]`, true where the action's bounds are equal. It is None if there is no such dimension."""

    def __init__(
        self, spaces: Spaces, network: Network, generator: torch.Generator, trunk: Trunk | None = None
    ) -> None:
        super().__init__(spaces, trunk)
        inputs = self.feature_size + spaces.critic_size + spaces.action.size
        self.critic, self.critic2 = (MLP(inputs, network.for_critic(), 1, None, generator) for _ in range(2))
        self.register_buffer("pinned", _pinned_dimensions(spaces), persistent=False)

    def forward(self, observations: ObsBatch, actions: Tensor) -> Tensor:
        """From actions `[B, act]` between -1 and 1, returns both critics' Q values `[B, 2]`."""
        if self.pinned is not None:  # The critics have seen only -1 there, and an actor would exploit any other value.
            actions = actions.masked_fill(self.pinned, -1)
        inputs = torch.cat([self.encode(observations).for_critic, actions], 1)
        return torch.cat([critic.forward(inputs) for critic in (self.critic, self.critic2)], 1)


class DeterministicActor(nn.Module):
    """Gives actions from -1 to 1: the tanh of an MLP's outputs."""

    def __init__(
        self, spaces: Spaces, network: Network, generator: torch.Generator, trunk: Trunk | None = None
    ) -> None:
        """`trunk` only sets the input width. It belongs to the critics, who alone train it (Yarats et al., 2019)."""
        super().__init__()
        self.policy = MLP(feature_size(spaces, trunk), network, spaces.action.size, None, generator)

    def forward(self, encoded: ObsBatch) -> Tensor:
        """Returns actions `[B, act]`."""
        return self.policy.forward(encoded.rows).tanh()


class SquashedGaussianActor(nn.Module):
    """Gives actions from -1 to 1: the tanh of a Gaussian whose mean and deviation depend on the observation."""

    pinned: Tensor | None
    mean_std: Tensor
    """The mean standard deviation in the latest call, before the tanh."""

    def __init__(
        self, spaces: Spaces, network: Network, generator: torch.Generator, trunk: Trunk | None = None
    ) -> None:
        """`trunk` only sets the input width, as for a `DeterministicActor`."""
        super().__init__()
        self.policy = MLP(feature_size(spaces, trunk), network, 2 * spaces.action.size, None, generator)
        self.register_buffer("pinned", _pinned_dimensions(spaces), persistent=False)

    def forward(self, encoded: ObsBatch, noise: Tensor) -> tuple[Tensor, Tensor]:
        """From standard normal noise `[B, act]`, returns actions `[B, act]` and their log probabilities `[B]`."""
        actions, log_probs, std = _squashed_gaussian(self.policy.forward(encoded.rows), noise, self.pinned)
        self.mean_std = std.detach().mean()
        return actions, log_probs


class ActorTwinCritics(TwinCritics):
    """The network of a `CustomAlgorithm` with the head `deterministic` or `squashedGaussian`. Rollcast makes it.

    Its MLPs are `policy`, `critic` and `critic2`. Call it with observations and actions to get both Q values `[B, 2]`.
    """

    def __init__(self, spaces: Spaces, network: Network, generator: torch.Generator, *, gaussian: bool) -> None:
        super().__init__(spaces, network, generator, make_trunk(spaces, network, generator))
        self.policy = MLP(self.feature_size, network, spaces.action.size * (1 + gaussian), None, generator)

    def act(self, observations: ObsBatch) -> Tensor:
        """Returns the deterministic actions `[B, act]`, from -1 to 1."""
        return self.policy.forward(self.encode(observations).rows)[:, : self._spaces.action.size].tanh()

    def sample(self, observations: ObsBatch) -> tuple[Tensor, Tensor]:
        """For the head `squashedGaussian`, returns random actions `[B, act]` and their log probabilities `[B]`."""
        outputs, size = self.policy.forward(self.encode(observations).rows), self._spaces.action.size
        if outputs.shape[1] == size:
            raise TypeError("sample() is for the head squashedGaussian; a deterministic policy has act()")
        return _squashed_gaussian(outputs, torch.randn_like(outputs[:, :size]), self.pinned)[:2]


def _pinned_dimensions(spaces: Spaces) -> Tensor | None:
    pinned = [low == high for low, high in zip(spaces.action.low, spaces.action.high, strict=True)]
    return torch.tensor(pinned) if any(pinned) else None


def _squashed_gaussian(outputs: Tensor, noise: Tensor, pinned: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the actions, their log probabilities, and the standard deviations before the tanh."""
    means, log_std = outputs.chunk(2, 1)
    log_std = log_std.clamp(*LOG_STD_BOUNDS)
    unsquashed = torch.addcmul(means, noise, std := log_std.exp())
    # The slope of tanh is 4 / (2 cosh)^2. This is half of log(2 cosh), computed without overflow.
    half_log_cosh = torch.sub(nn.functional.softplus(unsquashed, beta=2), unsquashed, alpha=0.5)
    constant = noise.square().mul_(0.5).add_(0.5 * math.log(2 * math.pi) + math.log(4))
    surprises = torch.sub(log_std + constant, half_log_cosh, alpha=4)
    if pinned is not None:  # A dimension that has one value has no entropy.
        surprises = surprises.masked_fill(pinned, 0)
    return unsquashed.tanh(), -surprises.sum(1), std
