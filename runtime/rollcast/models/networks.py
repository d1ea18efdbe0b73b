"""The base of every network that an algorithm trains, and the actor-critic. `q_networks.py` has the others.

A policy file names its arrays after the modules' attributes, and actors look for these: `trunk`, `policy`, `log_std`,
`critic` and `critic2`.
"""

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from rollcast.envs.gymnasium_spaces import to_gymnasium
from rollcast.envs.spaces import Spaces
from rollcast.models.mlp import MLP
from rollcast.models.obs_batch import MASKED_LOGIT, ObsBatch
from rollcast.models.trunk import Trunk, encode
from rollcast.models.trunk_layout import trunk_spec_of
from rollcast.policies.heads import logit_columns
from rollcast.spec.network import Network

if TYPE_CHECKING:
    import gymnasium


def make_trunk(spaces: Spaces, network: Network, generator: torch.Generator) -> Trunk | None:
    """Returns a new trunk, or None if the MLPs can take the flattened observation directly."""
    spec = trunk_spec_of(network)
    return Trunk(spaces, spec, generator) if spec.is_needed_for(spaces) else None


def feature_size(spaces: Spaces, trunk: Trunk | None) -> int:
    """Returns the number of inputs of an MLP that follows `trunk`."""
    return trunk.width if trunk else spaces.observation.size


class PolicyNetwork(nn.Module):
    """What every network that an algorithm trains has: its spaces, and the trunk that comes before its MLPs."""

    def __init__(self, spaces: Spaces, trunk: Trunk | None) -> None:
        super().__init__()
        self._spaces = spaces
        self.trunk = trunk
        """The convolutions, LSTM or user's network that the MLPs follow, or None."""

    @property
    def feature_size(self) -> int:
        """The width of `encode(observations).rows`, which is what the policy's MLP takes."""
        return feature_size(self._spaces, self.trunk)

    @property
    def observation_space(self) -> "gymnasium.Space[Any]":
        """The policy's observation space. Its Boxes have no bounds, because observations may be normalized."""
        return to_gymnasium(self._spaces.observation)

    @property
    def action_space(self) -> "gymnasium.Space[Any]":
        """The environment's action space."""
        return to_gymnasium(self._spaces.action)

    def encode(self, observations: ObsBatch) -> ObsBatch:
        """Runs the trunk. Pass the result to several other methods, and it runs only once."""
        return encode(self.trunk, observations)


class ActorCritic(PolicyNetwork):
    """The network of PPO, IMPALA and a `CustomAlgorithm`: a policy MLP and a critic MLP, after a shared trunk if any.

    The parts of an action are independent. Discrete parts have a softmax. Box parts are Gaussian, with a learned
    standard deviation that does not depend on the observation. Rollcast makes the instance.
    """

    def __init__(
        self,
        spaces: Spaces,
        network: Network,
        initial_log_std: float,
        generator: torch.Generator,
        *,
        orthogonal: bool = True,
    ) -> None:
        super().__init__(spaces, make_trunk(spaces, network, generator))
        self._space = space = spaces.action
        self.policy = MLP(self.feature_size, network, space.size, 0.01 if orthogonal else None, generator)
        """The MLP that gives the logits of discrete actions and the means of continuous ones."""
        inputs = self.feature_size + spaces.critic_size
        self.critic = MLP(inputs, network.for_critic(), 1, 1.0 if orthogonal else None, generator)
        """The MLP that gives the state's value."""
        log_std = torch.full((space.continuous,), float(initial_log_std))
        self.log_std = nn.Parameter(log_std) if space.continuous else None
        """The log standard deviation of each continuous action, or None if there are none."""

    def values(self, seen: ObsBatch) -> Tensor:
        """Returns the critic's value `[B]` of each observation in the batch `seen`."""
        return self.critic.forward(self.encode(seen).for_critic).squeeze(1)

    def evaluate_actions(self, observations: ObsBatch, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the log probability `[B]` of each action, and the policy's mean entropy over the batch.

        `actions` is `[B]` for a Discrete space and `[B, act]` for any other, as `Batch.actions` has them.
        """
        outputs, counts = self.policy.forward(self.encode(observations).rows), self._space.counts
        if self._space.discrete:
            log_probs = observations.masked(outputs).log_softmax(1)
            return log_probs.gather(1, actions[:, None]).squeeze(1), -(log_probs.exp() * log_probs).sum(1).mean()
        if not counts:
            return self._evaluate_gaussian(outputs, actions)
        logits = nn.functional.pad(observations.masked(outputs[:, : sum(counts)]), (0, 1), value=MASKED_LOGIT)
        log_probs = logits[:, torch.tensor(logit_columns(counts), device=logits.device)].log_softmax(2)
        chosen = log_probs.gather(2, actions[:, : len(counts), None].long()).sum((1, 2))
        entropy = -(log_probs.exp() * log_probs).sum((1, 2)).mean()
        if self.log_std is None:
            return chosen, entropy
        densities, gaussian_entropy = self._evaluate_gaussian(outputs[:, sum(counts) :], actions[:, len(counts) :])
        return chosen + densities, entropy + gaussian_entropy

    def judge(self, seen: ObsBatch, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Another name for `evaluate_actions`."""
        return self.evaluate_actions(seen, actions)

    def _evaluate_gaussian(self, means: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        assert self.log_std is not None
        noise = (values - means) * (-self.log_std).exp()
        log_scale = (self.log_std + 0.5 * math.log(2 * math.pi)).sum()
        return -0.5 * noise.square().sum(1) - log_scale, log_scale + 0.5 * len(self.log_std)
