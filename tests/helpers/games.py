"""Small games, players, and environments whose critics can know more than their policies."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv


class Higher(ParallelEnv):
    """Both players name a number from 0 to 2, twice. In the second step, the higher number wins."""

    possible_agents = ("left", "right")

    def observation_space(self, agent):
        return Box(0, 1, (2,))

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self._time = list(self.possible_agents), 0
        return self._observe(), {}

    def step(self, actions):
        self._time += 1
        over = self._time == 2
        self.agents = [] if over else self.agents
        lead = over * int(np.sign(actions["left"] - actions["right"]))
        return self._observe(), {"left": lead, "right": -lead}, dict.fromkeys(actions, over), {}, {}

    def _observe(self):
        return {agent: np.float32([seat, self._time / 2]) for seat, agent in enumerate(self.possible_agents)}


class Cues(ParallelEnv):
    """Each agent sees a cue of its own in the first step, and must repeat it in the third. The state has both cues."""

    possible_agents, state_space = ("a", "b"), Box(-1, 1, (2,))

    def observation_space(self, agent):
        return Box(-1, 1, (2,))

    def action_space(self, agent):
        return Discrete(2)

    def state(self):
        return self._cues

    def reset(self, seed=None, options=None):
        self.agents, self._time = list(self.possible_agents), 0
        self._cues = np.random.default_rng(seed).choice(np.float32([-1, 1]), 2)
        return self._observe(), {}

    def step(self, actions):
        self._time += 1
        over = self._time == 3
        self.agents = [] if over else self.agents
        rewards = {
            agent: float(over and actions[agent] == (cue > 0)) for agent, cue in zip("ab", self._cues, strict=True)
        }
        return self._observe(), rewards, dict.fromkeys(actions, over), {}, {}

    def _observe(self):
        return {
            a: np.float32([cue * (not self._time), self._time / 3]) for a, cue in zip("ab", self._cues, strict=True)
        }


class Windfall(gymnasium.Env):
    """One step, whose reward is a number that only the key `luck` shows."""

    observation_space = Dict(luck=Box(-1, 1, (1,)), seen=Box(-1, 1, (2,)))

    def __init__(self, continuous=False):
        self.action_space = Box(-1, 1, (1,)) if continuous else Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._values = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self._observe(), {}

    def step(self, action):
        return self._observe(), float(self._values[0]), True, False, {}

    def _observe(self):
        return {"luck": self._values[:1], "seen": self._values[1:]}


class Always:
    def __init__(self, action=1):
        self._action = action

    def act(self, observation, mask, rng):
        return self._action


class Drifting:
    """It remembers its earlier choice, and draws random numbers, so a resimulation has to restore both."""

    def __init__(self):
        self._last = 0

    def act(self, observation, mask, rng):
        allowed = np.flatnonzero(mask)
        self._last += int(rng.integers(9))
        return int(allowed[self._last % len(allowed)])


HIGHER, CUES, WINDFALL = ({"factory": f"tests.helpers.games:{name}"} for name in ("Higher", "Cues", "Windfall"))
