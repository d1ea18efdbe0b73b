"""PettingZoo environments that follow a script, so that each agent's experience is known."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv, ParallelEnv


class ScriptedParallelEnv(ParallelEnv):
    """Observations and rewards are the step's number. Agent 2 replaces agent 1 at step 2, and step 4 truncates."""

    possible_agents = (0, 1, 2)

    def __init__(self, spoil=None):
        self._spoil = spoil

    def observation_space(self, agent):
        return Discrete(5, start=10) if agent == 1 else Box(0, 9, (1,))

    def action_space(self, agent):
        return Discrete(3) if agent == 1 else Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        self.agents, self._time = [0, 1], 0
        return self._observe(self.agents), {0: {}, 1: {"action_mask": np.array([0, 1, 0])}}

    def step(self, actions):
        assert sorted(actions) == self.agents
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        assert self._time or actions[1] == 1
        self._time += 1
        self.agents = [[0, 1], [0, 2], [0, 2], []][self._time - 1]
        reported = sorted({*actions, *self.agents})
        rewards = {agent: self._time * (agent in actions) for agent in reported}
        observations = self._observe(reported)
        if self._spoil:
            {"reward": rewards, "observation": observations}[self._spoil[0]][0] = np.array(self._spoil[1], float)
        ends = {agent: agent == 1 and self._time == 2 for agent in reported}, dict.fromkeys(reported, self._time == 4)
        return observations, rewards, *ends, {}

    def _observe(self, agents):
        return {agent: self._time + 10 if agent == 1 else np.array([self._time], np.float32) for agent in agents}


class ScriptedAECEnv(AECEnv):
    """The turns go a, a, b, c, a, b, and each rewards every agent with 1. c terminates after its turn."""

    possible_agents = ("a", "b", "c")

    def observation_space(self, agent):
        return Box(0, 9, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def observe(self, agent):
        return np.array([self._time], np.float32)

    def reset(self, seed=None, options=None):
        self.agents, self._time, self.agent_selection = list(self.possible_agents), 0, "a"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            return self._was_dead_step(action)
        self._time += 1
        self._cumulative_rewards[agent], self.rewards = 0, dict.fromkeys(self.agents, 1)
        self._accumulate_rewards()
        self.terminations[agent], self.truncations = agent == "c", dict.fromkeys(self.agents, self._time == 6)
        self.agent_selection = "aabcaba"[self._time]
        return self._deads_step_first()
