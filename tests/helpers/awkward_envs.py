"""Ordinary environments that are easy to get wrong: with masks, odd bounds, bad values or the global generators."""

import random

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from tests.helpers.space_envs import ContextualBandit

MASKED_ACTIONS = {
    "discrete": Discrete(4, start=1),
    "multi": MultiDiscrete([3, 2]),
    "bits": MultiBinary(2),
    "mixed": Tuple([Discrete(3), Box(-1, 1, (1,))]),
}


class OneLegalAction(gymnasium.Env):
    """In each step, each choice has one legal option, and any other fails an assertion. `where` offers the mask."""

    def __init__(self, where="info", actions="discrete"):
        self.action_space, self._where = MASKED_ACTIONS[actions], where
        self._counts = {"discrete": [4], "multi": [3, 2], "bits": [2, 2], "mixed": [3]}[actions]
        self._first = 1 if actions == "discrete" else 0
        self.observation_space = Box(0, 1, (1,))
        if where == "observation":
            self.observation_space = Dict(
                observation=self.observation_space, action_mask=MultiBinary(sum(self._counts))
            )
        if where == "method":
            self.action_masks = lambda: self._mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._time = 0
        return self._observe()

    def step(self, action):
        chosen = np.ravel(action[0] if isinstance(action, tuple) else action) - self._first
        assert chosen.tolist() == self._legal, "the action is not legal"
        self._time += 1
        observation, info = self._observe()
        return observation, 1.0, False, self._time == 5, info

    def _observe(self):
        self._legal = [int(self.np_random.integers(count)) for count in self._counts]
        rows = [np.arange(count) == legal for count, legal in zip(self._counts, self._legal, strict=True)]
        self._mask, observation = np.concatenate(rows).astype(np.int8), np.zeros(1, np.float32)
        if self._where == "observation":
            return {"observation": observation, "action_mask": self._mask}, {}
        return observation, {"action_mask": self._mask} if self._where == "info" else {}


def one_legal_action_batch(num_envs, **settings):
    return gymnasium.vector.SyncVectorEnv([lambda: OneLegalAction(**settings)] * num_envs)


class Thermostat(ContextualBandit):
    """The reward is minus the distance from the action to `best`, as a share of the range."""

    observation_space = Discrete(1)

    def __init__(self, low, high, best):
        self.action_space, self._best = Box(np.float32(low), np.float32(high)), np.array(best)

    def sample_context(self):
        return 0

    def reward(self, context, action):
        return -np.abs(action - self._best).sum() / (self.action_space.high - self.action_space.low).max()


class Board(ContextualBandit):
    """Random observations of any shape and dtype."""

    action_space = Discrete(2)

    def __init__(self, shape, dtype="float32"):
        self.observation_space = Box(0, 255 if dtype == "uint8" else 1, tuple(shape), np.dtype(dtype))

    def sample_context(self):
        return self.np_random.integers(2, size=self.observation_space.shape).astype(self.observation_space.dtype)

    def reward(self, context, action):
        return action


class Scripted:
    """A duck-typed environment whose `step` returns what it is given. Its observations should be two bytes."""

    observation_space, action_space = Box(0, 255, (2,), np.uint8), Discrete(2)

    def __init__(self, result):
        self._result = result
        self.last = self.possible_agents = None  # PettingZoo's names, which here mean something else.

    def reset(self, seed=None):
        return np.zeros(2, np.uint8), {}

    def step(self, action):
        return self._result


class OldReset(Scripted):
    """The `reset` of the old gym package takes no seed."""

    def reset(self):
        return np.zeros(2, np.uint8)


class GlobalWalk(gymnasium.Env):
    """A walk that seeds a global generator in `reset`, and draws from it in `step`."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,), np.float64), Discrete(2)

    def __init__(self, generator):
        if generator == "torch":
            import torch

            self._seed, self._draw = torch.manual_seed, lambda: torch.rand(()).item()
        else:
            module = {"numpy": np.random, "random": random}[generator]
            self._seed, self._draw = module.seed, module.random

    def reset(self, *, seed=None, options=None):
        self._seed(seed % 2**32)
        self._position = self._draw()
        return np.array([self._position]), {}

    def step(self, action):
        self._position += action - self._draw()
        return np.array([self._position]), -abs(self._position), abs(self._position) > 3, False, {}


class SharedCounter(gymnasium.Env):
    """Its instances share a class attribute, so each is deterministic only while it is alone."""

    observation_space, action_space, time = Box(0, np.inf, (1,)), Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        SharedCounter.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        SharedCounter.time += 1
        return np.float32([self.time]), 0.0, self.time >= 5, False, {}


def unnamed_autoreset_batch(num_envs, mode):
    from tests.helpers.space_envs import vector_env

    env = vector_env(num_envs, mode)
    env.metadata = {}
    return env


def normalized_cartpole():
    return gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))


class ScrollingScreen(gymnasium.Env):
    """A stack of four 32x32 frames that gains one in each step, beside a number."""

    action_space = Discrete(2)

    def __init__(self, channels_last=False):
        self._channels_last = channels_last
        screen = Box(0, 255, (32, 32, 4) if channels_last else (4, 32, 32), np.uint8)
        self.observation_space = Dict(screen=screen, time=Box(0, 99, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._frames = [self._frame()] * 4
        return self._observe(), {}

    def step(self, action):
        self._frames.append(self._frame())
        return self._observe(), float(action), False, len(self._frames) == 34, {}

    def _frame(self):
        return self.np_random.integers(256, size=(32, 32), dtype=np.uint8)

    def _observe(self):
        screen = np.stack(self._frames[-4:], axis=2 if self._channels_last else 0)
        return {"screen": screen, "time": np.float32([len(self._frames)])}


def awkward(name, **kwargs):
    """Returns `spec.training.env` for one of this module's environments."""
    return {"factory": f"{__name__}:{name}", "kwargs": kwargs}
