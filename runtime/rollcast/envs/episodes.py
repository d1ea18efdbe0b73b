"""Whole episodes with a fixed policy."""

import math
from collections.abc import Callable
from contextlib import closing
from typing import Any

from rollcast.envs.factory import Recipe
from rollcast.envs.seeds import Purpose
from rollcast.envs.simulation import Simulation
from rollcast.envs.spaces import Spaces
from rollcast.errors import UnfixableError


def play(
    recipe: Recipe, spaces: Spaces, act: Callable[[Any], Any], *, seed: int, episodes: int, max_steps: int
) -> list[float]:
    """The return of each episode. Their seeds are not those of training."""
    returns = []
    with closing(Simulation(recipe, spaces, seed, Purpose.EVALUATION_EPISODES, 0)) as simulation:
        for episode in range(episodes):
            observation, terminated, truncated = simulation.begin(episode), False, False
            while not (terminated or truncated) and simulation.length < max_steps:
                observation, _, terminated, truncated = simulation.step(act(observation))
            if not math.isfinite(simulation.total_reward):
                raise UnfixableError(f"{recipe} gave a NaN or infinite reward in evaluation episode {episode}")
            returns.append(simulation.total_reward)
    return returns
