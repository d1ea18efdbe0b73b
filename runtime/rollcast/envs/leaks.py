"""Checks whether an environment's episodes can be replayed, which exact recovery depends on."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from rollcast.envs.factory import Recipe, close_env, make_env
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.simulation import Simulation
from rollcast.envs.spaces import Spaces, spaces_of


@dataclass(frozen=True)
class Findings:
    """Counts of episodes that differ, with the same seed and actions."""

    random: int
    """Between two new environments."""
    leaking: int
    """Between a new environment and one that has played the earlier episodes."""


def find_leaks(recipe: Recipe, *, seed: int, episodes: int, max_steps: int) -> Findings:
    env = make_env(recipe)
    spaces = spaces_of(env)
    close_env(env)

    def digests(*, fresh: bool) -> list[int]:
        variant = replace(recipe, fresh_each_episode=fresh)
        with closing(Simulation(variant, spaces, seed, Purpose.TRAINING_EPISODES, 0)) as simulation:
            return [_digest(simulation, spaces, seed, episode, max_steps) for episode in range(episodes)]

    first, second, used = digests(fresh=True), digests(fresh=True), digests(fresh=False)
    return Findings(sum(map(int.__ne__, first, second)), sum(map(int.__ne__, first, used)))


def _digest(simulation: Simulation, spaces: Spaces, seed: int, episode: int, max_steps: int) -> int:
    generator, space = stream(seed, Purpose.ACTIONS, 0, episode), spaces.action
    shape = (max_steps, space.size)
    actions = generator.integers(space.size, size=max_steps) if space.discrete else generator.normal(size=shape)
    observation = simulation.begin(episode)
    for action in space.members(actions):
        following, reward, terminated, truncated = simulation.step(action)
        simulation.record(observation, np.array([reward, terminated, truncated], np.float64))
        observation = simulation.as_array(following)
        if terminated or truncated:
            break
    return simulation.digest(observation)
