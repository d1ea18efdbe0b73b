"""Networks and algorithms as users write them."""

import os
import random
import signal
from collections import deque
from pathlib import Path

import numpy as np
import torch
from gymnasium.spaces import flatdim
from torch import nn

import rollcast
from rollcast.lifecycle.variables import COMPONENT_NAME


def flat(value):
    if isinstance(value, torch.Tensor):
        return value.flatten(1)
    return torch.cat([flat(part) for part in (value.values() if isinstance(value, dict) else value)], 1)


class IrregularEncoder(nn.Module):
    """A network with dropout, batch normalization, a lazy layer, a frozen layer and a layer that is never used."""

    def __init__(self, space, width=16):
        super().__init__()
        self.frozen, self.unused = nn.Linear(flatdim(space), width).requires_grad_(False), nn.Linear(1, 1)
        self.layers = nn.Sequential(nn.LazyLinear(width), nn.BatchNorm1d(width), nn.Dropout(0.05), nn.Tanh())

    def forward(self, observation):
        return self.layers(self.frozen(flat(observation)))


class AttentionEncoder(nn.Module):
    """A transformer layer over 256 tokens, which is enough for a GPU's fused kernels to split their sums."""

    def __init__(self, space):
        super().__init__()
        self.tokens = nn.Linear(flatdim(space), 256 * 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 16, dropout=0.0, batch_first=True)

    def forward(self, observation):
        return self.layer(self.tokens(flat(observation)).reshape(-1, 256, 16)).mean(1)


class ProjectionEncoder(nn.Linear):
    """A network with a random tensor that its `state_dict` leaves out."""

    def __init__(self, space):
        super().__init__(8, 8)
        self.projection = torch.randn(flatdim(space), 8)

    def forward(self, observation):
        return super().forward(flat(observation) @ self.projection)


class OwnLSTMEncoder(nn.LSTM):
    """An LSTM over the observation's numbers. On a GPU, `flatten_parameters` moves its weights."""

    def __init__(self, space):
        super().__init__(1, 8, batch_first=True)

    def forward(self, observation):
        self.flatten_parameters()
        return super().forward(flat(observation)[..., None])[0][:, -1]


class PoolingEncoder(nn.Linear):
    """A network with adaptive pooling, whose gradient has no deterministic kernel on a GPU."""

    def __init__(self, space):
        super().__init__(flatdim(space), 25)

    def forward(self, observation):
        return nn.functional.adaptive_avg_pool2d(super().forward(observation).reshape(-1, 1, 5, 5), 3).flatten(1)


class UntraceableEncoder(nn.Linear):
    """A network that branches on its batch size, which an ONNX trace cannot follow."""

    def __init__(self, space):
        super().__init__(flatdim(space), 8)

    def forward(self, observation):
        return super().forward(observation) * (100 if len(observation) < 10 else -100)


class FreezeAtExitEncoder(nn.Linear):
    """A network that makes learner 0 freeze where it would exit, while the file FREEZE_FILE exists."""

    def __init__(self, space):
        super().__init__(flatdim(space), 8)
        if Path(os.environ["FREEZE_FILE"]).exists() and os.environ[COMPONENT_NAME].endswith("learner-0"):
            os._exit = lambda _: signal.raise_signal(signal.SIGSTOP)


class ScalarEncoder(nn.Module):
    """A faulty network, which returns one number in place of a row of features for each observation."""

    def __init__(self, space):
        super().__init__()

    def forward(self, observation):
        return observation.sum()


class StatefulAlgorithm(rollcast.CustomAlgorithm):
    """A policy gradient that keeps every kind of state, and whose updates depend on all of it."""

    def __init__(self, network, keep=None):
        super().__init__(network)
        self.scale = torch.ones(1, requires_grad=True)
        self.optimizer = torch.optim.SGD([*network.parameters(), self.scale], 0.01, momentum=0.9)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.99)
        self.generator, self.recent, self.counts = np.random.default_rng(1), deque(maxlen=3), {1: np.zeros(2)}
        self.squash, self.extra = torch.tanh, open if keep is None else object()

    def learn(self, batch):
        self.recent.append(batch.rewards.mean().item())
        self.counts[1] += [len(batch), batch.terminated.sum().item()]
        noise = self.generator.random() + random.random() + np.random.rand() + torch.rand(()).item()
        self.baseline = sum(self.recent) / 3 + noise / 100 + self.counts[1].sum() / 1e6
        log_probs, _ = self.network.judge(batch.observations, batch.actions)
        self.optimizer.zero_grad()
        (-(log_probs * (batch.rewards - self.baseline)).mean() * self.squash(self.scale)).sum().backward()
        self.optimizer.step()
        self.schedule.step()
        return {"baseline": self.baseline}


class FailingAlgorithm(rollcast.CustomAlgorithm):
    """An algorithm whose update raises an error, or returns a loss of NaN."""

    def __init__(self, network, how):
        super().__init__(network)
        self.how = how

    def learn(self, batch):
        return {"loss": 1 / 0 if self.how == "raise" else float("nan")}
