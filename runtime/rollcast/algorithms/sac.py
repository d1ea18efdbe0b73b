"""Soft actor-critic (Haarnoja et al., 2018), with twin critics and a learned entropy weight."""

import copy
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.algorithms.adam import Adam
from rollcast.algorithms.base import Lesson
from rollcast.algorithms.drawing import unscaled
from rollcast.algorithms.networks import SquashedGaussian, TwinCritics, trunk_of
from rollcast.algorithms.off_policy import Minibatch, OffPolicy
from rollcast.algorithms.policy import Arrays
from rollcast.algorithms.seat import ALONE, Seat
from rollcast.envs.spec import PolicyGroup
from rollcast.errors import UnfixableError
from rollcast.spec.training import Training


class SAC(OffPolicy):
    FIGURES = ("policyLoss", "valueLoss", "entropy", "entropyCoefficient", "meanQ")

    def __init__(self, training: Training, part: PolicyGroup, index: int, seat: Seat = ALONE) -> None:
        assert training.algorithm.sac
        self._settings, spaces = training.algorithm.sac, part.spaces
        if not spaces.action.bounded:
            found = "an infinite bound" if spaces.action.kind == "Box" else spaces.action
            raise UnfixableError(f"sac needs Box actions with finite bounds; {part.name} has {found}. Try ppo")
        super().__init__(training, part, index, seat, self._settings)
        trunk = trunk_of(spaces, training.network, self._initializer)
        self._actor = SquashedGaussian(spaces, training.network, self._initializer, trunk).to(seat.device)
        self._critics = TwinCritics(spaces, training.network, self._initializer, trunk).to(seat.device)
        self._targets = copy.deepcopy(self._critics)
        self._pairs = list(zip(self._targets.parameters(), self._critics.parameters(), strict=True))
        self._temperature = nn.ParameterDict({"log": nn.Parameter(torch.zeros(1))}).to(seat.device)
        self.networks = nn.ModuleDict(dict([*self._actor.named_children(), *self._critics.named_children()]))
        learned = {"actor": self._actor, "critics": self._critics, "weight": self._temperature}
        self._adams = {name: Adam(module, seat) for name, module in learned.items()}

    def adopt(self, policy: Arrays, steps: int) -> None:
        super().adopt(policy, steps)
        self._targets.load_state_dict(self._critics.state_dict())

    def _step(self, batch: Minibatch, rate: float, lesson: Lesson, generator: np.random.Generator) -> list[Tensor]:
        space, tensor, log_weight = self._spaces.action, self._seat.tensor, self._temperature["log"]
        noises = generator.standard_normal((2, len(batch.slots), space.size), np.float32)
        noise, next_noise = tensor(noises[:, batch.rows])
        with torch.no_grad():
            weight = log_weight.exp().squeeze()
            next_actions, next_log_probs = self._actor.forward(self._critics.encode(batch.following), next_noise)
            soft_values = self._targets.forward(batch.following, next_actions).amin(1) - weight * next_log_probs
            targets = batch.returns + batch.discounts * soft_values

        seen = self._critics.encode(batch.seen)
        values = self._critics.forward(seen, tensor(unscaled(space, batch.actions)))
        value_loss = (values - targets[:, None]).square().mean()
        self._adams["critics"].descend(value_loss, rate, share=batch.share)

        seen = seen.detached()
        actions, log_probs = self._actor.forward(seen, noise)
        policy_loss = (weight * log_probs - self._critics.forward(seen, actions, fixed=True).amin(1)).mean()
        self._adams["actor"].descend(policy_loss, rate, share=batch.share)

        entropy = -log_probs.detach().mean()  # Its target is -1 for each dimension of the action.
        self._adams["weight"].step((entropy + space.size).reshape(1), rate, share=batch.share)
        with torch.no_grad():
            for target, critic in self._pairs:
                target.lerp_(critic, self._settings.tau)
            if self._critics.trunk:
                for theirs, ours in zip(self._targets.buffers(), self._critics.buffers(), strict=True):
                    theirs.copy_(ours)
        return [policy_loss.detach(), value_loss.detach(), entropy, weight, values.detach().mean()]

    def _other_tensors(self) -> Mapping[str, Mapping[str, Tensor]]:
        adams = {f"adam.{name}": adam.tensors() for name, adam in self._adams.items()}
        return {"target": self._targets.state_dict(), "temperature": self._temperature.state_dict(), **adams}
