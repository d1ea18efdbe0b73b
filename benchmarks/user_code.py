"""A network and an algorithm that keep state wherever users do, for the chaos benchmark."""

import random
from collections.abc import Callable

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

import rollcast


class FourierEncoder(nn.Module):
    """Random Fourier features, with state outside its `state_dict` and draws from all three global generators."""

    def __init__(self, space: Box) -> None:
        super().__init__()
        self.frequencies = torch.randn(space.shape[0], 16)
        self.phases = torch.tensor(np.random.uniform(0, 6, 16), dtype=torch.float32)
        self.gradient_steps = 0
        self.layers = nn.Sequential(nn.Linear(16, 16), nn.Dropout(0.05), nn.Tanh())

    def forward(self, observation: Tensor) -> Tensor:
        self.gradient_steps += self.training
        noise = (np.random.normal() + random.random()) / (10 + self.gradient_steps)
        features: Tensor = self.layers((observation @ self.frequencies + self.phases).cos() + noise)
        return features


class RunningBaseline:
    """A callable with state, but no `state_dict`."""

    def __init__(self) -> None:
        self.mean = 0.0

    def __call__(self, rewards: Tensor) -> Tensor:
        self.mean += (rewards.mean().item() - self.mean) / 10
        return rewards - self.mean


def decaying(value: float) -> Callable[[], float]:
    """Returns a closure with state."""

    def next_value() -> float:
        nonlocal value
        value *= 0.99
        return value

    return next_value


class Reinforce(rollcast.CustomAlgorithm):
    """A policy gradient whose every update depends on a callable, a closure and a class attribute."""

    updates = 0

    def __init__(self, network: "rollcast.ActorCritic") -> None:
        super().__init__(network)
        self.optimizer = torch.optim.Adam(network.parameters(), 1e-3)
        self.baseline, self.entropy_bonus = RunningBaseline(), decaying(0.1)

    def learn(self, batch: "rollcast.Batch") -> dict[str, float]:
        Reinforce.updates += 1
        log_probs, entropy = self.network.evaluate_actions(batch.observations, batch.actions)
        gain = (log_probs * self.baseline(batch.rewards)).mean() + self.entropy_bonus() * entropy.mean()
        self.optimizer.zero_grad()
        torch.autograd.backward(-gain * (1 + np.random.random() / Reinforce.updates))
        self.optimizer.step()
        return {"ownUpdates": Reinforce.updates}
