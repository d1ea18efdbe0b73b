"""The interface of a user's own algorithm. Rollcast collects the experience, and saves and restores the instance."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import SupportsFloat

from torch import Tensor

from rollcast.models.networks import ActorCritic
from rollcast.models.obs_batch import ObsBatch


@dataclass(frozen=True)
class Batch:
    """The B transitions that `CustomAlgorithm.learn` gets for one update. `len(batch)` is B.

    The rows are in order of time, with the environments of one time step side by side. No transition crosses a reset.
    """

    observations: ObsBatch
    """The observations, for the network's methods. `observations.select(indices)` takes some of the rows."""
    actions: Tensor
    """`[B]` for a Discrete space, and `[B, act]` for any other, as the policy sampled them before any clipping."""
    log_probs: Tensor
    """`[B]`: the log probability of each action under the policy that sampled it."""
    rewards: Tensor
    """`[B]`: the rewards, after the job's clipping and normalization."""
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
    critic as it was before this update."""

    def __len__(self) -> int:
        return len(self.rewards)


class CustomAlgorithm(ABC):
    """The base class of your own algorithm, which a job names as `algorithm.custom`.

    A subclass's constructor takes the network, and then the job's `config` as keyword arguments. Make every module
    and optimizer there. All attributes go into checkpoints, so the class needs no code for saving.
    """

    def __init__(self, network: ActorCritic) -> None:
        self.network = network
        """The network from which actors sample their actions. Train it in place."""

    @abstractmethod
    def learn(self, batch: Batch) -> Mapping[str, SupportsFloat] | None:
        """Makes one update. The numbers that it returns become the run's metrics, and a NaN fails the job."""
