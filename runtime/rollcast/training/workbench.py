"""What an actor holds for one session, its shards and its policy, and how it carries out each kind of order."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rollcast.algorithms.policy import Policy
from rollcast.envs.episodes import play
from rollcast.envs.factory import close_env, make_env
from rollcast.envs.rollout import Rollout
from rollcast.envs.shard import Layout, Shard
from rollcast.envs.spaces import Spaces, spaces_of
from rollcast.training.orders import Collect, Describe, Evaluate

ACTIVITIES = ("stepping", "inference", "waiting", "loading", "restoring", "evaluating")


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
    def __init__(self, layout: Layout, timesheet: Timesheet, progressed: Callable[[], None]) -> None:
        """`progressed` is called at each step of a replay or an evaluation, which may be far longer than a round."""
        self._layout, self._timesheet, self._progressed = layout, timesheet, progressed
        self._shards: dict[int, Shard] = {}
        self._policy: Policy | None = None

    def carry_out(self, work: Describe | Collect | Evaluate) -> tuple[Spaces | Rollout | list[float], str | None]:
        """The answer, and why a shard could not be restored, if so."""
        if isinstance(work, Describe):
            return self._describe(), None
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

    def _describe(self) -> Spaces:
        env = make_env(self._layout.recipe)
        try:
            return spaces_of(env)
        finally:
            close_env(env)

    def _evaluate(self, work: Evaluate) -> list[float]:
        policy, recipe, seed = Policy(work.policy), self._layout.recipe, self._layout.seed

        def act(observation: Any) -> Any:
            self._progressed()
            return policy.act(observation)

        with self._timesheet.spent("evaluating"):
            return play(recipe, policy.spaces, act, seed=seed, episodes=work.episodes, max_steps=work.max_steps)

    def _collect(self, work: Collect) -> tuple[Rollout, str | None]:
        timesheet, inexact = self._timesheet, None
        if work.opening:
            with timesheet.spent("loading"):
                self._policy = Policy(work.opening.policy)
            for index in self._shards.keys() - work.opening.shards:
                self._drop(index)
        assert self._policy
        if work.carry is not None:
            with timesheet.spent("restoring"):
                self._drop(work.shard)
                self._shards[work.shard] = Shard(self._layout, self._policy.spaces, work.shard)
                inexact = self._shards[work.shard].restore(work.carry, self._progressed)
        shard, start = self._shards[work.shard], time.perf_counter()
        rollout = shard.collect(work.round, self._policy.sample)
        timesheet.seconds["stepping"] += time.perf_counter() - start - shard.inference_seconds
        timesheet.seconds["inference"] += shard.inference_seconds
        timesheet.steps += rollout.rewards.size
        return rollout, inexact

    def _drop(self, index: int) -> None:
        if shard := self._shards.pop(index, None):
            shard.close()
