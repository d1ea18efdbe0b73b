"""The test behind `rollcast check`: whether episodes can be resimulated, which exact recovery depends on."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from rollcast.envs.episodes import run_episodes
from rollcast.envs.factory import EnvConfig
from rollcast.envs.probe import describe_env
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.shards import ShardConfig, make_shard
from rollcast.envs.spaces import Array, Spaces


@dataclass(frozen=True)
class DeterminismReport:
    """How many episodes differed when they were run again with the same seed and the same actions."""

    nondeterministic: int
    """The number of episodes that differ between two new environments."""
    history_dependent: int
    """The number of episodes that differ between a new environment and one that has run the earlier episodes."""
    interfering: int = 0
    """The number of episodes that differ when a second environment is stepped in the same process."""


def check_determinism(
    env_config: EnvConfig, *, seed: int, episodes: int, max_steps: int, several: bool = True
) -> DeterminismReport:
    """Runs the same random episodes twice in a new environment for each, then all in one, then beside another.

    The last is left out unless the job has `several` environments.
    """
    env_spec = describe_env(env_config)
    agent_spaces = env_spec.agents

    def episode_digests(*, fresh_each_episode: bool, on_step: Callable[[Any], None] = lambda _: None) -> list[int]:
        # Each episode has its own stream, so that one that diverges does not change the actions of the others.
        generators = [stream(seed, Purpose.ACTIONS, 0, episode) for episode in range(episodes)]
        digests: list[int] = []

        def act(agent: str, observation: Array) -> Any:
            return _random_action(agent_spaces[agent], observation, generators[len(digests)])

        config = replace(env_config, fresh_each_episode=fresh_each_episode)
        limits: dict[str, Any] = {"seed": seed, "episodes": episodes, "max_steps": max_steps}
        for result in run_episodes(config, env_spec, act, **limits, on_step=on_step):
            digests.append(result.digest)
        return digests

    first, second, reused = (episode_digests(fresh_each_episode=fresh) for fresh in (True, True, False))
    report = DeterminismReport(sum(map(int.__ne__, first, second)), sum(map(int.__ne__, first, reused)))
    if report.nondeterministic or not several:
        return report

    def sample(group: int, observations: Array, generator: np.random.Generator, _: object) -> tuple[Array, Array]:
        actions = [_random_action(env_spec.groups[group].spaces, one, generator) for one in observations]
        return np.array(actions), np.zeros(len(actions), np.float32)

    neighbour, rounds = make_shard(ShardConfig(env_config, seed, 1, 1), env_spec, 0), count()

    def step_neighbour(_: object) -> None:
        if not (number := next(rounds)):
            neighbour.restore([])
        neighbour.collect(number, sample)

    with closing(neighbour):
        beside = episode_digests(fresh_each_episode=env_config.fresh_each_episode, on_step=step_neighbour)
    return replace(report, interfering=sum(map(int.__ne__, first if env_config.fresh_each_episode else reused, beside)))


def _random_action(spaces: Spaces, observation: Array, generator: np.random.Generator) -> Any:
    """Returns a random action that the packed observation's action mask allows."""
    space, allowed = spaces.action, spaces.action_mask(observation[None])
    scores = generator.normal(size=space.size)
    if allowed is not None:
        scores[: space.options][~allowed[0]] = -np.inf
    if space.discrete:
        return scores.argmax()
    *choices, values = np.split(scores, np.cumsum(space.counts, dtype=int))
    return np.concatenate([[choice.argmax() for choice in choices], values])
