"""Whole episodes with a fixed policy."""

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
from rollcast.envs.spaces import LARGEST, Array
from rollcast.envs.stage import Stage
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


def play(
    recipe: Recipe,
    cast: Cast,
    decide: Decide,
    *,
    seed: int,
    episodes: int,
    max_steps: int,
    watch: Callable[[Stage], None] = lambda _: None,
) -> Iterator[Outcome]:
    """Their seeds are not those of training. `watch` is called after each reset and each step."""
    stage = (Simulation if cast.single else new_game)(recipe, cast, seed, Purpose.EVALUATION_EPISODES, 0)
    with closing(stage):
        for episode in range(episodes):
            stage.begin(episode)
            watch(stage)
            if isinstance(stage, Game):
                while stage.waiting and stage.length < max_steps:
                    stage.step({agent: Choice(decide(agent, record), 0) for agent, record in stage.waiting.items()})
                    watch(stage)
                yield Outcome(stage.returns, stage.digest())
            elif isinstance(stage, Simulation):
                while stage.length < max_steps:
                    ended = _step_alone(stage, recipe, cast, decide)
                    watch(stage)
                    if ended:
                        break
                yield Outcome({SOLE_AGENT: stage.total_reward}, stage.digest())


def _step_alone(simulation: Simulation, recipe: Recipe, cast: Cast, decide: Decide) -> bool:
    """Whether the episode has ended."""
    spaces, step = cast.parts[0].spaces, simulation.length
    if not (fault := spaces.observation.not_finite(simulation.observation[None])):
        [action] = spaces.action.members(np.asarray(decide(SOLE_AGENT, simulation.observation))[None])
        following, reward, terminated, truncated = simulation.step(action)
        simulation.note(simulation.observation, np.array([reward, terminated, truncated], np.float64), following)
        if abs(reward) <= LARGEST:
            return terminated or truncated
    what = fault[1] if fault else "reward"
    raise UnfixableError(
        f"{recipe} gave a NaN or infinite {what} in evaluation episode {simulation.episode}, at its step {step}"
    )
