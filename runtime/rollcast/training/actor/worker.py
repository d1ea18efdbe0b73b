"""Runs tasks: it steps shards with the policy, and plays evaluation episodes. It knows nothing of messages."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from rollcast.envs.global_generators import FirstUseError
from rollcast.envs.probe import probe
from rollcast.envs.seating import CURRENT
from rollcast.envs.shard_state import resimulation_steps
from rollcast.envs.shards import Sampler, SamplerContext, Shard, ShardConfig, make_shard
from rollcast.envs.spaces import Array
from rollcast.policies.evaluation import evaluate_policy
from rollcast.policies.heads import make_head
from rollcast.policies.matches import scored_episodes, summarize
from rollcast.policies.network import InferenceNetwork, inference_networks
from rollcast.policies.weights import PolicyWeights
from rollcast.training.fingerprint import network_fingerprint
from rollcast.training.memory_limit import process_memory
from rollcast.training.protocol import EvalTask, ProbeTask, RolloutTask, SpotCheckTask, Task, TaskResult
from rollcast.training.software import loaded_software

ACTIVITIES = ("stepping", "inference", "waiting", "loading", "restoring", "evaluating")
Forward = Callable[[int, Array, SamplerContext], tuple[Array, Array | None]]
"""Like `InferenceNetwork.forward`, with the number of the policy as its first argument."""

log = logging.getLogger(__name__)


class ActorStats:
    """The steps that a worker has collected, and where its time has gone. They become Prometheus metrics."""

    def __init__(self) -> None:
        self.steps = 0
        self.seconds = dict.fromkeys(ACTIVITIES, 0.0)
        self.stepped_at = 0.0
        """When the policy last chose actions in a rollout, by `time.perf_counter`."""

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """Adds the time of the `with` block to one of `ACTIVITIES`."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[activity] += time.perf_counter() - start


class _ActingPolicy:
    """One version of the job's policies, ready to collect. With remote inference it has no networks."""

    def __init__(self, weights: PolicyWeights, earlier: "_ActingPolicy | None" = None) -> None:
        """A league's snapshots that `weights` leaves out come from the `earlier` version."""
        self.spec, self.version, roster = weights.spec, weights.updates, weights.roster
        self.odds, current = roster.odds if roster else None, inference_networks(weights)
        self.networks: dict[int, dict[int, InferenceNetwork]] = {CURRENT: current} if current else {}
        """By snapshot or CURRENT, and then by policy."""
        for steps in roster.odds.opponents[1:] if roster and current else ():
            if roster and steps in roster.snapshots:
                self.networks[steps] = inference_networks(weights.snapshot(steps))
            elif earlier and steps in earlier.networks:
                self.networks[steps] = earlier.networks[steps]
        self.heads = [make_head(self.spec, group) for group in range(len(self.spec.env_spec.groups))]
        self.fingerprint = network_fingerprint(self.spec) if self.networks else {}

    @property
    def lacks_snapshots(self) -> bool:
        return bool(self.odds and self.networks and len(self.networks) < len(self.odds.opponents))

    def make_shard(self, config: ShardConfig, index: int) -> Shard:
        shard = make_shard(config, self.spec.env_spec, index, self.spec.trunk.recurrent_size)
        shard.odds = self.odds
        return shard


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
        self._policy: _ActingPolicy | None = None

    def run(
        self, task: Task, weights: PolicyWeights | None = None, release: Iterable[int] = (), version: int | None = None
    ) -> TaskResult:
        """Runs one task. Before a rollout, it closes the shards in `release` and takes up any new `weights`.

        It declines a rollout if it lacks the shard, or the policy `version` that must collect it.
        """
        if isinstance(task, ProbeTask):
            env_spec = probe(self._config)
            return TaskResult(env_spec=env_spec, memory_limit=process_memory(), software=loaded_software())
        if isinstance(task, EvalTask):
            return self._evaluate(task)
        if isinstance(task, SpotCheckTask):
            return self._spot_check(task)
        try:
            for shard in release:
                self._close_shard(shard)
            if weights:
                # If loading fails, the old weights must not collect in place of the new.
                earlier, self._policy = self._policy if weights.roster else None, None
                with self._stats.timing("loading"):
                    self._policy = _ActingPolicy(weights, earlier)
            if not self._policy or version not in (None, self._policy.version) or self._policy.lacks_snapshots:
                return TaskResult(declined=True)
            while task.shard_state is not None or task.shard in self._shards:
                try:
                    return self._collect(task, self._policy)
                except FirstUseError:
                    self._close_shard(task.shard)
            return TaskResult(declined=True)
        except BaseException:
            self._close_shard(task.shard)  # Its environments are somewhere in the middle of the round.
            raise

    def close(self) -> None:
        """Closes every environment."""
        for shard in list(self._shards):
            self._close_shard(shard)

    def _collect(self, task: RolloutTask, policy: _ActingPolicy) -> TaskResult:
        stats, restore_error = self._stats, None
        if task.shard_state is not None:
            if steps := resimulation_steps(task.shard_state):
                log.info("resimulating %d steps of shard %d", steps, task.shard)
            with stats.timing("restoring"):
                self._close_shard(task.shard)
                self._shards[task.shard] = policy.make_shard(self._config, task.shard)
                restore_error = self._shards[task.shard].restore(task.shard_state, task.env_kwargs, self._on_progress)
        shard, start, inference = self._shards[task.shard], time.perf_counter(), stats.seconds["inference"]
        shard.odds = policy.odds
        rollout = shard.collect(task.round, self._sampler(policy, task), task.env_kwargs)
        seconds = time.perf_counter() - start
        stats.seconds["stepping"] += seconds - (stats.seconds["inference"] - inference)
        stats.steps += self._config.num_envs * self._config.rollout_steps
        return TaskResult(
            rollout=rollout,
            seconds=seconds,
            restore_error=restore_error,
            policy_version=policy.version,
            fingerprint=policy.fingerprint,
        )

    def _sampler(self, policy: _ActingPolicy, task: RolloutTask) -> Sampler:
        networks, heads, remote, stats = policy.networks, policy.heads, self._remote_forward, self._stats
        learns = [group.learns for group in policy.spec.env_spec.groups]
        for network in (one for by_group in networks.values() for one in by_group.values()):
            network.reset()

        def sample(
            group: int, observations: Array, rng: np.random.Generator, context: SamplerContext
        ) -> tuple[Array, Array]:
            start, (state, version) = time.perf_counter(), context
            if networks:
                outputs, next_state = networks[version][group].forward(observations, state)
            else:
                assert remote
                outputs, next_state = remote(group, observations, context)
            if state is not None:
                state[:] = next_state
            explores = version == CURRENT and learns[group]
            actions_and_log_probs = heads[group].sample(outputs, task.epsilon * explores, rng, task.noise * explores)
            stats.stepped_at = time.perf_counter()
            stats.seconds["inference"] += stats.stepped_at - start
            return actions_and_log_probs

        return sample

    def _spot_check(self, task: SpotCheckTask) -> TaskResult:
        config, original, start = self._config, task.original, time.perf_counter()
        # A simulator of which this actor has only one may not allow a second, so that one is closed to make room.
        if len(self._shards) == 1 and (config.env.batched or config.num_envs == 1):
            [shard] = self._shards.values()
            if shard.open_steps > min(task.spare_steps, config.env.max_replay_steps):
                return TaskResult(declined=True)
            self.close()
        policy, config = _ActingPolicy(task.weights), replace(config, rollout_steps=task.steps)
        try:
            with closing(policy.make_shard(config, original.shard)) as shard:
                error = shard.restore(original.shard_state or [], original.env_kwargs, self._on_progress)
                sample = self._sampler(policy, original)
                rollout = (
                    shard.collect(original.round, sample, original.env_kwargs) if task.steps and not error else None
                )
        except FirstUseError:
            return TaskResult(declined=True)
        return TaskResult(rollout=rollout, restore_error=error, seconds=time.perf_counter() - start)

    def _evaluate(self, task: EvalTask) -> TaskResult:
        play = partial(
            evaluate_policy,
            task.weights,
            task.env or self._config.env,
            seed=self._config.seed,
            episodes=task.episodes,
            max_steps=task.max_episode_steps,
            sample=task.sample,
            on_step=lambda _: self._on_progress(),
        )
        with self._stats.timing("evaluating"):
            played = [play(opponent=opponent) for opponent in task.opponents]
            episodes = scored_episodes(task.opponents, played) or play()
        pairs, env_spec = zip(task.opponents, played, strict=True), task.weights.spec.env_spec
        matches = {opponent.name: summarize(results, env_spec) for opponent, results in pairs}
        return TaskResult(eval_returns=[episode.mean_return for episode in episodes], matches=matches)

    def _close_shard(self, index: int) -> None:
        if shard := self._shards.get(index):
            shard.close()  # If a signal cuts this short, the shard stays, and the rest of it is closed at the exit.
            del self._shards[index]
