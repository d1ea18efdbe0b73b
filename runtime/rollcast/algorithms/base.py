"""What every algorithm has, whether it takes its gradient steps on the compiled core or in torch.

An algorithm's file has its loop and its step on the core, and imports no torch. Its step in torch is in `autograd/`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rollcast.algorithms.normalizers import Normalizer
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.spaces import Array
from rollcast.envs.spec import PolicyGroup
from rollcast.envs.trajectory import Trajectory
from rollcast.errors import UnfixableError
from rollcast.interfaces import Metrics, State, UpdateContext
from rollcast.models.dist_context import SINGLE_LEARNER, DistContext
from rollcast.policies.heads import HEADS, unscale_actions
from rollcast.spec.algorithm_bases import AlgorithmSettings, BuiltInSettings
from rollcast.spec.training import Training


@dataclass(frozen=True)
class AlgorithmConfig:
    """All that an algorithm is built from. A job has one algorithm instance for each of its policies."""

    training: Training
    """The job's `spec.training`."""
    group: PolicyGroup
    """The agents that act with this policy, and their spaces."""
    index: int = 0
    """The policy's number among the job's policies."""
    dist: DistContext = SINGLE_LEARNER

    @property
    def columns(self) -> int:
        """The number of agents that act with this policy, over all the job's environments."""
        return self.training.shards * self.training.envs_per_shard * len(self.group.agents)


class BaseAlgorithm(ABC):
    """Implements the shared part of `rollcast.interfaces.Algorithm`. `CoreAlgorithm` and `TorchAlgorithm` add the rest.

    With several learners, all have the same state and get the same trajectories, and each computes the gradient of
    its own rows.
    """

    on_core: ClassVar[bool]
    settings: AlgorithmSettings
    """The algorithm's part of the job file."""

    def __init__(self, config: AlgorithmConfig) -> None:
        self.config, self.spaces, self.dist = config, config.group.spaces, config.dist
        self.settings = config.training.algorithm.settings
        _check_action_space(config)
        self._squashed = HEADS[self.settings.action_head](self.spaces.action).squashed
        self.normalizer = Normalizer(config.training, self.spaces, config.columns)
        self.not_reproducible: str | None = None

    @abstractmethod
    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        """Takes the gradient steps of one update. Rewards are already clipped.

        A trajectory has no steps if this policy's agents had no turn in its rollout.
        """

    @abstractmethod
    def tensor(self, array: Array) -> Any:
        """Returns an array as float32 or int64, in the form that this algorithm's gradient step takes."""

    @abstractmethod
    def obs_batch(self, packed: Array) -> Any:
        """Normalizes packed observations `[B, ...]`. The result is a `CoreObsBatch` or an `ObsBatch`."""

    def action_batch(self, actions: Array) -> Any:
        """Like `tensor`. A head that squashes its actions gets them back between -1 and 1."""
        return self.tensor(unscale_actions(self.spaces.action, actions) if self._squashed else actions)

    def adam_settings(self, *, decay: bool) -> tuple[float, float]:
        """Returns Adam's epsilon, and the weight decay if the weights should `decay`."""
        assert isinstance(self.settings, BuiltInSettings)
        return self.settings.adam_epsilon, self.settings.weight_decay * decay

    def needed_metric(self, metrics: Mapping[str, Any], name: str, purpose: str) -> Any:
        """Returns one of a gradient step's metrics, which a subclass's loss may have left out."""
        if name not in metrics:
            raise UnfixableError(
                f"the loss of {self.settings.user_class} should return the metric {name}, for {purpose}"
            )
        return metrics[name]

    @property
    def replay_size(self) -> int:
        return 0

    def update(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        metrics = self.train(self.normalizer.clip_rewards(trajectories), context)
        names = [name for name, value in metrics.items() if not math.isfinite(value)]
        if names or not self._weights_are_finite():
            raise UnfixableError(
                f"the loss is NaN or infinite ({', '.join(names) or 'its gradient'}) at step {context.steps_after}; "
                "try a lower learningRate, or normalize"
            )
        return metrics

    def state_dict(self) -> State:
        return self.normalizer.state_dict()

    def load_state_dict(self, state: State) -> None:
        self.normalizer.load_state_dict(state)

    def rng(self, purpose: Purpose, *counters: int) -> np.random.Generator:
        """Returns a new generator that depends only on the job's seed and these arguments, so it needs no saving."""
        index = self.config.index
        return stream(self.config.training.seed, purpose, *counters, *([index] if index else []))

    def mean_metrics(self, steps: Sequence[Mapping[str, Any]], batch_fractions: Sequence[float]) -> Metrics:
        """Averages each metric over the gradient steps that have it, and over all learners.

        `batch_fractions` has this learner's fraction of each step's batch.
        """
        if not steps:
            return {}
        column_of: dict[str, int] = {}
        rows = [row for row, step in enumerate(steps) for _ in step]
        columns = [column_of.setdefault(name, len(column_of)) for step in steps for name in step]
        table = np.zeros((len(steps), len(column_of)))
        table[rows, columns] = self._to_numpy([value for step in steps for value in step.values()])
        means = (table * np.array(batch_fractions, float)[:, None]).sum(axis=0) / np.bincount(columns)
        return dict(zip(column_of, self.dist.all_reduce_array(means).tolist(), strict=True))

    @abstractmethod
    def _to_numpy(self, scalars: list[Any]) -> Array:
        """Joins the values of some metrics."""

    @abstractmethod
    def _weights_are_finite(self) -> bool: ...


def _check_action_space(config: AlgorithmConfig) -> None:
    algorithm, group, space = config.training.algorithm, config.group, config.group.spaces.action
    head = algorithm.settings.action_head
    name = f"the head {algorithm.custom.head}" if algorithm.custom else algorithm.name
    if head == "epsilon_greedy" and not space.discrete:
        raise UnfixableError(f"{name} needs Discrete actions; {group.name} has {space}. Try sac or ppo")
    if head == "epsilon_greedy" and group.spaces.critic:
        raise UnfixableError(f"{name} acts with its Q network, so there is no critic that could see more")
    if HEADS[head](space).squashed and not space.bounded:
        found = "an infinite bound" if space.kind == "Box" else space
        raise UnfixableError(f"{name} needs Box actions with finite bounds; {group.name} has {found}. Try ppo")


def saved_array(state: State, name: str, shape: tuple[int, ...]) -> Array:
    """Returns one of a checkpoint's arrays. Raises UnfixableError unless it has this shape."""
    if (saved := state.arrays[name].shape if name in state.arrays else "absent") != shape:
        raise UnfixableError(f"the network has changed: {name} is {saved} in the checkpoint, and now {shape}")
    return state.arrays[name]
