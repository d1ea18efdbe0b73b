"""Runs whole episodes with a fixed policy, as an evaluation does."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from rollcast.envs import global_generators
from rollcast.envs.factory import EnvConfig
from rollcast.envs.gymnasium_adapter import GymnasiumAdapter
from rollcast.envs.infos import numbers_in
from rollcast.envs.pettingzoo_adapter import PettingZooAdapter, SampledAction, make_pettingzoo_adapter
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.scripted import PlayerFactory
from rollcast.envs.seating import mean_return
from rollcast.envs.seeds import Purpose
from rollcast.envs.spaces import LARGEST, Array
from rollcast.envs.spec import SINGLE_AGENT_NAME, EnvSpec
from rollcast.errors import UnfixableError

Act = Callable[[str, Array], Any]
"""Takes an agent's name and its packed observation, `[obs]`, and returns an action as a policy samples it, `[act]`."""


class EpisodeResult(NamedTuple):
    """The result of one whole episode."""

    returns: dict[str, float]
    """The return of each agent that appeared in the episode."""
    digest: int
    """A checksum of the episode's observations and rewards."""
    length: int
    """The number of steps in the episode."""
    info: dict[str, float]
    """The last value of each number in the episode's `info`. With several agents, a name starts with the agent's."""
    scored: frozenset[str]
    """The agents that played for the policy under test: not its opponents, nor frozen or scripted ones."""

    @property
    def mean_return(self) -> float:
        """The mean of the scored agents' returns."""
        return mean_return(self.returns, self.scored)


def run_episodes(
    env_config: EnvConfig,
    env_spec: EnvSpec,
    act: Act,
    *,
    seed: int,
    episodes: int,
    max_steps: int,
    on_step: Callable[[ReplayableEnv], None] = lambda _: None,
    opponents: Callable[[int], Mapping[str, PlayerFactory]] = lambda _: {},
) -> Iterator[EpisodeResult]:
    """Runs episodes in a new environment, cutting each off after `max_steps`, and yields their results.

    Their seeds come from another stream than those of training. `on_step` is called after each reset and each step.
    `opponents` takes an episode's number, and returns the agents that other players take over in it.
    """
    make_adapter = GymnasiumAdapter if env_spec.single_agent else make_pettingzoo_adapter
    adapter = make_adapter(env_config, env_spec, seed, Purpose.EVALUATION_EPISODES, 0)
    with global_generators.isolated(always=True), closing(adapter) as env:
        for episode in range(episodes):
            if isinstance(env, PettingZooAdapter):
                env.opponents = opponents(episode)
            env.start_episode(episode)
            on_step(env)
            if isinstance(env, PettingZooAdapter):
                while env.observations and env.length < max_steps:
                    acting = [pair for pair in env.observations.items() if pair[0] not in env.players]
                    env.step({agent: SampledAction(act(agent, packed), 0) for agent, packed in acting})
                    on_step(env)
                scored = env_spec.learning_agents - env.opponents.keys()
                yield EpisodeResult(env.returns, env.digest(), env.length, numbers_in(env.info), frozenset(scored))
            elif isinstance(env, GymnasiumAdapter):
                done = False
                while not done and env.length < max_steps:
                    done = _step_single_agent(env, env_config, env_spec, act)
                    on_step(env)
                returns = {SINGLE_AGENT_NAME: env.episode_return}
                yield EpisodeResult(returns, env.digest(), env.length, numbers_in(env.info), frozenset(returns))


def _step_single_agent(env: GymnasiumAdapter, env_config: EnvConfig, env_spec: EnvSpec, act: Act) -> bool:
    """Takes one step, and returns whether it ended the episode."""
    spaces, step = env_spec.groups[0].spaces, env.length
    if not (non_finite := spaces.find_non_finite(env.observation[None])):
        [action] = spaces.action.to_env_actions(np.asarray(act(SINGLE_AGENT_NAME, env.observation))[None])
        next_observation, reward, terminated, truncated = env.step(action)
        env.hash_steps(env.observation, np.array([reward, terminated, truncated], np.float64), next_observation)
        if abs(reward) <= LARGEST:
            return terminated or truncated
    what = non_finite[1] if non_finite else "reward"
    raise UnfixableError(
        f"{env_config} gave a NaN or infinite {what} in evaluation episode {env.episode}, at its step {step}"
    )
