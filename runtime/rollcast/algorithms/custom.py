"""The interface of a user's own algorithm. Rollcast collects the experience, and saves and restores the instance."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import SupportsFloat

from torch import Tensor

from rollcast.algorithms.networks import ActorCritic
from rollcast.algorithms.seen import Seen


@dataclass(frozen=True)
class Batch:
    """The transitions of one update, a row each. They are in order of time, and none crosses a reset."""

    observations: Seen
    """For the network's methods. `select(indices)` takes some of them."""
    actions: Tensor
    log_probs: Tensor
    """Of the actions, under the policy that drew them."""
    rewards: Tensor
    """After the job's clipping and normalization."""
    next_observations: Seen
    terminated: Tensor
    truncated: Tensor
    progress: float
    """From 0 to 1, before this update."""
    advantages: Callable[[float], tuple[Tensor, Tensor]]
    """From a lambda to generalized advantage estimates and the critic's targets, by the critic as it was."""

    def __len__(self) -> int:
        return len(self.rewards)


class CustomAlgorithm(ABC):
    """A subclass's constructor takes the network and then the job's `config`. Its attributes go into checkpoints."""

    def __init__(self, network: ActorCritic) -> None:
        self.network = network
        """Actors draw their actions from it: train it in place."""

    @abstractmethod
    def learn(self, batch: Batch) -> Mapping[str, SupportsFloat] | None:
        """One update. What it returns appears among the run's figures."""
