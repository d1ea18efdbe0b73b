"""The built-in networks, in torch."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rollcast.algorithms.drawing import LOG_STD_BOUNDS
from rollcast.envs.spaces import Spaces
from rollcast.spec.training import Network

# Not infinity, whose product with a probability of 0 is NaN.
_RULED_OUT = -1e30


class Seen(NamedTuple):
    """A batch of records, as the networks take them."""

    rows: Tensor
    forbidden: Tensor | None = None

    def select(self, chosen: Tensor) -> "Seen":
        return Seen(self.rows.index_select(0, chosen), None if self.forbidden is None else self.forbidden[chosen])

    def masked(self, scores: Tensor) -> Tensor:
        return scores if self.forbidden is None else scores.masked_fill(self.forbidden, _RULED_OUT)


class Perceptron(nn.ModuleList):
    def __init__(
        self, inputs: int, network: Network, outputs: int, last_gain: float | None, generator: torch.Generator
    ) -> None:
        """Orthogonal, with that gain for the last layer. With None it starts small, as Q-learning prefers."""
        layers = [nn.Linear(*sizes) for sizes in pairwise([inputs, *network.hidden, outputs])]
        for layer in layers:
            if last_gain is None:
                for parameter in layer.parameters():
                    nn.init.uniform_(parameter, -(layer.in_features**-0.5), layer.in_features**-0.5, generator)
            else:
                nn.init.orthogonal_(layer.weight, last_gain if layer is layers[-1] else math.sqrt(2), generator)
                nn.init.zeros_(layer.bias)
        super().__init__(layers)
        self._activation = torch.tanh if network.activation == "tanh" else torch.relu

    def forward(self, rows: Tensor) -> Tensor:
        for index, layer in enumerate(self):
            rows = layer(self._activation(rows) if index else rows)
        return rows


class ActorCritic(nn.Module):
    """Two separate networks. Box actions are Gaussian, with a spread that does not depend on the observation."""

    def __init__(self, spaces: Spaces, network: Network, initial_log_std: float, generator: torch.Generator) -> None:
        super().__init__()
        inputs, size = spaces.observation.size, spaces.action.size
        self.policy = Perceptron(inputs, network, size, 0.01, generator)
        self.critic = Perceptron(inputs, network, 1, 1.0, generator)
        self.log_std = None if spaces.action.discrete else nn.Parameter(torch.full((size,), float(initial_log_std)))

    def values(self, seen: Seen) -> Tensor:
        return self.critic.forward(seen.rows).squeeze(1)

    def judge(self, seen: Seen, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log probability of each action, and the policy's mean entropy."""
        outputs = self.policy.forward(seen.rows)
        if self.log_std is None:
            log_probs = seen.masked(outputs).log_softmax(1)
            return log_probs.gather(1, actions[:, None]).squeeze(1), -(log_probs.exp() * log_probs).sum(1).mean()
        noise = (actions - outputs) * (-self.log_std).exp()
        log_scale = (self.log_std + 0.5 * math.log(2 * math.pi)).sum()
        return -0.5 * noise.square().sum(1) - log_scale, log_scale + 0.5 * len(self.log_std)


class QNetwork(nn.Module):
    """If dueling, `policy` gives advantages and `critic` the state's value. Either way `policy` is enough to act."""

    def __init__(self, spaces: Spaces, network: Network, dueling: bool, generator: torch.Generator) -> None:
        super().__init__()
        self.policy = Perceptron(spaces.observation.size, network, spaces.action.size, None, generator)
        self.critic = Perceptron(spaces.observation.size, network, 1, None, generator) if dueling else None

    def forward(self, seen: Seen) -> Tensor:
        scores = self.policy.forward(seen.rows)
        if self.critic is not None:
            scores = self.critic.forward(seen.rows) + scores - scores.mean(1, keepdim=True)
        return seen.masked(scores)


class SquashedGaussian(nn.Module):
    """Actions between -1 and 1: the tanh of a Gaussian whose mean and spread depend on the observation."""

    def __init__(self, spaces: Spaces, network: Network, generator: torch.Generator) -> None:
        super().__init__()
        self.policy = Perceptron(spaces.observation.size, network, 2 * spaces.action.size, None, generator)

    def forward(self, seen: Seen, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The actions that this standard normal noise gives, and their log probabilities."""
        means, log_std = self.policy.forward(seen.rows).chunk(2, 1)
        log_std = log_std.clamp(*LOG_STD_BOUNDS)
        drawn = means + noise * log_std.exp()
        log_slope = 2 * (math.log(2) - drawn - nn.functional.softplus(-2 * drawn))  # Of tanh, without overflow.
        return drawn.tanh(), (-0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi) - log_slope).sum(1)


class TwinCritics(nn.Module):
    def __init__(self, spaces: Spaces, network: Network, generator: torch.Generator) -> None:
        super().__init__()
        inputs = spaces.observation.size + spaces.action.size
        self.critic, self.critic2 = (Perceptron(inputs, network, 1, None, generator) for _ in range(2))

    def forward(self, seen: Seen, actions: Tensor) -> Tensor:
        """A column for each critic."""
        rows = torch.cat([seen.rows, actions], 1)
        return torch.cat([self.critic.forward(rows), self.critic2.forward(rows)], 1)
