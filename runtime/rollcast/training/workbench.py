"""What an actor holds for one session, its shards and its policy, and how it carries out each kind of order."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from rollcast.algorithms.drawing import draw
from rollcast.algorithms.policy import Blueprint, Team
from rollcast.envs.episodes import run_episodes
from rollcast.envs.factory import describe_env
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.shards import Shard, ShardConfig, make_shard
from rollcast.envs.spaces import Array
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout
from rollcast.training.orders import Collect, Describe, Evaluate

ACTIVITIES = ("stepping", "inference", "waiting", "loading", "restoring", "evaluating")

Ask = Callable[[int, Array, Array | None], Array]
"""From a part of the cast, its records and its memory, to the outputs of the learner's policy."""


class Timesheet:
    def __init__(self) -> None:
        self.steps = 0
        self.seconds = dict.fromkeys(ACTIVITIES, 0.0)

    @contextmanager
    def spent(self, activity: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[activity] += time.perf_counter() - start


class Workbench:
    def __init__(self, layout: ShardConfig, timesheet: Timesheet, progressed: Callable[[], None], ask: Ask) -> None:
        """`progressed` is called at each step of a replay or an evaluation, which may be far longer than a round."""
        self._layout, self._timesheet, self._progressed, self._ask = layout, timesheet, progressed, ask
        self._shards: dict[int, Shard] = {}
        self._blueprint: Blueprint | None = None
        self._team: Team | None = None

    def carry_out(self, work: Describe | Collect | Evaluate) -> tuple[EnvSpec | Rollout | list[float], str | None]:
        """The answer, and why a shard could not be restored, if so."""
        if isinstance(work, Describe):
            return describe_env(self._layout.env), None
        if isinstance(work, Evaluate):
            return self._evaluate(work), None
        try:
            return self._collect(work)
        except BaseException:
            self._drop(work.shard)  # It is somewhere in the middle of its round.
            raise

    def close(self) -> None:
        for index in list(self._shards):
            self._drop(index)

    def _evaluate(self, work: Evaluate) -> list[float]:
        team, recipe, seed = Team(work.policy), self._layout.env, self._layout.seed

        def watch(stage: ReplayableEnv) -> None:
            self._progressed()
            team.watch(stage)

        with self._timesheet.spent("evaluating"):
            outcomes = run_episodes(
                recipe,
                team.cast,
                team.decide,
                seed=seed,
                episodes=work.episodes,
                max_steps=work.max_steps,
                on_step=watch,
            )
            return [outcome.mean_return for outcome in outcomes]

    def _collect(self, work: Collect) -> tuple[Rollout, str | None]:
        timesheet, inexact = self._timesheet, None
        if work.policy:
            with timesheet.spent("loading"):
                self._blueprint, self._team = work.policy.blueprint, Team(work.policy) if work.policy.parts else None
        for index in work.release:
            self._drop(index)
        assert self._blueprint
        cast, algorithm, width = self._blueprint.cast, self._blueprint.algorithm, self._blueprint.trunk.memory
        if work.carry is not None:
            with timesheet.spent("restoring"):
                self._drop(work.shard)
                self._shards[work.shard] = make_shard(self._layout, cast, work.shard, width)
                inexact = self._shards[work.shard].restore(work.carry, work.settings, self._progressed)
        memory = self._shards[work.shard].recurrent_state if width else None

        def sample(part: int, records: Array, generator: np.random.Generator) -> tuple[Array, Array]:
            start = time.perf_counter()
            team = self._team
            outputs = team.policies[part].outputs(records, memory) if team else self._ask(part, records, memory)
            if memory is not None:
                outputs, memory[:] = outputs[:, :-width], outputs[:, -width:]
            drawn = draw(algorithm, cast.groups[part].spaces.action, outputs, work.epsilon, generator)
            timesheet.seconds["inference"] += time.perf_counter() - start
            return drawn

        start = time.perf_counter() - timesheet.seconds["inference"]
        rollout = self._shards[work.shard].collect(work.round, sample, work.settings)
        timesheet.seconds["stepping"] += time.perf_counter() - timesheet.seconds["inference"] - start
        timesheet.steps += self._layout.num_envs * self._layout.rollout_steps
        return rollout, inexact

    def _drop(self, index: int) -> None:
        if shard := self._shards.pop(index, None):
            shard.close()
