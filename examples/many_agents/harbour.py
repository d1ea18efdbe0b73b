"""Two boats steer for a harbour and leave when they reach it. A keeper should shine his light on the farther one."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from pettingzoo import ParallelEnv

BOATS, KEEPER = ("boat_0", "boat_1"), "keeper"
MAX_STEPS = 12

ByAgent = dict[str, Any]


class Harbour(ParallelEnv[str, Any, Any]):
    def __init__(self) -> None:
        self.possible_agents, self.state_space = [*BOATS, KEEPER], Box(-np.inf, np.inf, (3,))

    def state(self) -> Any:
        """Only the critics of mappo.yaml use it."""
        return np.array([*self._places, self._time / MAX_STEPS], np.float32)

    def observation_space(self, agent: str) -> Space[Any]:
        return Box(0, np.inf, (2,)) if agent == KEEPER else Box(-np.inf, np.inf, (1,))

    def action_space(self, agent: str) -> Space[Any]:
        return Discrete(2) if agent == KEEPER else Box(-1, 1, (1,))

    def reset(self, seed: int | None = None, options: ByAgent | None = None) -> tuple[ByAgent, ByAgent]:
        self.agents, self._time = list(self.possible_agents), 0
        self._places = np.random.default_rng(seed).uniform(-2, 2, 2).astype(np.float32)
        return self._observe(self.agents)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        self._time += 1
        rewards = {KEEPER: -float(actions[KEEPER] != np.abs(self._places).argmax())}
        terminations = {}
        for index, boat in enumerate(BOATS):
            if boat in actions:
                self._places[index] += actions[boat][0] / 2
                rewards[boat] = -abs(float(self._places[index]))
                terminations[boat] = rewards[boat] > -0.3
        terminations[KEEPER] = all(terminations.values())
        truncations = dict.fromkeys(actions, self._time == MAX_STEPS)
        self.agents = [agent for agent in self.agents if not (terminations[agent] or truncations[agent])]
        observations, infos = self._observe(list(actions))
        return observations, rewards, terminations, truncations, infos

    def _observe(self, agents: list[str]) -> tuple[ByAgent, ByAgent]:
        views = {boat: self._places[index : index + 1] for index, boat in enumerate(BOATS)}
        views[KEEPER] = np.abs(self._places)
        at_sea = np.array([boat in self.agents for boat in BOATS], np.int8)
        infos = {agent: {"action_mask": at_sea} if agent == KEEPER else {} for agent in agents}
        return {agent: views[agent].copy() for agent in agents}, infos
