"""Small environments with nested spaces and images, and vector environments made of them."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Tuple

NESTED_SPACE = Dict(
    {
        "arm": Tuple([Box(-1, 1, (2, 2), np.float64), Discrete(3, start=-1), Box(0, 9, (), np.int16)]),
        "deep": Dict(er=Dict(est=Tuple([MultiBinary((2, 3))]))),
        "dials": MultiDiscrete([[2, 3], [4, 1]], start=[[0, -5], [7, 1]]),
        "either": OneOf([Discrete(2), Box(2, 3, (1,), np.float32)]),
        "switch": Box(0, 1, (2,), bool),
    }
)
IMAGE_SPACE = Dict(colour=Box(0, 255, (12, 10, 3), np.uint8), planes=Box(0, 1, (2, 9, 9), bool), speed=Box(-1, 1, (2,)))
SPACES = {
    "everything": NESTED_SPACE,
    "cameras": IMAGE_SPACE,
    "grey": Box(0, 255, (40, 36), np.uint8),
    "dials": NESTED_SPACE["dials"],
    "bits": MultiBinary(3),
    "choice": Discrete(3, start=2),
    "box": Box(np.float32([-2, 0]), np.float32([2, 5])),
}


class RandomObservations(gymnasium.Env):
    """Episodes of three steps with random observations from one space. It checks that actions are in another."""

    def __init__(self, observations="box", actions="choice"):
        self.observation_space, self.action_space = SPACES[observations], SPACES[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._time = 0
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self._time += 1
        reward = float(gymnasium.spaces.flatten(self.action_space, action)[0])
        return self._observe(), reward, self._time == 3 and reward > 0, self._time == 3, {}

    def _observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))  # All instances share the space.
        return self.observation_space.sample()


class ContextualBandit(gymnasium.Env):
    """A one-step episode whose reward depends on the observation and the action. Subclasses define both."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._context = self.sample_context()
        return self._context, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self._context, float(self.reward(self._context, action)), True, False, {}


class DictObservationBandit(ContextualBandit):
    """The right action is the XOR of the observation's two parts, so a policy must use both."""

    observation_space = Dict(arrow=Box(-1, 1, (1,)), sign=Discrete(2))
    action_space = Discrete(2)

    def sample_context(self):
        arrow = self.np_random.choice([-1, 1]) * self.np_random.uniform(0.3, 1, 1)
        return {"arrow": arrow.astype(np.float32), "sign": int(self.np_random.integers(2))}

    def reward(self, context, action):
        return action == (context["arrow"][0] > 0) ^ context["sign"]


class CompositeActionBandit(ContextualBandit):
    """Each of the action's four parts earns a quarter of the reward for matching the observation."""

    observation_space = Discrete(2)
    action_space = Dict(
        dials=MultiDiscrete([2, 5], start=[0, 10]), panel=Tuple([MultiBinary(1), Box(0, 1, (1,), np.float32)])
    )

    def sample_context(self):
        return int(self.np_random.integers(2))

    def reward(self, context, action):
        (first, second), (bit, lever) = action["dials"], action["panel"]
        return np.mean([first == context, second == 11 + 3 * context, bit[0] != context, 1 - abs(lever[0] - context)])


class ImageBandit(ContextualBandit):
    """The right action says which half of the image has the bright spot."""

    observation_space = Box(0, 255, (8, 8, 3), np.uint8)

    def __init__(self, continuous=False):
        self.action_space = Box(0, 1, (1,), np.float32) if continuous else Discrete(2)

    def sample_context(self):
        image = self.np_random.integers(0, 20, (8, 8, 3), np.uint8)
        row, self._side = self.np_random.integers(1, 5), self.np_random.integers(2)
        image[row : row + 2, 1 + 4 * self._side : 3 + 4 * self._side] = 255
        return image

    def reward(self, context, action):
        return 1 - np.abs(action - self._side).item()


class StepCounter(gymnasium.Env):
    """The observation and the reward count the episode's steps. It terminates at 1 or 2, or is truncated at 3 or 4."""

    observation_space = Box(0, 4, (1,), np.float32)
    action_space = Discrete(2)

    def __init__(self, nested=False, nan_at=None):
        self._nested, self._nan_at = nested, nan_at
        if nested:
            self.observation_space = Dict(time=self.observation_space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._time, self._end = 0, self._nan_at or int(self.np_random.integers(1, 5))
        return self._observe(), {}

    def step(self, action):
        assert self._time < self._end and self.action_space.contains(action)
        self._time += 1
        over = self._time == self._end
        info = {"length": self._time, "name": "clock", "nested": {"odd": np.bool_(self._time % 2)}}
        return self._observe(), self._time, over and self._end < 3, over and self._end >= 3, info

    def _observe(self):
        time = np.full(1, np.nan if self._time == self._nan_at else self._time, np.float32)
        return {"time": time} if self._nested else time


def vector_env(num_envs, mode, env="StepCounter", **settings):
    return gymnasium.vector.SyncVectorEnv([lambda: globals()[env](**settings)] * num_envs, autoreset_mode=mode)


def constant_reward_vector_env(num_envs, mode):
    from tests.helpers.toy_envs import ConstantReward

    return gymnasium.vector.SyncVectorEnv([lambda: ConstantReward(terminal=False)] * num_envs, autoreset_mode=mode)
