"""Everything that a job has learned and where its shards stand, between two updates. A checkpoint holds all of it."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec

from rollcast.algorithms.base import Algorithm, Figures, Lesson
from rollcast.algorithms.custom_host import CustomHost
from rollcast.algorithms.dqn import DQN
from rollcast.algorithms.impala import IMPALA
from rollcast.algorithms.networks import plan_of
from rollcast.algorithms.off_policy import OffPolicy
from rollcast.algorithms.policy import Blueprint, Snapshot, by_part, flattened, under
from rollcast.algorithms.ppo import PPO
from rollcast.algorithms.sac import SAC
from rollcast.algorithms.seat import ALONE, Seat
from rollcast.envs.infos import MAX_NAMES, Infos
from rollcast.envs.shard_state import ShardState, pack_shard_states, shard_state_after, unpack_shard_states
from rollcast.envs.spec import EnvSpec, PolicyGroup
from rollcast.envs.trajectory import Rollout
from rollcast.errors import UnfixableError
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import Checkpoint
from rollcast.training.evaluations import Evaluations, Score, is_due
from rollcast.training.replay_segments import ReplaySegments

RECENT_EPISODES = 100
ASYNC_REASON = "in async mode, the weights depend on the order in which rollouts arrive"
_ALGORITHMS: dict[str, Callable[[Training, PolicyGroup, int, Seat], Algorithm]] = {
    "ppo": PPO,
    "impala": IMPALA,
    "dqn": DQN,
    "sac": SAC,
    "custom": CustomHost,
}


@dataclass(frozen=True)
class Errand:
    """A collector task, with all that was decided when it went out."""

    shard: int
    round: int
    settings: str
    epsilon: float
    own_epsilon: bool = False
    """The commander chose it."""


@dataclass
class Counters:
    """The part of the state that is plain JSON."""

    cast: EnvSpec
    fingerprint: dict[str, str]
    rounds: list[int]
    """For each shard, its next."""
    steps: int = 0
    updates: int = 0
    episodes: int = 0
    stale_steps: int = 0
    seconds: float = 0.0
    evaluated_at: float = 0.0
    """The `seconds` of the last version that was due."""
    recent_returns: list[float] = field(default_factory=list)
    agent_returns: dict[str, list[float]] = field(default_factory=dict)
    infos: Infos = field(default_factory=dict)
    epsilon: float | None = None
    """Of the last rollout."""
    commander: str | None = None
    ended: bool = False
    """By the commander."""
    not_reproducible: str | None = None


@dataclass
class _Saved:
    counters: Counters
    out: list[Errand]
    continuing: list[Errand]
    settings: list[str]
    lagged: tuple[int, int] | None
    pending: list[int]
    latest: Score | None
    best: Score | None


class TrainingState:
    def __init__(self, training: Training, cast: EnvSpec, fingerprint: dict[str, str], seat: Seat = ALONE) -> None:
        if training.network.lstm and not cast.single_agent:
            raise UnfixableError("network.lstm is for Gymnasium environments, and this one has several agents")
        self.training = training
        self.counters = Counters(cast, fingerprint, [0] * training.shards)
        self.counters.not_reproducible = ASYNC_REASON if training.mode == "async" else None
        self.carries: list[ShardState] = [[] for _ in range(training.shards)]
        """Where each shard starts its next round."""
        self.out: dict[int, Errand] = {}
        """By shard: the tasks whose rollouts have not been received. A new learner hands them out again."""
        self.continuing: dict[int, Errand] = {}
        """By shard: the tasks that the commander has judged unfinished."""
        self.evaluations = Evaluations(training.evaluation.stop_at_return if training.evaluation else None)
        self._blueprint = Blueprint(
            cast, training.algorithm.name, training.network.activation, plan_of(training.network)
        )
        kind = _ALGORITHMS[training.algorithm.name]
        self._algorithms = [kind(training, part, index, seat) for index, part in enumerate(cast.groups)]
        self._replays = [algorithm.replay for algorithm in self._algorithms if isinstance(algorithm, OffPolicy)]
        self._segments = ReplaySegments(self._replays)
        self.policy = self._newest()
        self.lagged: Snapshot | None = None
        """With `policyLag: 1`, the version that collects the next round."""

    @property
    def steps(self) -> int:
        return self.counters.steps

    @property
    def finished(self) -> bool:
        return self.steps >= self.training.total_steps or self.counters.ended or bool(self.evaluations.winner)

    @property
    def mean_return(self) -> float | None:
        return statistics.fmean(self.counters.recent_returns) if self.counters.recent_returns else None

    @property
    def agent_returns(self) -> dict[str, float]:
        return _means(self.counters.agent_returns)

    @property
    def infos(self) -> dict[str, float]:
        return _means(self.counters.infos)

    @property
    def replay_size(self) -> int:
        return sum(map(len, self._replays))

    def receive(self, shard: int, rollout: Rollout) -> Errand:
        counters = self.counters
        self.carries[shard] = shard_state_after(self.carries[shard], rollout, self.training.replay_limit)
        counters.rounds[shard] += 1
        counters.epsilon = self.out[shard].epsilon
        counters.episodes += len(rollout.returns)
        counters.recent_returns = (counters.recent_returns + rollout.returns)[-RECENT_EPISODES:]
        for agent, returns in rollout.agent_returns.items():
            counters.agent_returns[agent] = (counters.agent_returns.get(agent, []) + returns)[-RECENT_EPISODES:]
        for name, values in rollout.infos.items():
            if name in counters.infos or len(counters.infos) < MAX_NAMES:
                counters.infos[name] = (counters.infos.get(name, []) + values)[-RECENT_EPISODES:]
        return self.out.pop(shard)

    def adopt(self, policy: Snapshot) -> None:
        """Before the first update. Its arrays must be those of `self.policy`."""
        for algorithm, arrays in zip(self._algorithms, policy.parts, strict=True):
            algorithm.adopt(arrays, policy.steps)
        self.policy = self._newest()

    def learn(self, rollouts: Sequence[Rollout], breathe: Callable[[], None]) -> Figures:
        """One update of every policy. Returns the figures, as means over the policies."""
        counters, after = self.counters, self.steps + len(rollouts) * self.training.shard_steps
        lesson = Lesson(counters.updates, self.steps, after, self.steps / self.training.total_steps, breathe)
        figures = defaultdict(list)
        for part, algorithm in enumerate(self._algorithms):
            for name, value in algorithm.learn([rollout.trajectories[part] for rollout in rollouts], lesson).items():
                figures[name].append(value)
        counters.steps, counters.updates = after, counters.updates + 1
        self.policy = self._newest()
        return {name: statistics.mean(values) for name, values in figures.items()}

    def note_evaluation(self, steps_before: int, evaluators: int) -> None:
        """After an update: makes the new version pending, if it is due."""
        counters, settings = self.counters, self.training.evaluation
        # The clock counts only while somebody is free, or slow evaluations would hold training to their own pace.
        waited = counters.seconds - counters.evaluated_at if len(self.evaluations.pending) < max(evaluators, 1) else 0
        if settings and (self.finished or is_due(settings, steps_before, self.steps, waited)):
            self.evaluations.pending[self.steps], counters.evaluated_at = self.policy, counters.seconds

    def checkpoint(self) -> Checkpoint:
        evaluations, best, lagged = self.evaluations, self.evaluations.best, self.lagged
        versions = {
            "algorithm": [algorithm.state() for algorithm in self._algorithms],
            **({"lagged": lagged.parts} if lagged else {}),
            **({"best": best[1].parts} if best else {}),
            **{f"pending-{steps}": policy.parts for steps, policy in evaluations.pending.items()},
        }
        carries, settings = pack_shard_states(self.carries)
        groups = {"carries": carries} | {name: flattened(self.counters.cast, parts) for name, parts in versions.items()}
        arrays = {f"{group}/{name}": array for group, named in groups.items() for name, array in named.items()}
        saved = _Saved(
            counters=self.counters,
            out=list(self.out.values()),
            continuing=list(self.continuing.values()),
            settings=settings,
            lagged=(lagged.steps, lagged.updates) if lagged else None,
            pending=list(evaluations.pending),
            latest=evaluations.latest,
            best=best[0] if best else None,
        )
        document = msgspec.to_builtins(saved)
        document["counters"]["cast"] = self.counters.cast.to_document()
        return Checkpoint(self.steps, self.training.document(), document, arrays, self._segments.cut())

    @classmethod
    def restore(cls, training: Training, checkpoint: Checkpoint, seat: Seat = ALONE) -> "TrainingState":
        counters = checkpoint.state["counters"]
        counters = counters | {"cast": msgspec.to_builtins(EnvSpec.from_document(counters["cast"]))}
        saved = msgspec.convert(checkpoint.state | {"counters": counters}, _Saved)
        state = cls(training, saved.counters.cast, saved.counters.fingerprint, seat)

        def snapshot(name: str, steps: int, updates: int = 0) -> Snapshot:
            return Snapshot(
                steps, updates, state._blueprint, by_part(saved.counters.cast, under(f"{name}/", checkpoint.arrays))
            )

        state.counters = saved.counters
        state.counters.ended &= checkpoint.training["commander"] == training.commander.document()
        states = snapshot("algorithm", state.steps).parts
        for algorithm, arrays in zip(state._algorithms, states, strict=True):
            algorithm.load(arrays)
        state._segments.load([under("replay.", arrays) for arrays in states], checkpoint.segments)
        state.carries = unpack_shard_states(under("carries/", checkpoint.arrays), saved.settings)
        state.out, state.continuing = ({e.shard: e for e in errands} for errands in (saved.out, saved.continuing))
        state.policy, state.lagged = state._newest(), snapshot("lagged", *saved.lagged) if saved.lagged else None
        evaluations = state.evaluations
        evaluations.latest = saved.latest
        evaluations.best = (saved.best, snapshot("best", saved.best.steps)) if saved.best else None
        for steps in saved.pending if training.evaluation else []:
            evaluations.pending[steps] = snapshot(f"pending-{steps}", steps)
        return state

    def _newest(self) -> Snapshot:
        parts = [algorithm.policy() for algorithm in self._algorithms]
        return Snapshot(self.steps, self.counters.updates, self._blueprint, parts)


def _means(recent: dict[str, list[float]]) -> dict[str, float]:
    return {name: statistics.fmean(values) for name, values in recent.copy().items()}  # Metrics read from a thread.
