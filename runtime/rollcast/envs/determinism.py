"""The test behind `rollcast check`: whether episodes can be resimulated, which exact recovery depends on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rollcast.envs.episodes import run_episodes
from rollcast.envs.factory import EnvConfig, describe_env
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.spaces import Array, Spaces


@dataclass(frozen=True)
class DeterminismReport:
    """How many episodes differed when they were run again with the same seed and the same actions."""

    nondeterministic: int
    """The number of episodes that differ between two new environments."""
    history_dependent: int
    """The number of episodes that differ between a new environment and one that has run the earlier episodes."""


def check_determinism(env_config: EnvConfig, *, seed: int, episodes: int, max_steps: int) -> DeterminismReport:
    """Runs the same random episodes three times: twice in a new environment for each, and once all in the same one."""
    env_spec = describe_env(env_config)
    agent_spaces = env_spec.agents

    def episode_digests(*, fresh_each_episode: bool) -> list[int]:
        # Each episode has its own stream, so that one that diverges does not change the actions of the others.
        generators = [stream(seed, Purpose.ACTIONS, 0, episode) for episode in range(episodes)]
        digests: list[int] = []

        def act(agent: str, observation: Array) -> Any:
            return _random_action(agent_spaces[agent], observation, generators[len(digests)])

        config = replace(env_config, fresh_each_episode=fresh_each_episode)
        for result in run_episodes(config, env_spec, act, seed=seed, episodes=episodes, max_steps=max_steps):
            digests.append(result.digest)
        return digests

    first, second, reused = (episode_digests(fresh_each_episode=fresh) for fresh in (True, True, False))
    return DeterminismReport(sum(map(int.__ne__, first, second)), sum(map(int.__ne__, first, reused)))


def _random_action(spaces: Spaces, observation: Array, generator: np.random.Generator) -> Any:
    """Returns a random action that the packed observation's action mask allows."""
    if not spaces.action.discrete:
        choices = generator.integers(spaces.action.counts) if spaces.action.counts else ()
        return np.concatenate([choices, generator.normal(size=spaces.action.continuous)])
    scores, allowed = generator.normal(size=spaces.action.size), spaces.action_mask(observation[None])
    if allowed is not None:
        scores[~allowed[0]] = -np.inf
    return scores.argmax()
