"""Runs tasks: it steps shards with the policy, and plays evaluation episodes. It knows nothing of messages."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from rollcast.envs.factory import describe_env
from rollcast.envs.shards import Shard, ShardConfig, make_shard
from rollcast.envs.spaces import Array
from rollcast.interfaces import ActionHead
from rollcast.policies.evaluation import evaluate_policy
from rollcast.policies.heads import make_head
from rollcast.policies.network import InferenceNetwork, inference_networks
from rollcast.policies.weights import PolicySpec, PolicyWeights
from rollcast.training.protocol import EvalTask, ProbeTask, RolloutTask, Task, TaskResult

ACTIVITIES = ("stepping", "inference", "waiting", "loading", "restoring", "evaluating")
Forward = Callable[[int, Array, Array | None], tuple[Array, Array | None]]
"""Like `InferenceNetwork.forward`, with the number of the policy as its first argument."""


class ActorStats:
    """The steps that a worker has collected, and where its time has gone. They become Prometheus metrics."""

    def __init__(self) -> None:
        self.steps = 0
        self.seconds = dict.fromkeys(ACTIVITIES, 0.0)

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """Adds the time of the `with` block to one of `ACTIVITIES`."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[activity] += time.perf_counter() - start


class RolloutWorker:
    """Holds the shards that live on this actor and the policy version that it collects with, and runs tasks."""

    def __init__(
        self,
        config: ShardConfig,
        stats: ActorStats | None = None,
        on_progress: Callable[[], None] = lambda: None,
        remote_forward: Forward | None = None,
    ) -> None:
        """`on_progress` is called at each step of an evaluation or a resimulation, which may far outlast a rollout.

        `remote_forward` runs the policy when the weights come without arrays, as they do with remote inference.
        """
        self._config, self._stats = config, stats or ActorStats()
        self._on_progress, self._remote_forward = on_progress, remote_forward
        self._shards: dict[int, Shard] = {}
        self._spec: PolicySpec | None = None
        self._networks: list[InferenceNetwork] = []
        self._heads: list[ActionHead] = []

    def run(self, task: Task, weights: PolicyWeights | None = None, release: Iterable[int] = ()) -> TaskResult:
        """Runs one task. Before a rollout, it takes up any new `weights` and closes the shards in `release`."""
        if isinstance(task, ProbeTask):
            return TaskResult(env_spec=describe_env(self._config.env))
        if isinstance(task, EvalTask):
            return self._evaluate(task)
        try:
            if weights:
                self._load(weights)
            for shard in release:
                self._close_shard(shard)
            return self._collect(task)
        except BaseException:
            self._close_shard(task.shard)  # Its environments are somewhere in the middle of the round.
            raise

    def close(self) -> None:
        """Closes every environment."""
        for shard in list(self._shards):
            self._close_shard(shard)

    def _collect(self, task: RolloutTask) -> TaskResult:
        assert self._spec
        stats, restore_error, recurrent_size = self._stats, None, self._spec.trunk.recurrent_size
        if task.shard_state is not None:
            with stats.timing("restoring"):
                self._close_shard(task.shard)
                self._shards[task.shard] = make_shard(self._config, self._spec.env_spec, task.shard, recurrent_size)
                restore_error = self._shards[task.shard].restore(task.shard_state, task.env_kwargs, self._on_progress)
        shard, networks, heads, remote = self._shards[task.shard], self._networks, self._heads, self._remote_forward
        state = shard.recurrent_state if recurrent_size else None

        def sample(group: int, observations: Array, rng: np.random.Generator) -> tuple[Array, Array]:
            start = time.perf_counter()
            if networks:
                outputs, next_state = networks[group].forward(observations, state)
            else:
                assert remote
                outputs, next_state = remote(group, observations, state)
            if state is not None:
                state[:] = next_state
            actions_and_log_probs = heads[group].sample(outputs, task.epsilon, rng)
            stats.seconds["inference"] += time.perf_counter() - start
            return actions_and_log_probs

        start = time.perf_counter() - stats.seconds["inference"]
        rollout = shard.collect(task.round, sample, task.env_kwargs)
        stats.seconds["stepping"] += time.perf_counter() - stats.seconds["inference"] - start
        stats.steps += self._config.num_envs * self._config.rollout_steps
        return TaskResult(rollout=rollout, restore_error=restore_error)

    def _evaluate(self, task: EvalTask) -> TaskResult:
        with self._stats.timing("evaluating"):
            episodes = evaluate_policy(
                task.weights,
                self._config.env,
                seed=self._config.seed,
                episodes=task.episodes,
                max_steps=task.max_episode_steps,
                on_step=lambda _: self._on_progress(),
            )
        return TaskResult(eval_returns=[episode.mean_return for episode in episodes])

    def _load(self, weights: PolicyWeights) -> None:
        with self._stats.timing("loading"):
            self._spec, self._networks = weights.spec, inference_networks(weights)
            self._heads = [make_head(weights.spec, group) for group in range(len(weights.spec.env_spec.groups))]

    def _close_shard(self, index: int) -> None:
        if shard := self._shards.pop(index, None):
            shard.close()
