"""What DQN and SAC share: transitions go into a replay buffer, and gradient steps keep pace with environment steps."""

from abc import abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from rollcast.algorithms.base import AlgorithmConfig, BaseAlgorithm
from rollcast.algorithms.replay_buffer import ReplayBuffer, powers
from rollcast.algorithms.replay_segments import ReplaySegments
from rollcast.algorithms.trajectories import non_empty
from rollcast.envs.seeds import Purpose
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.errors import UnfixableError
from rollcast.interfaces import Metrics, State, UpdateContext
from rollcast.policies.weights import add_prefix, strip_prefix
from rollcast.spec.algorithms import OffPolicySettings, value_at


class ReplayBatch(NamedTuple):
    """The B transitions that one learner has of a gradient step. The target is `returns + discounts * next value`.

    The observations come from the algorithm's `obs_batch`, and `returns` and `discounts` from its `tensor`.
    """

    observations: Any
    actions: Array
    """`[B]` for a Discrete space, and `[B, act]`, within the environment's bounds, for a Box."""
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


def gradient_steps_due(settings: OffPolicySettings, steps: int) -> int:
    """Returns the gradient steps of a job's first `steps`. Exact fractions keep rounding from losing any."""
    return int(Fraction(str(settings.updates_per_step)) * max(steps - settings.learning_starts, 0))


class OffPolicyAlgorithm(BaseAlgorithm):
    """The base of algorithms with a replay buffer. A subclass builds its networks, and writes `gradient_step`."""

    settings: OffPolicySettings

    def __init__(self, config: AlgorithmConfig, *, n_step: int = 1, prioritized: bool = False) -> None:
        super().__init__(config)
        try:
            self.replay = ReplayBuffer(self.spaces, self.settings.buffer_size, config.columns, prioritized=prioritized)
        except MemoryError as error:
            raise UnfixableError(f"bufferSize is more than the learner's memory holds: {error}") from None
        self.gradient_steps = 0
        """The number of gradient steps that the job has taken before the present one."""
        self._n_step, self._segments = n_step, ReplaySegments(self.replay, config.index)
        self._batch_fraction = len(self.dist.local_part(range(self.settings.batch_size))) / self.settings.batch_size

    @abstractmethod
    def gradient_step(
        self, batch: ReplayBatch, learning_rate: float, context: UpdateContext, rng: np.random.Generator
    ) -> dict[str, Any]:
        """Learns from one batch. Returns its metrics, as scalars without a gradient. A step may leave some out.

        Draw any noise from `rng`, so that a resumed run draws the same.
        """

    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        for trajectory in trajectories:  # The empty ones too, or their rounds would look lost.
            self.replay.add(trajectory)
        self.normalizer.update(non_empty(trajectories))

        settings, rng, metrics = self.settings, self.rng(Purpose.REPLAY, context.update), []
        due = gradient_steps_due(settings, context.steps_after) - gradient_steps_due(settings, context.steps_before)
        learning_rate = value_at(settings.learning_rate, context.progress)
        for _ in range(due if len(self.replay) else 0):
            metrics.append(self.gradient_step(self._sample(rng), learning_rate, context, rng))
            self.gradient_steps += 1
            context.on_gradient_step()
        means = self.mean_metrics(metrics, [self._batch_fraction] * len(metrics))
        return means | {"learningRate": learning_rate, "gradientSteps": self.gradient_steps}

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
        dist, gamma = self.dist, self.settings.gamma
        slots = self.replay.sample_slots(self.settings.batch_size, rng)
        rows = slice(dist.rank if self._batch_fraction else 0, None, dist.world_size)
        transitions = self.replay.read(slots[rows], self._n_step, gamma)
        returns = np.add.reduce(
            self.normalizer.scale_rewards(transitions.rewards) * powers(gamma, self._n_step)[:-1], 1
        )
        return ReplayBatch(
            self.obs_batch(transitions.observations),
            transitions.actions,
            self.tensor(returns),
            self.obs_batch(transitions.next_observations),
            self.tensor(transitions.discounts),
            slots,
            rows,
            self._batch_fraction,
        )
