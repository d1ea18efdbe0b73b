"""What DQN and SAC share: tracks go into a replay buffer, and gradient steps keep pace with environment steps."""

from abc import abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rollcast.algorithms.base import Algorithm, Figures, Lesson, means, tensor
from rollcast.algorithms.policy import Arrays
from rollcast.algorithms.replay import Replay
from rollcast.algorithms.seen import Seen
from rollcast.envs.cast import Part
from rollcast.envs.rollout import Track
from rollcast.envs.seeds import Purpose
from rollcast.envs.spaces import Array
from rollcast.errors import UnfixableError
from rollcast.spec import algorithms
from rollcast.spec.training import Training

Settings = algorithms.DQN | algorithms.SAC


class Minibatch(NamedTuple):
    slots: Array
    seen: Seen
    actions: Array
    returns: Tensor
    following: Seen
    discounts: Tensor


def gradient_steps(settings: Settings, steps: int) -> int:
    """How many are due after that many environment steps. In exact fractions, so that none is lost to rounding."""
    return int(Fraction(str(settings.updates_per_step)) * max(steps - settings.learning_starts, 0))


class OffPolicy(Algorithm):
    FIGURES: tuple[str, ...]

    def __init__(
        self, training: Training, part: Part, index: int, settings: Settings, n_step: int = 1, prioritized: bool = False
    ) -> None:
        super().__init__(training, part, index)
        self._pace, self._n_step = settings, n_step
        self._gradient_steps = 0
        try:
            self.replay = Replay(part.spaces, settings.buffer_size, self._columns, prioritized=prioritized)
        except MemoryError as error:
            raise UnfixableError(f"bufferSize is more than the learner's memory holds: {error}") from None

    def state(self) -> Arrays:
        replay = {f"replay.{name}": array for name, array in self.replay.state().items()}
        return super().state() | replay | {"gradient_steps": np.array([self._gradient_steps])}

    def load(self, state: Arrays) -> None:
        """The buffer is loaded apart, with its segments."""
        super().load(state)
        self._gradient_steps = int(state["gradient_steps"][0])

    def _remember(self, tracks: Sequence[Track]) -> None:
        for track in tracks:  # Without the empty ones, their rounds would look lost.
            self.replay.add(track)

    def _learn(self, tracks: list[Track], lesson: Lesson) -> Figures:
        settings, normalize = self._pace, self._training.normalize
        if tracks and (normalize.observations or normalize.rewards):
            self._take_in(tracks)
        owed = gradient_steps(settings, lesson.steps_after) - gradient_steps(settings, lesson.steps_before)
        learning_rate = algorithms.value_at(settings.learning_rate, lesson.progress)
        generator, figures = self._stream(Purpose.REPLAY, lesson.update), []
        for _ in range(owed if len(self.replay) else 0):
            figures.append(self._step(self._minibatch(generator), learning_rate, lesson, generator))
            lesson.breathe()
        self._gradient_steps += len(figures)
        return means(self.FIGURES, figures) | {"learningRate": learning_rate, "gradientSteps": self._gradient_steps}

    @abstractmethod
    def _step(self, batch: Minibatch, rate: float, lesson: Lesson, generator: np.random.Generator) -> list[Tensor]:
        """One gradient step. Returns its FIGURES."""

    def _minibatch(self, generator: np.random.Generator) -> Minibatch:
        slots, gamma = self.replay.draw(self._pace.batch_size, generator), self._pace.gamma
        observations, actions, rewards, following, discounts = self.replay.sample(slots, self._n_step, gamma)
        returns = (self._scaled(rewards) * gamma ** np.arange(self._n_step)).sum(axis=1)
        return Minibatch(
            slots, self._seen(observations), actions, tensor(returns), self._seen(following), tensor(discounts)
        )
