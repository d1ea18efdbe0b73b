"""Checks whether an environment's episodes can be replayed, which exact recovery depends on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rollcast.envs.episodes import play
from rollcast.envs.factory import Recipe, describe
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.spaces import Array


@dataclass(frozen=True)
class Findings:
    """Counts of episodes that differ, with the same seed and actions."""

    random: int
    """Between two new environments."""
    leaking: int
    """Between a new environment and one that has played the earlier episodes."""


def find_leaks(recipe: Recipe, *, seed: int, episodes: int, max_steps: int) -> Findings:
    cast = describe(recipe)
    agents = cast.agents

    def digests(*, fresh: bool) -> list[int]:
        def at_random(agent: str, record: Array) -> Any:
            # A stream for each episode, so that one that strays leaves the others their actions.
            spaces, generator = agents[agent], streams[len(found)]
            if not spaces.action.discrete:
                choices = generator.integers(spaces.action.counts) if spaces.action.counts else ()
                return np.concatenate([choices, generator.normal(size=spaces.action.continuous)])
            draws, forbidden = generator.normal(size=spaces.action.size), spaces.forbidden(record[None])
            if forbidden is not None:
                draws[forbidden[0]] = -np.inf
            return draws.argmax()

        streams = [stream(seed, Purpose.ACTIONS, 0, episode) for episode in range(episodes)]
        variant, found = replace(recipe, fresh_each_episode=fresh), list[int]()
        for outcome in play(variant, cast, at_random, seed=seed, episodes=episodes, max_steps=max_steps):
            found.append(outcome.digest)
        return found

    first, second, used = digests(fresh=True), digests(fresh=True), digests(fresh=False)
    return Findings(sum(map(int.__ne__, first, second)), sum(map(int.__ne__, first, used)))
