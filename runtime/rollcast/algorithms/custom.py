"""The interface of a user's own algorithm. Rollcast collects the experience, and saves and restores the instance."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, SupportsFloat

import torch
from torch import Tensor
from typing_extensions import TypeVar

from rollcast.models.networks import ActorCritic, PolicyNetwork
from rollcast.models.obs_batch import ObsBatch

NetworkType = TypeVar("NetworkType", bound=PolicyNetwork, default=ActorCritic)

# A user's own test may build a `Batch` with only the fields that the first release had.
_ABSENT = torch.empty(0)


@dataclass(frozen=True)
class Batch:
    """The B transitions that `CustomAlgorithm.learn` gets for one update. `len(batch)` is B.

    The rows are in order of time, with the environments of one time step side by side. No transition crosses a reset.
    With `replay`, they are a random sample. A transition then spans up to `nStep` steps, and its action, log
    probability, `truncated` and indices are those of its first.
    """

    observations: ObsBatch
    """The observations, for the network's methods. `observations.select(indices)` takes some of the rows."""
    actions: Tensor
    """`[B]` for a Discrete space, and `[B, act]` for any other, as the policy sampled them before any clipping. For
    the heads `deterministic` and `squashedGaussian`, the bounds are mapped to -1 and 1."""
    log_probs: Tensor
    """`[B]`: the log probability of each action under the policy that sampled it. Only `stochastic` has any but 0."""
    rewards: Tensor
    """`[B]`: the rewards, after the job's clipping and normalization. Those of several steps are a discounted sum."""
    next_observations: ObsBatch
    """Where each step led. After a terminal state the row means nothing."""
    terminated: Tensor
    """`[B]`, true where the step reached a terminal state."""
    truncated: Tensor
    """`[B]`, true where a time limit ended the episode, so that its value should be bootstrapped."""
    progress: float
    """The share of the job that was done before this update, from 0 to 1. Use it for schedules."""
    advantages: Callable[[float], tuple[Tensor, Tensor]]
    """Call it with a lambda to get generalized advantage estimates `[B]` and the critic's targets `[B]`. They use the
    critic as it was before this update. It needs the head `stochastic`, and no `replay`."""
    discounts: Tensor = _ABSENT
    """`[B]`: what a target multiplies the next value by. It is gamma for each step, or 0 after a terminal state."""
    times: Tensor = _ABSENT
    """`[B]`: the steps that the episode had taken before the action."""
    episodes: Tensor = _ABSENT
    """`[B]`: the episodes that the environment had begun before this one."""
    envs: Tensor = _ABSENT
    """`[B]`: the environment's number among all those of the job. With `episodes`, it names an episode."""
    agents: Tensor = _ABSENT
    """`[B]`: the agent's number among those that share the policy."""

    def __len__(self) -> int:
        return len(self.rewards)


class CustomAlgorithm(ABC, Generic[NetworkType]):
    """The base class of your own algorithm, which a job names as `algorithm.custom`.

    A subclass's constructor takes the network, and then the job's `config` as keyword arguments. Make every module
    and optimizer there. All attributes go into checkpoints, so the class needs no code for saving.

    The job's `head` decides the network's class: `ActorCritic`, `QNetwork` or `ActorTwinCritics`.
    """

    def __init__(self, network: NetworkType) -> None:
        self.network = network
        """The network from which actors sample their actions. Train it in place."""

    @abstractmethod
    def learn(self, batch: Batch) -> Mapping[str, SupportsFloat] | None:
        """Makes one update. The numbers that it returns become the run's metrics, and a NaN fails the job."""
