"""What DQN and SAC share: tracks go into a replay buffer, and gradient steps keep pace with environment steps."""

from abc import abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rollcast.algorithms.base import Algorithm, Figures, Lesson
from rollcast.algorithms.policy import Arrays
from rollcast.algorithms.replay import Replay
from rollcast.algorithms.seat import Seat
from rollcast.algorithms.seen import Seen
from rollcast.envs.seeds import Purpose
from rollcast.envs.spaces import Array
from rollcast.envs.spec import PolicyGroup
from rollcast.envs.trajectory import Trajectory
from rollcast.errors import UnfixableError
from rollcast.spec import algorithms
from rollcast.spec.training import Training

Settings = algorithms.OffPolicySettings


class Minibatch(NamedTuple):
    slots: Array
    """Of the whole minibatch. The other arrays have only this learner's `rows` of it."""
    seen: Seen
    actions: Array
    returns: Tensor
    following: Seen
    discounts: Tensor
    rows: slice = slice(None)
    share: float = 1
    """With 0, the rows are borrowed."""


def gradient_steps(settings: Settings, steps: int) -> int:
    """How many are due after that many environment steps. In exact fractions, so that none is lost to rounding."""
    return int(Fraction(str(settings.updates_per_step)) * max(steps - settings.learning_starts, 0))


class OffPolicy(Algorithm):
    FIGURES: tuple[str, ...]

    def __init__(
        self,
        training: Training,
        part: PolicyGroup,
        index: int,
        seat: Seat,
        settings: Settings,
        n_step: int = 1,
        prioritized: bool = False,
    ) -> None:
        super().__init__(training, part, index, seat)
        self._pace, self._n_step = settings, n_step
        self._gradient_steps = 0
        self._share = len(seat.own(range(settings.batch_size))) / settings.batch_size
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

    def _remember(self, tracks: Sequence[Trajectory]) -> None:
        for track in tracks:  # Without the empty ones, their rounds would look lost.
            self.replay.add(track)

    def _learn(self, tracks: list[Trajectory], lesson: Lesson) -> Figures:
        settings = self._pace
        if tracks:
            self._take_in(tracks)
        owed = gradient_steps(settings, lesson.steps_after) - gradient_steps(settings, lesson.steps_before)
        learning_rate = algorithms.value_at(settings.learning_rate, lesson.progress)
        generator, figures = self._stream(Purpose.REPLAY, lesson.update), []
        for _ in range(owed if len(self.replay) else 0):
            figures.append(self._step(self._minibatch(generator), learning_rate, lesson, generator))
            lesson.breathe()
        self._gradient_steps += len(figures)
        means = self._means(self.FIGURES, figures, [self._share] * len(figures))
        return means | {"learningRate": learning_rate, "gradientSteps": self._gradient_steps}

    @abstractmethod
    def _step(self, batch: Minibatch, rate: float, lesson: Lesson, generator: np.random.Generator) -> list[Tensor]:
        """One gradient step. Returns its FIGURES."""

    def _minibatch(self, generator: np.random.Generator) -> Minibatch:
        slots, gamma = self.replay.draw(self._pace.batch_size, generator), self._pace.gamma
        rows, tensor = slice(self._seat.rank if self._share else 0, None, self._seat.size), self._seat.tensor
        observations, actions, rewards, following, discounts = self.replay.sample(slots[rows], self._n_step, gamma)
        returns = (self._scaled(rewards) * gamma ** np.arange(self._n_step)).sum(axis=1)
        seen, after = self._seen(observations), self._seen(following)
        return Minibatch(slots, seen, actions, tensor(returns), after, tensor(discounts), rows, self._share)
