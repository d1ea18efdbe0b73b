"""Small environments with known answers, and with the faults of real simulators."""

import ctypes
import os
import pkgutil
import random
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Text

from benchmarks.throttle import Throttled, throttle


class Walk(gymnasium.Env):
    """A walk along a line. A step toward the middle has a reward of 1, and the episode terminates at either edge."""

    action_space = Discrete(2)

    def __init__(self, offset=0.0, length=25, edge=3, unseeded=False, leaks=False):
        self.observation_space = Box(-np.inf, np.inf, (2,), np.float64)
        self._offset, self._length, self._unseeded, self._leaks = offset, length, unseeded, leaks
        self._edge, self._position, self._buffer = edge, 0.0, np.zeros(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        _inject_fault("reset" if seed else "first-reset")  # An actor looks for action masks with the seed 0.
        self._position, self._time = self.np_random.uniform(-1, 1) + self._leaks * self._position / 1000, 0
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = _inject_fault("step") or float((action == 1) == (self._position < 0))
        self._position += action - 0.5 + self.np_random.normal(0, 0.1) + (self._unseeded and random.random() / 1000)
        self._time += 1
        return self._observe(), reward, abs(self._position) > self._edge, self._time >= self._length, {}

    def _observe(self):
        self._buffer[:] = self._position + self._offset, self._time / self._length  # The same array every time.
        return self._buffer


class ContinuousBandit(gymnasium.Env):
    """A one-step episode that shows one of three targets. The reward is minus the action's squared distance to it."""

    observation_space = Discrete(3, start=-1)
    action_space = Box(-1, 1, (1, 2), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._target = int(self.np_random.integers(-1, 2))
        return self._target, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return 0, -np.square(action - self._target / 2).sum(), True, False, {}


class ConstantReward(gymnasium.Env):
    """The reward is always 1 and the observation is constant. After five steps it is truncated, or it terminates."""

    observation_space = Box(0, 1, (1,), np.float32)
    action_space = Discrete(2, start=5)

    def __init__(self, terminal):
        self._terminal = terminal

    def reset(self, *, seed=None, options=None):
        self._time = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self._time += 1
        return np.ones(1, np.float32), 1, self._time == 5 and self._terminal, self._time == 5, {}


def throttled(factory, **settings):
    """Builds any other environment, and makes its steps slow while the test's `throttle` file exists."""
    env = pkgutil.resolve_name(factory)(**settings)
    step = env.step

    def slow_step(action):
        throttle()
        return step(action)

    env.step = slow_step
    return env


def walk(**settings):
    """A `Walk` whose steps are slow while the test's `throttle` file exists."""
    _inject_fault("build")
    return Throttled(Walk(**settings))


def hash_dependent():
    """A walk whose observations depend on the order of a set of strings, and so on PYTHONHASHSEED."""
    return walk(offset=[*{str(number) for number in range(5000)}].index("0") / 5000)


def walk_that_logs_its_pins():
    """It appends two of its process's variables to the file PINS_FILE."""
    with Path(os.environ["PINS_FILE"]).open("a") as file:
        print([os.environ.get(name) for name in ("OPENBLAS_CORETYPE", "MKL_CBWR")], file=file)
    return Walk()


def text_observations():
    """A walk with a `Text` observation space, which Rollcast does not support."""
    env = Walk()
    env.observation_space = Dict(position=env.observation_space, words=Text(5))
    return env


def _inject_fault(where):
    """Fails as the variable TOY_FAULT says, which is `where:what:times`. If `what` is a number, it is the reward.

    The times are counted over all processes, as files in the folder TOY_DIR.
    """
    place, what, times = os.environ.get("TOY_FAULT", "::").split(":")
    if place != where or not any(map(_claim_fault, range(int(times)))):
        return None
    if what == "exit":
        os._exit(3)
    if what == "raise":
        raise RuntimeError("the simulator broke")
    if what == "memory":
        raise MemoryError
    if what == "import":
        raise ModuleNotFoundError("No module named 'simulator'")
    if what == "hang":
        threading.Event().wait()
    if what == "wait":
        while not Path(os.environ["TOY_DIR"], "go").exists():
            time.sleep(0.02)
        return None
    if what == "hang-in-c":
        ctypes.PyDLL(None).sleep(3600)
    return float(what)


def _claim_fault(number):
    try:
        Path(os.environ["TOY_DIR"], f"fault-{number}").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
