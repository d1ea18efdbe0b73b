"""The built-in networks, in torch."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from rollcast.envs.spaces import Spaces
from rollcast.spec.training import Network


class Perceptron(nn.ModuleList):
    def __init__(self, sizes: list[int], activation: str, last_gain: float, generator: torch.Generator) -> None:
        layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(sizes)]
        for layer in layers:
            gain = last_gain if layer is layers[-1] else math.sqrt(2)
            nn.init.orthogonal_(layer.weight, gain, generator=generator)
            nn.init.zeros_(layer.bias)
        super().__init__(layers)
        self._activation = torch.tanh if activation == "tanh" else torch.relu

    def forward(self, rows: Tensor) -> Tensor:
        for index, layer in enumerate(self):
            rows = layer(self._activation(rows) if index else rows)
        return rows


class ActorCritic(nn.Module):
    """Two separate networks. Box actions are Gaussian, with a spread that does not depend on the observation."""

    def __init__(self, spaces: Spaces, network: Network, initial_log_std: float, seed: int) -> None:
        super().__init__()
        generator, trunk = torch.Generator().manual_seed(seed), [spaces.observation.size, *network.hidden]
        self.policy = Perceptron([*trunk, spaces.action.size], network.activation, 0.01, generator)
        self.critic = Perceptron([*trunk, 1], network.activation, 1.0, generator)
        size = spaces.action.size
        self.log_std = None if spaces.action.discrete else nn.Parameter(torch.full((size,), float(initial_log_std)))

    def values(self, rows: Tensor) -> Tensor:
        return self.critic.forward(rows).squeeze(1)

    def judge(self, rows: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log probability of each action, and the policy's mean entropy."""
        outputs = self.policy.forward(rows)
        if self.log_std is None:
            log_probs = outputs.log_softmax(1)
            return log_probs.gather(1, actions[:, None]).squeeze(1), -(log_probs.exp() * log_probs).sum(1).mean()
        noise = (actions - outputs) * (-self.log_std).exp()
        log_scale = (self.log_std + 0.5 * math.log(2 * math.pi)).sum()
        return -0.5 * noise.square().sum(1) - log_scale, log_scale + 0.5 * len(self.log_std)
