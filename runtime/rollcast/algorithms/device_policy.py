"""A policy on the learner's GPU, for remote inference."""

from collections.abc import Callable

import torch
from torch import Tensor

from rollcast.algorithms.policy import Policy, features
from rollcast.algorithms.seat import Seat, array_of
from rollcast.envs.spaces import Array


class DevicePolicy:
    def __init__(self, policy: Policy, seat: Seat) -> None:
        """It takes the policy's trunk with it."""
        self._policy, self._seat = policy, seat
        self._layers = [(seat.tensor(weight), seat.tensor(bias)) for weight, bias in policy.layers["policy"]]
        self._activation = torch.tanh if policy.blueprint.activation == "tanh" else torch.relu
        if policy.trunk:
            policy.trunk.module.to(seat.device)

    def start(self, records: Array, memory: Array | None) -> Callable[[], Array]:
        """Queues `Policy.outputs`, and returns what waits for them. The next batch's transfer can start meanwhile."""
        policy, seat = self._policy, self._seat
        rows, after = seat.tensor(numbers := features(policy.spaces, policy.arrays, records)), None
        if policy.trunk:
            images = policy.spaces.images(records)
            before = rows[:, :0] if memory is None else seat.tensor(memory)
            with policy.trunk.repeatable(numbers, images, seat.device):
                rows, after = policy.trunk.module.step(rows, [seat.put(torch.tensor(i)) for i in images], before)
        for index, (weight, bias) in enumerate(self._layers):
            rows = torch.addmm(bias, self._activation(rows) if index else rows, weight)
        return lambda: self._finished(records, rows, rows[:, :0] if after is None else after)

    def _finished(self, records: Array, scores: Tensor, memory: Tensor) -> Array:
        return self._policy.completed(records, array_of(scores), array_of(memory))
