"""A job's policies on the learner: one algorithm instance for each group of agents that shares a policy."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from rollcast import core, job_warnings
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout
from rollcast.errors import UnfixableError
from rollcast.extras import require_torch
from rollcast.imports import find_callable, without_users_folders
from rollcast.interfaces import Algorithm, Metrics, State, UpdateContext
from rollcast.models.dist_context import SINGLE_LEARNER, DistContext
from rollcast.models.trunk_layout import trunk_spec_of
from rollcast.policies.weights import PolicySpec, PolicyWeights, from_checkpoint, to_checkpoint
from rollcast.spec.timeline import Timeline
from rollcast.spec.training import Training


def torch_reason(config: AlgorithmConfig) -> str | None:
    """Returns why a policy cannot learn on the compiled core, or None if it can."""
    if reason := config.training.torch_reason:
        return reason
    if not config.dist.on_cpu:
        return "it learns on a GPU"
    if config.group.spaces.has_images or not config.group.spaces.observation.size:
        return "its observation has images" if config.group.spaces.has_images else "its observation is empty"
    return None if core.AVAILABLE else core.NOT_COMPILED


def make_algorithm(config: AlgorithmConfig) -> Algorithm:
    """Builds the algorithm that the job names, on the core if it can. Its settings class names both classes."""
    settings = config.training.algorithm.settings
    if reason := torch_reason(config):
        require_torch(reason)
    if reason == core.NOT_COMPILED:
        job_warnings.warn(f"the job learns with torch, which is slower and depends on the CPU, because {reason}")
    with without_users_folders():
        cls = find_callable(settings.implementation if reason else str(settings.core_implementation))
    algorithm: Algorithm = cls(config)
    return algorithm


@dataclass
class _Saved:
    """This class's keys in a checkpoint."""

    cast: dict[str, Any]
    """The EnvSpec."""
    steps: int = 0
    updates: int = 0
    lagged: tuple[int, int] | None = None
    """The steps and the updates of the lagged version."""
    action_head: str | None = None
    head_options: dict[str, float] = field(default_factory=dict)
    """These two are only for `rollcast.policies.checkpoint_policy`."""


class PolicySet:
    """Updates all of a job's policies together. It owns their algorithms, and the counts of steps and updates."""

    def __init__(
        self, training: Training, env_spec: EnvSpec, dist: DistContext = SINGLE_LEARNER, steps: int = 0
    ) -> None:
        """The algorithms get the settings that `training.changes` gives them at `steps`."""
        if training.network.lstm and not env_spec.single_agent:
            raise UnfixableError("network.lstm is for Gymnasium environments, and this one has several agents")
        self.timeline, self._dist = Timeline(training), dist
        self._training = self.timeline.at(steps)
        """The settings that the algorithms have now."""
        settings = self._training.algorithm.settings
        self.spec = PolicySpec(
            env_spec=env_spec,
            algorithm=training.algorithm.name,
            action_head=settings.action_head,
            activation=training.network.activation,
            trunk=trunk_spec_of(training.network),
            head_options=settings.head_options,
        )
        self.algorithms = [self._make_algorithm(index) for index in range(len(env_spec.groups))]
        self.steps = 0
        """The number of environment steps that have been learned from."""
        self.updates = 0
        self.latest = self._copy_weights()
        """The newest version of the weights."""
        self.lagged: PolicyWeights | None = None
        """With `policyLag: 1`, the older version that collects the round in progress."""

    @classmethod
    def from_state(cls, training: Training, state: State, dist: DistContext = SINGLE_LEARNER) -> "PolicySet":
        """Builds the policies that `state_dict` saved. The state names the spaces, so this needs no environment."""
        policies = cls(training, EnvSpec.from_document(state.values["cast"]), dist, state.values.get("steps", 0))
        policies.load_state_dict(state)
        return policies

    @property
    def replay_size(self) -> int:
        """The number of transitions in all replay buffers."""
        return sum(algorithm.replay_size for algorithm in self.algorithms)

    @property
    def on_core(self) -> bool:
        """Whether every policy learns on the compiled core, so that the learner needs no torch."""
        return all(algorithm.on_core for algorithm in self.algorithms)

    @property
    def not_reproducible(self) -> str | None:
        """Why a user's network or algorithm will not give the same weights in another run, or None if it will."""
        return next(filter(None, (algorithm.not_reproducible for algorithm in self.algorithms)), None)

    def update(self, rollouts: Sequence[Rollout], on_gradient_step: Callable[[], None] = lambda: None) -> Metrics:
        """Makes one update of every policy, and so the next version. Returns the metrics' means over the policies."""
        after = self.steps + len(rollouts) * self._training.shard_steps
        progress = self.steps / self._training.total_steps
        context, metrics = UpdateContext(self.updates, self.steps, after, progress, on_gradient_step), defaultdict(list)
        for index, algorithm in enumerate(self.algorithms):
            for name, value in algorithm.update([rollout.trajectories[index] for rollout in rollouts], context).items():
                metrics[name].append(value)
        self.steps, self.updates = after, self.updates + 1
        self._follow_timeline()
        self.latest = self._copy_weights()
        return {name: statistics.mean(values) if values[1:] else values[0] for name, values in metrics.items()}

    def hold_lagged(self) -> PolicyWeights:
        """Keeps the latest version as the one that collects the next round, whatever updates follow, and returns it."""
        self.lagged = self.latest
        return self.lagged

    def load_weights(self, weights: PolicyWeights) -> None:
        """Starts from an earlier run's weights, before the first update. They must have the shapes of `latest`."""
        for algorithm, arrays in zip(self.algorithms, weights.arrays, strict=True):
            algorithm.load_weights(arrays, weights.steps)
        self.latest = self._copy_weights()

    def state_dict(self) -> State:
        states, lagged = [algorithm.state_dict() for algorithm in self.algorithms], self.lagged
        arrays = to_checkpoint("algorithm", self.spec, [state.arrays for state in states])
        arrays |= to_checkpoint("lagged", self.spec, lagged.arrays) if lagged else {}
        version = (lagged.steps, lagged.updates) if lagged else None
        spec = self.spec
        saved = _Saved(
            spec.env_spec.to_document(), self.steps, self.updates, version, spec.action_head, spec.head_options
        )
        segments = {name: read for state in states for name, read in state.segments.items()}
        return State(msgspec.to_builtins(saved), arrays, segments)

    def load_state_dict(self, state: State) -> None:
        saved = msgspec.convert(state.values, _Saved)
        for algorithm, arrays in zip(
            self.algorithms, from_checkpoint("algorithm", self.spec, state.arrays), strict=True
        ):
            algorithm.load_state_dict(State(arrays=arrays, segments=state.segments))
        self.steps, self.updates, self.lagged = saved.steps, saved.updates, None
        self.latest = self._copy_weights()
        if saved.lagged:
            self.lagged = PolicyWeights(*saved.lagged, self.spec, from_checkpoint("lagged", self.spec, state.arrays))

    def _make_algorithm(self, index: int) -> Algorithm:
        return make_algorithm(AlgorithmConfig(self._training, self.spec.env_spec.groups[index], index, self._dist))

    def _follow_timeline(self) -> None:
        """New settings get new algorithms, which load the old ones' state. A fork does the same, so the two agree."""
        if (training := self.timeline.at(self.steps)) is not self._training:
            self._training = training
            self.spec = replace(self.spec, head_options=training.algorithm.settings.head_options)
            for index, earlier in enumerate(self.algorithms):
                self.algorithms[index] = self._make_algorithm(index)
                self.algorithms[index].load_state_dict(earlier.state_dict())

    def _copy_weights(self) -> PolicyWeights:
        return PolicyWeights(self.steps, self.updates, self.spec, [one.weights() for one in self.algorithms])
