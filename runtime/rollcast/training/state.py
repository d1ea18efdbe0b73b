"""Everything that a job has learned and where its shards stand, between two updates. A checkpoint holds all of it."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from rollcast.algorithms.batch import join
from rollcast.algorithms.policy import Arrays, Snapshot
from rollcast.algorithms.ppo import PPO
from rollcast.envs.rollout import Carry, OpenEpisode, Rollout, carry_after
from rollcast.envs.spaces import Spaces
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import Checkpoint
from rollcast.training.evaluations import Evaluations, Score, is_due

RECENT_EPISODES = 100


@dataclass
class Counters:
    """The part of the state that is plain JSON."""

    spaces: Spaces
    fingerprint: dict[str, str]
    updates: int = 0
    episodes: int = 0
    seconds: float = 0.0
    recent_returns: list[float] = field(default_factory=list)
    not_reproducible: str | None = None


@dataclass
class _Saved:
    counters: Counters
    pending: list[int]
    latest: Score | None
    best: Score | None


class TrainingState:
    def __init__(self, training: Training, counters: Counters) -> None:
        self.counters = counters
        self.carries: list[Carry] = [[] for _ in range(training.shards)]
        """Where each shard starts the next round to be learned from."""
        self.evaluations = Evaluations(training.evaluation.stop_at_return if training.evaluation else None)
        self._training = training
        self._algorithm = PPO(training, counters.spaces)
        self.policy = self._snapshot(0, self._algorithm.policy())
        self.collecting = self.policy
        """The version that collects that round. With `policyLag: 1` it is the one before `policy`."""

    @property
    def steps(self) -> int:
        return self.counters.updates * self._training.round_steps

    @property
    def mean_return(self) -> float | None:
        return statistics.fmean(self.counters.recent_returns) if self.counters.recent_returns else None

    def carries_after(self, rollouts: Sequence[Rollout]) -> list[Carry]:
        cap = self._training.env.max_replay_steps
        return [carry_after(carry, rollout, cap) for carry, rollout in zip(self.carries, rollouts, strict=True)]

    def learn(self, rollouts: Sequence[Rollout], carries: list[Carry]) -> dict[str, float]:
        """One update, from one rollout for each shard. `carries` is what `carries_after` gave for them."""
        counters = self.counters
        figures = self._algorithm.learn(join(rollouts), counters.updates)
        returns = [value for rollout in rollouts for value in rollout.returns]
        counters.updates += 1
        counters.episodes += len(returns)
        counters.recent_returns = (counters.recent_returns + returns)[-RECENT_EPISODES:]
        before, self.policy = self.policy, self._snapshot(self.steps, self._algorithm.policy())
        self.collecting, self.carries = before if self._training.policy_lag else self.policy, carries
        if is_due(self._training, counters.updates):
            self.evaluations.pending[self.steps] = self.policy
        return figures

    def checkpoint(self) -> Checkpoint:
        evaluations, best = self.evaluations, self.evaluations.best
        groups = {
            "algorithm": self._algorithm.state(),
            "carries": _pack(self.carries),
            "lagged": self.collecting.arrays if self._training.policy_lag else {},
            "best": best[1].arrays if best else {},
            **{f"pending-{steps}": policy.arrays for steps, policy in evaluations.pending.items()},
        }
        arrays = {f"{group}/{name}": array for group, named in groups.items() for name, array in named.items()}
        saved = _Saved(self.counters, list(evaluations.pending), evaluations.latest, best[0] if best else None)
        return Checkpoint(self.steps, self._training.document(), msgspec.to_builtins(saved), arrays)

    @classmethod
    def restore(cls, training: Training, checkpoint: Checkpoint) -> "TrainingState":
        def group(name: str) -> Arrays:
            return {key.partition("/")[2]: a for key, a in checkpoint.arrays.items() if key.startswith(f"{name}/")}

        saved = msgspec.convert(checkpoint.state, _Saved)
        state = cls(training, saved.counters)
        state._algorithm.load(group("algorithm"))
        state.carries = _unpack(group("carries"), training.envs_per_shard)
        state.collecting = state.policy = state._snapshot(state.steps, state._algorithm.policy())
        if training.policy_lag:
            state.collecting = state._snapshot(state.steps - training.round_steps, group("lagged"))
        evaluations = state.evaluations
        evaluations.latest = saved.latest
        evaluations.best = (saved.best, state._snapshot(saved.best.steps, group("best"))) if saved.best else None
        for steps in saved.pending if training.evaluation else []:
            evaluations.pending[steps] = state._snapshot(steps, group(f"pending-{steps}"))
        return state

    def _snapshot(self, steps: int, arrays: Arrays) -> Snapshot:
        return Snapshot(steps, self.counters.spaces, self._training.network.activation, arrays)


def _pack(carries: list[Carry]) -> Arrays:
    episodes = [episode for carry in carries for episode in carry]
    actions = [episode.actions for episode in episodes if episode.actions is not None]
    return {
        "numbers": np.array([episode.number for episode in episodes], np.int64),
        "digests": np.array([episode.digest for episode in episodes], np.uint64),
        "lengths": np.array([-1 if e.actions is None else len(e.actions) for e in episodes], np.int64),
        "actions": np.concatenate(actions) if actions else np.empty(0),
    }


def _unpack(arrays: Arrays, envs: int) -> list[Carry]:
    tails = np.split(arrays["actions"], np.maximum(arrays["lengths"], 0).cumsum()[:-1])
    columns = (arrays[name].tolist() for name in ("numbers", "lengths", "digests"))
    episodes = [
        OpenEpisode(number, None if length < 0 else tail.copy(), digest)
        for number, length, digest, tail in zip(*columns, tails, strict=True)
    ]
    return [episodes[start : start + envs] for start in range(0, len(episodes), envs)]
