"""A job's policies on the learner: one algorithm instance for each group of agents that shares a policy."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from rollcast import core, job_warnings
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.league import League
from rollcast.envs.seating import Odds
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout, Trajectory
from rollcast.extras import require_torch
from rollcast.imports import find_callable, without_users_folders
from rollcast.interfaces import Algorithm, Arrays, Metrics, State, UpdateContext
from rollcast.models.dist_context import SINGLE_LEARNER, DistContext
from rollcast.models.trunk_layout import trunk_spec_of
from rollcast.policies.weights import PolicySpec, PolicyWeights, Roster, from_checkpoint, to_checkpoint
from rollcast.spec.algorithm_bases import BuiltInSettings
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
    if config.group.script:
        return _NoNetwork()
    if reason := torch_reason(config):
        require_torch(reason)
    if reason == core.NOT_COMPILED:
        job_warnings.warn(f"the job learns with torch, which is slower and depends on the CPU, because {reason}")
    with without_users_folders():
        cls = find_callable(settings.implementation if reason else str(settings.core_implementation))
        if isinstance(settings, BuiltInSettings) and settings.name:
            cls = partial(find_callable("rollcast.algorithms.subclass_adapter:SubclassAdapter"), cls)
    algorithm: Algorithm = cls(config)
    return algorithm


class _NoNetwork:
    """Stands in for the algorithm of a scripted policy, which has no weights and no state."""

    replay_size, on_core, not_reproducible = 0, True, None

    def update(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        return {}

    def weights(self) -> Arrays:
        return {}

    def load_weights(self, weights: Arrays, steps: int) -> None:
        pass

    def state_dict(self) -> State:
        return State()

    def load_state_dict(self, state: State) -> None:
        pass


class _SavedLeague(msgspec.Struct):
    standings: dict[str, Any]
    snapshots: list[int]
    """Those whose weights are saved, under `league-STEPS/`. The lagged version may have one that has been dropped."""
    lagged_odds: Odds | None


class _Saved(msgspec.Struct):
    """This class's keys in a checkpoint."""

    cast: dict[str, Any]
    """The EnvSpec."""
    steps: int = 0
    updates: int = 0
    lagged: tuple[int, int] | None = None
    """The steps and the updates of the lagged version."""
    action_head: str | None = None
    """It is only for `rollcast.policies.checkpoint_policy`."""
    league: _SavedLeague | msgspec.UnsetType = msgspec.UNSET


class PolicySet:
    """Updates all of a job's policies together. It owns their algorithms, and the counts of steps and updates."""

    def __init__(
        self, training: Training, env_spec: EnvSpec, dist: DistContext = SINGLE_LEARNER, steps: int = 0
    ) -> None:
        """The algorithms get the settings that `training.changes` gives them at `steps`."""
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
        )
        self.algorithms = [self._make_algorithm(index) for index in range(len(env_spec.groups))]
        self.steps = 0
        """The number of environment steps that have been learned from."""
        self.updates = 0
        self.league = self._new_league()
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
        for index, (group, algorithm) in enumerate(zip(self.spec.env_spec.groups, self.algorithms, strict=True)):
            if group.learns:
                for name, value in algorithm.update([one.trajectories[index] for one in rollouts], context).items():
                    metrics[name].append(value)
        self.steps, self.updates = after, self.updates + 1
        self._follow_timeline()
        if self.league:
            self.league.record(game for rollout in rollouts for game in rollout.games)
            if self.league.is_due(after):
                self.league.add(after, self._snapshot())
        self.latest = self._copy_weights()
        return {name: statistics.mean(values) if values[1:] else values[0] for name, values in metrics.items()}

    def hold_lagged(self) -> PolicyWeights:
        """Keeps the latest version as the one that collects the next round, whatever updates follow, and returns it."""
        self.lagged = self.latest
        return self.lagged

    def load_weights(self, index: int, arrays: Arrays, steps: int) -> None:
        """Starts one policy from weights that fit it and have learned from `steps` steps, before any update."""
        self.algorithms[index].load_weights(arrays, steps)
        self.league = self._new_league()
        self.latest = self._copy_weights()

    def set_saves_state(self, saves_state: bool) -> None:
        """Tells the actors, with the next weights, whether to use the environment's `get_state` and `set_state`."""
        self.spec = replace(self.spec, env_spec=replace(self.spec.env_spec, saves_state=saves_state))
        self.latest, self.lagged = self._copy_weights(), self.lagged and replace(self.lagged, spec=self.spec)

    def state_dict(self) -> State:
        states, lagged = [algorithm.state_dict() for algorithm in self.algorithms], self.lagged
        arrays = to_checkpoint("algorithm", self.spec, [state.arrays for state in states])
        arrays |= to_checkpoint("lagged", self.spec, lagged.arrays) if lagged else {}
        version = (lagged.steps, lagged.updates) if lagged else None
        saved = _Saved(self.spec.env_spec.to_document(), self.steps, self.updates, version, self.spec.action_head)
        if self.league:
            roster = lagged.roster if lagged else None
            snapshots = self.league.weights | (roster.snapshots if roster else {})
            saved.league = _SavedLeague(self.league.document(), sorted(snapshots), roster.odds if roster else None)
            for steps, snapshot in snapshots.items():
                arrays |= to_checkpoint(f"league-{steps}", self.spec, snapshot)
        segments = {name: read for state in states for name, read in state.segments.items()}
        return State(msgspec.to_builtins(saved), arrays, segments)

    def load_state_dict(self, state: State) -> None:
        saved = msgspec.convert(state.values, _Saved)
        for algorithm, one in zip(self.algorithms, from_checkpoint("algorithm", self.spec, state.arrays), strict=True):
            algorithm.load_state_dict(State(arrays=one, segments=state.segments))
        self.steps, self.updates, self.lagged = saved.steps, saved.updates, None
        roster = None
        if self.league and isinstance(own := saved.league, _SavedLeague):
            snapshots = {steps: from_checkpoint(f"league-{steps}", self.spec, state.arrays) for steps in own.snapshots}
            self.league.load(own.standings, snapshots)
            if odds := own.lagged_odds:
                roster = Roster(odds, {steps: one for steps, one in snapshots.items() if steps in odds.opponents})
        self.latest = self._copy_weights()
        if saved.lagged:
            arrays = from_checkpoint("lagged", self.spec, state.arrays)
            self.lagged = PolicyWeights(*saved.lagged, self.spec, arrays, roster)

    def _make_algorithm(self, index: int) -> Algorithm:
        return make_algorithm(AlgorithmConfig(self._training, self.spec.env_spec.groups[index], index, self._dist))

    def _follow_timeline(self) -> None:
        """New settings get new algorithms, which load the old ones' state. A fork does the same, so the two agree."""
        if (training := self.timeline.at(self.steps)) is not self._training:
            self._training = training
            for index, earlier in enumerate(self.algorithms):
                self.algorithms[index] = self._make_algorithm(index)
                self.algorithms[index].load_state_dict(earlier.state_dict())

    def _new_league(self) -> League | None:
        settings = self._training.agents.league
        return League(settings, self._snapshot()) if settings else None

    def _snapshot(self) -> list[Arrays]:
        """Returns what acting needs of the policies that learn."""
        pairs = zip(self.spec.env_spec.groups, self.algorithms, strict=True)
        arrays = [algorithm.weights() if group.learns else {} for group, algorithm in pairs]
        return PolicyWeights(self.steps, self.updates, self.spec, arrays).without_critics().arrays

    def _copy_weights(self) -> PolicyWeights:
        arrays, roster = [one.weights() for one in self.algorithms], self.league.roster() if self.league else None
        return PolicyWeights(self.steps, self.updates, self.spec, arrays, roster)
