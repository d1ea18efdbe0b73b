"""The built-in networks, in torch."""

import json
import math
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn

from rollcast.algorithms.dense import Dense
from rollcast.algorithms.drawing import LOG_STD_BOUNDS, choice_table
from rollcast.algorithms.seen import RULED_OUT, Seen
from rollcast.algorithms.trunk import Trunk, encoded
from rollcast.algorithms.trunk_plan import TrunkPlan
from rollcast.envs.spaces import Spaces
from rollcast.spec.training import Network


def plan_of(network: Network) -> TrunkPlan:
    layers, custom = network.convolutions, network.custom
    return TrunkPlan(
        convolutions=None if layers is None else tuple((c.channels, c.kernel, c.stride) for c in layers),
        image_features=network.image_features,
        custom=custom.name if custom else None,
        custom_kwargs=json.dumps(custom.kwargs if custom else {}, sort_keys=True),
        lstm=network.lstm or 0,
    )


def trunk_of(spaces: Spaces, network: Network, generator: torch.Generator) -> Trunk | None:
    plan = plan_of(network)
    return Trunk(spaces, plan, generator) if plan.applies_to(spaces) else None


def _inputs(spaces: Spaces, trunk: Trunk | None) -> int:
    return trunk.width if trunk else spaces.observation.size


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
        self._tanh = network.activation == "tanh"
        self.plain = False
        """Whether it keeps to torch's own operations, which allow hooks, second derivatives and `torch.func`."""

    def forward(self, rows: Tensor, *, fixed: bool = False) -> Tensor:
        """With `fixed`, only the rows' gradient will be asked for."""
        if rows.is_cpu and not self.plain:
            parameters: list[Any] = [p for layer in self for p in (layer.weight, layer.bias)]
            parameters = [p.detach() for p in parameters] if fixed else parameters
            return cast(Tensor, Dense.apply(self._tanh, rows, *parameters))  # type: ignore[no-untyped-call]
        for index, layer in enumerate(self):
            rows = layer((rows.tanh() if self._tanh else rows.relu()) if index else rows)
        return rows


class ActorCritic(nn.Module):
    """An action's parts are independent. Box ones are Gaussian, with a spread that ignores the observation."""

    def __init__(self, spaces: Spaces, network: Network, initial_log_std: float, generator: torch.Generator) -> None:
        super().__init__()
        self._space = space = spaces.action
        self.trunk = trunk_of(spaces, network, generator)
        self.policy = Perceptron(_inputs(spaces, self.trunk), network, space.size, 0.01, generator)
        self.critic = Perceptron(_inputs(spaces, self.trunk), network, 1, 1.0, generator)
        spread = torch.full((space.continuous,), float(initial_log_std))
        self.log_std = nn.Parameter(spread) if space.continuous else None

    def encode(self, seen: Seen) -> Seen:
        """Runs the trunk once, for both `values` and `judge`."""
        return encoded(self.trunk, seen)

    def values(self, seen: Seen) -> Tensor:
        return self.critic.forward(self.encode(seen).rows).squeeze(1)

    def judge(self, seen: Seen, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log probability of each action, and the policy's mean entropy."""
        outputs, counts = self.policy.forward(self.encode(seen).rows), self._space.counts
        if self._space.discrete:
            log_probs = seen.masked(outputs).log_softmax(1)
            return log_probs.gather(1, actions[:, None]).squeeze(1), -(log_probs.exp() * log_probs).sum(1).mean()
        if not counts:
            return self._judge_values(outputs, actions)
        scores = nn.functional.pad(outputs[:, : sum(counts)], (0, 1), value=RULED_OUT)
        log_probs = scores[:, torch.tensor(choice_table(counts), device=scores.device)].log_softmax(2)
        chosen = log_probs.gather(2, actions[:, : len(counts), None].long()).sum((1, 2))
        entropy = -(log_probs.exp() * log_probs).sum((1, 2)).mean()
        if self.log_std is None:
            return chosen, entropy
        densities, spread = self._judge_values(outputs[:, sum(counts) :], actions[:, len(counts) :])
        return chosen + densities, entropy + spread

    def _judge_values(self, means: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        assert self.log_std is not None
        noise = (values - means) * (-self.log_std).exp()
        log_scale = (self.log_std + 0.5 * math.log(2 * math.pi)).sum()
        return -0.5 * noise.square().sum(1) - log_scale, log_scale + 0.5 * len(self.log_std)


class QNetwork(nn.Module):
    """If dueling, `policy` gives advantages and `critic` the state's value. Either way `policy` is enough to act."""

    def __init__(self, spaces: Spaces, network: Network, dueling: bool, generator: torch.Generator) -> None:
        super().__init__()
        self.trunk = trunk_of(spaces, network, generator)
        self.policy = Perceptron(_inputs(spaces, self.trunk), network, spaces.action.size, None, generator)
        self.critic = Perceptron(_inputs(spaces, self.trunk), network, 1, None, generator) if dueling else None

    def forward(self, seen: Seen) -> Tensor:
        rows = encoded(self.trunk, seen).rows
        scores = self.policy.forward(rows)
        if self.critic is not None:
            scores = self.critic.forward(rows) + scores - scores.mean(1, keepdim=True)
        return seen.masked(scores)


class SquashedGaussian(nn.Module):
    """Actions between -1 and 1: the tanh of a Gaussian whose mean and spread depend on the observation."""

    def __init__(
        self, spaces: Spaces, network: Network, generator: torch.Generator, trunk: Trunk | None = None
    ) -> None:
        """It takes what the critics' `trunk` gives, and does not train it (Yarats et al., 2019)."""
        super().__init__()
        self.policy = Perceptron(_inputs(spaces, trunk), network, 2 * spaces.action.size, None, generator)

    def forward(self, seen: Seen, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The actions that this standard normal noise gives, and their log probabilities."""
        means, log_std = self.policy.forward(seen.rows).chunk(2, 1)
        log_std = log_std.clamp(*LOG_STD_BOUNDS)
        drawn = torch.addcmul(means, noise, log_std.exp())
        # The slope of tanh is 4 / (2 cosh)^2. This is half of log(2 cosh), without overflow.
        bend = torch.sub(nn.functional.softplus(drawn, beta=2), drawn, alpha=0.5)
        constant = noise.square().mul_(0.5).add_(0.5 * math.log(2 * math.pi) + math.log(4))
        return drawn.tanh(), -torch.sub(log_std + constant, bend, alpha=4).sum(1)


class TwinCritics(nn.Module):
    def __init__(
        self, spaces: Spaces, network: Network, generator: torch.Generator, trunk: Trunk | None = None
    ) -> None:
        super().__init__()
        self.trunk, inputs = trunk, _inputs(spaces, trunk) + spaces.action.size
        self.critic, self.critic2 = (Perceptron(inputs, network, 1, None, generator) for _ in range(2))

    def encode(self, seen: Seen) -> Seen:
        return encoded(self.trunk, seen)

    def forward(self, seen: Seen, actions: Tensor, *, fixed: bool = False) -> Tensor:
        """A column for each critic."""
        rows = torch.cat([self.encode(seen).rows, actions], 1)
        return torch.cat([critic.forward(rows, fixed=fixed) for critic in (self.critic, self.critic2)], 1)
