"""Deep Q-learning (Mnih et al., 2015), with double, dueling, n-step and prioritized forms."""

import copy
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from rollcast.algorithms.adam import Adam
from rollcast.algorithms.base import Figures, Lesson
from rollcast.algorithms.networks import QNetwork
from rollcast.algorithms.off_policy import Minibatch, OffPolicy
from rollcast.algorithms.policy import Arrays
from rollcast.algorithms.seat import ALONE, Seat, array_of
from rollcast.envs.spec import PolicyGroup
from rollcast.envs.trajectory import Trajectory
from rollcast.errors import UnfixableError
from rollcast.spec.algorithms import value_at
from rollcast.spec.training import Training


class DQN(OffPolicy):
    FIGURES = ("valueLoss", "meanQ")
    networks: QNetwork

    def __init__(self, training: Training, part: PolicyGroup, index: int, seat: Seat = ALONE) -> None:
        assert training.algorithm.dqn
        self._settings = settings = training.algorithm.dqn
        if not part.spaces.action.discrete:
            raise UnfixableError(f"dqn needs Discrete actions; {part.name} has {part.spaces.action}. Try sac or ppo")
        super().__init__(training, part, index, seat, settings, settings.n_step, settings.prioritized)
        self.networks = QNetwork(part.spaces, training.network, settings.dueling, self._initializer).to(seat.device)
        self.target = copy.deepcopy(self.networks)
        self._adam = Adam(self.networks, seat)

    def adopt(self, policy: Arrays, steps: int) -> None:
        super().adopt(policy, steps)
        self.target.load_state_dict(self.networks.state_dict())

    def targets(self, batch: Minibatch) -> Tensor:
        with torch.no_grad():
            values = self.target.forward(batch.following)
            chooser = self.networks.forward(batch.following) if self._settings.double else values
            return batch.returns + batch.discounts * values.gather(1, chooser.argmax(1, keepdim=True)).squeeze(1)

    def _learn(self, tracks: list[Trajectory], lesson: Lesson) -> Figures:
        every = self._settings.target_update_steps
        if lesson.steps_after // every > lesson.steps_before // every:
            self.target.load_state_dict(self.networks.state_dict())
        return super()._learn(tracks, lesson)

    def _step(self, batch: Minibatch, rate: float, lesson: Lesson, generator: np.random.Generator) -> list[Tensor]:
        settings, tensor, targets = self._settings, self._seat.tensor, self.targets(batch)
        values = self.networks.forward(batch.seen).gather(1, tensor(batch.actions)[:, None]).squeeze(1)
        losses = torch.nn.functional.smooth_l1_loss(values, targets, reduction="none")
        if priorities := self.replay.priorities:
            beta = min(value_at(settings.importance_exponent, lesson.progress), 1)
            losses = losses * tensor(priorities.weights(batch.slots, beta)[batch.rows])
            errors = np.zeros(len(batch.slots))
            errors[batch.rows] = array_of(values.detach() - targets) if batch.share else 0
            priorities.learn(batch.slots, self._seat.total(errors), settings.priority_exponent)
        loss = losses.mean()
        self._adam.descend(loss, rate, settings.max_grad_norm, batch.share)
        return [loss.detach(), values.detach().mean()]

    def _other_tensors(self) -> Mapping[str, Mapping[str, Tensor]]:
        return {"adam": self._adam.tensors(), "target": self.target.state_dict()}
