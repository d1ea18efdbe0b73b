"""Checks whether an environment's episodes can be replayed, which exact recovery depends on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rollcast.envs.episodes import run_episodes
from rollcast.envs.factory import EnvConfig, describe_env
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.spaces import Array


@dataclass(frozen=True)
class DeterminismReport:
    """Counts of episodes that differ, with the same seed and actions."""

    nondeterministic: int
    """Between two new environments."""
    history_dependent: int
    """Between a new environment and one that has played the earlier episodes."""


def check_determinism(env_config: EnvConfig, *, seed: int, episodes: int, max_steps: int) -> DeterminismReport:
    env_spec = describe_env(env_config)
    agents = env_spec.agents

    def digests(*, fresh: bool) -> list[int]:
        def at_random(agent: str, record: Array) -> Any:
            # A stream for each episode, so that one that strays leaves the others their actions.
            spaces, generator = agents[agent], streams[len(found)]
            if not spaces.action.discrete:
                choices = generator.integers(spaces.action.counts) if spaces.action.counts else ()
                return np.concatenate([choices, generator.normal(size=spaces.action.continuous)])
            draws, allowed = generator.normal(size=spaces.action.size), spaces.action_mask(record[None])
            if allowed is not None:
                draws[~allowed[0]] = -np.inf
            return draws.argmax()

        streams = [stream(seed, Purpose.ACTIONS, 0, episode) for episode in range(episodes)]
        variant, found = replace(env_config, fresh_each_episode=fresh), list[int]()
        for outcome in run_episodes(variant, env_spec, at_random, seed=seed, episodes=episodes, max_steps=max_steps):
            found.append(outcome.digest)
        return found

    first, second, used = digests(fresh=True), digests(fresh=True), digests(fresh=False)
    return DeterminismReport(sum(map(int.__ne__, first, second)), sum(map(int.__ne__, first, used)))
