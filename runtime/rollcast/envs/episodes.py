"""Whole episodes with a fixed policy."""

import math
import statistics
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from rollcast.envs.cast import SOLE_AGENT, Cast
from rollcast.envs.factory import Recipe
from rollcast.envs.games import Choice, Game, new_game
from rollcast.envs.seeds import Purpose
from rollcast.envs.simulation import Simulation
from rollcast.envs.spaces import Array
from rollcast.errors import UnfixableError

Decide = Callable[[str, Array], Any]
"""From an agent and its record, to an action as a policy draws it."""


class Outcome(NamedTuple):
    returns: dict[str, float]
    """Of each agent that appeared."""
    digest: int

    @property
    def mean_return(self) -> float:
        return statistics.fmean(self.returns.values())


def play(recipe: Recipe, cast: Cast, decide: Decide, *, seed: int, episodes: int, max_steps: int) -> Iterator[Outcome]:
    """Their seeds are not those of training."""
    stage = (Simulation if cast.single else new_game)(recipe, cast, seed, Purpose.EVALUATION_EPISODES, 0)
    with closing(stage):
        for episode in range(episodes):
            stage.begin(episode)
            if isinstance(stage, Game):
                while stage.waiting and stage.length < max_steps:
                    stage.step({agent: Choice(decide(agent, record), 0) for agent, record in stage.waiting.items()})
                yield Outcome(stage.returns, stage.digest())
            elif isinstance(stage, Simulation):
                _play_alone(stage, cast, decide, max_steps)
                if not math.isfinite(stage.total_reward):
                    raise UnfixableError(f"{recipe} gave a NaN or infinite reward in evaluation episode {episode}")
                yield Outcome({SOLE_AGENT: stage.total_reward}, stage.digest())


def _play_alone(simulation: Simulation, cast: Cast, decide: Decide, max_steps: int) -> None:
    space, terminated, truncated = cast.parts[0].spaces.action, False, False
    while not (terminated or truncated) and simulation.length < max_steps:
        [action] = space.members(np.asarray(decide(SOLE_AGENT, simulation.observation))[None])
        following, reward, terminated, truncated = simulation.step(action)
        simulation.note(simulation.observation, np.array([reward, terminated, truncated], np.float64), following)
