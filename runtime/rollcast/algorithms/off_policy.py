"""What DQN, SAC and TD3 share: a replay buffer, and gradient steps that keep pace with environment steps."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from rollcast.algorithms.base import AlgorithmConfig, BaseAlgorithm
from rollcast.algorithms.hindsight import HindsightReplay
from rollcast.algorithms.replay_buffer import ReplayBuffer, powers
from rollcast.algorithms.replay_segments import ReplaySegments
from rollcast.algorithms.trajectories import non_empty
from rollcast.envs.seeds import Purpose
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.errors import UnfixableError
from rollcast.interfaces import Metrics, State, UpdateContext
from rollcast.policies.weights import add_prefix, strip_prefix
from rollcast.spec.algorithm_bases import OffPolicySettings, Replay
from rollcast.spec.schedules import value_at


class ReplayBatch(NamedTuple):
    """The B transitions that one learner has of a gradient step. The target is `returns + discounts * next value`.

    In torch, the observations are each an `ObsBatch`, and the actions, returns and discounts are tensors.
    """

    observations: Any
    actions: Any
    """`[B]` for a Discrete space. For SAC and TD3 it is `[B, act]`, with the bounds mapped to -1 and 1."""
    returns: Any
    """`[B]`: the discounted sum of up to n rewards, clipped and scaled as the job says."""
    next_observations: Any
    """Where those steps led."""
    discounts: Any
    """`[B]`: gamma to the power of the number of steps, or 0 if they led to a terminal state."""
    slots: Array
    """`[batchSize]`: where the transitions of all learners lie in the buffer."""
    rows: slice = slice(None)
    """Which of `slots` are this learner's."""
    batch_fraction: float = 1
    """This learner's fraction of the batch. At 0 it contributes a zero gradient."""


def gradient_steps_due(settings: Replay, steps: int) -> int:
    """Returns the gradient steps of a job's first `steps`. Exact fractions keep rounding from losing any."""
    return int(Fraction(str(settings.updates_per_step)) * max(steps - settings.learning_starts, 0))


class ReplayAlgorithm(BaseAlgorithm):
    """The base of algorithms with a replay buffer. A subclass's `train` takes a step on each of `replay_batches`."""

    def __init__(self, config: AlgorithmConfig, *, prioritized: bool = False) -> None:
        super().__init__(config)
        settings = self.settings.replay_settings
        assert settings
        try:
            self.replay = ReplayBuffer(
                self.spaces,
                settings.buffer_size,
                config.columns,
                prioritized=prioritized,
                episodes=bool(settings.hindsight),
                details=self.settings.needs_indices,
            )
        except MemoryError as error:
            raise UnfixableError(f"bufferSize is more than the learner's memory holds: {error}") from None
        self.gradient_steps = 0
        """The number of gradient steps that the job has taken before the present one."""
        self._replay_settings, self._segments = settings, ReplaySegments(self.replay, config.index)
        self._hindsight = HindsightReplay(config.training, self.spaces, self.replay) if settings.hindsight else None
        self._batch_fraction = len(self.dist.local_part(range(settings.batch_size))) / settings.batch_size

    def replay_batches(
        self, trajectories: Sequence[Trajectory], context: UpdateContext, rng: np.random.Generator
    ) -> Iterator[ReplayBatch]:
        """Adds the trajectories to the buffer, and yields a batch for each gradient step that is now due."""
        for trajectory in trajectories:  # The empty ones too, or their rounds would look lost.
            self.replay.add(trajectory)
        self.normalizer.update(non_empty(trajectories))
        settings = self._replay_settings
        due = gradient_steps_due(settings, context.steps_after) - gradient_steps_due(settings, context.steps_before)
        for _ in range(due if len(self.replay) else 0):
            yield self._sample(rng)
            self.gradient_steps += 1
            context.on_gradient_step()

    @property
    def replay_size(self) -> int:
        return len(self.replay)

    def state_dict(self) -> State:
        own = add_prefix("replay.", self.replay.bookkeeping()) | {"gradient_steps": np.array([self.gradient_steps])}
        return State(arrays=super().state_dict().arrays | own, segments=self._segments.cut())

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.gradient_steps = int(state.arrays["gradient_steps"][0])
        self._segments.load(strip_prefix("replay.", state.arrays), state.segments)

    def _sample(self, rng: np.random.Generator) -> ReplayBatch:
        """Every learner samples the same slots, and reads only its own rows of them."""
        dist, gamma, n_step = self.dist, self.settings.gamma, self._replay_settings.n_step
        slots = self.replay.sample_slots(self._replay_settings.batch_size, rng)
        rows = slice(dist.rank if self._batch_fraction else 0, None, dist.world_size)
        transitions = self.replay.read(slots[rows], n_step, gamma)
        if self._hindsight:
            self._hindsight.relabel(transitions, slots[rows], rng.random((len(slots), 2))[rows], gamma)
        returns = np.add.reduce(self.normalizer.scale_rewards(transitions.rewards) * powers(gamma, n_step)[:-1], 1)
        return ReplayBatch(
            self.obs_batch(transitions.observations),
            self.action_batch(transitions.actions),
            self.tensor(returns),
            self.obs_batch(transitions.next_observations),
            self.tensor(transitions.discounts),
            slots,
            rows,
            self._batch_fraction,
        )


class OffPolicyAlgorithm(ReplayAlgorithm):
    """The base of the built-in ones. A subclass builds its networks, and writes `gradient_step`."""

    settings: OffPolicySettings

    @abstractmethod
    def gradient_step(
        self, batch: ReplayBatch, learning_rate: float, context: UpdateContext, rng: np.random.Generator
    ) -> dict[str, Any]:
        """Learns from one batch. Returns its metrics, as scalars without a gradient. A step may leave some out.

        Draw any noise from `rng`, so that a resumed run draws the same.
        """

    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        rng, rate = self.rng(Purpose.REPLAY, context.update), value_at(self.settings.learning_rate, context.progress)
        steps = [self.gradient_step(one, rate, context, rng) for one in self.replay_batches(trajectories, context, rng)]
        means = self.mean_metrics(steps, [self._batch_fraction] * len(steps))
        return means | {"learningRate": rate, "gradientSteps": self.gradient_steps}
