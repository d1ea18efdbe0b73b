"""Whole episodes with a fixed policy."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from rollcast.envs.factory import EnvConfig
from rollcast.envs.gymnasium_adapter import GymnasiumAdapter
from rollcast.envs.pettingzoo_adapter import Choice, PettingZooAdapter, make_pettingzoo_adapter
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.seeds import Purpose
from rollcast.envs.spaces import LARGEST, Array
from rollcast.envs.spec import SOLE_AGENT, EnvSpec
from rollcast.errors import UnfixableError

Decide = Callable[[str, Array], Any]
"""From an agent and its record, to an action as a policy draws it."""


class EpisodeResult(NamedTuple):
    returns: dict[str, float]
    """Of each agent that appeared."""
    digest: int

    @property
    def mean_return(self) -> float:
        return statistics.fmean(self.returns.values())


def run_episodes(
    env_config: EnvConfig,
    env_spec: EnvSpec,
    act: Decide,
    *,
    seed: int,
    episodes: int,
    max_steps: int,
    on_step: Callable[[ReplayableEnv], None] = lambda _: None,
) -> Iterator[EpisodeResult]:
    """Their seeds are not those of training. `watch` is called after each reset and each step."""
    stage = (GymnasiumAdapter if env_spec.single_agent else make_pettingzoo_adapter)(
        env_config, env_spec, seed, Purpose.EVALUATION_EPISODES, 0
    )
    with closing(stage):
        for episode in range(episodes):
            stage.begin(episode)
            on_step(stage)
            if isinstance(stage, PettingZooAdapter):
                while stage.waiting and stage.length < max_steps:
                    stage.step({agent: Choice(act(agent, record), 0) for agent, record in stage.waiting.items()})
                    on_step(stage)
                yield EpisodeResult(stage.returns, stage.digest())
            elif isinstance(stage, GymnasiumAdapter):
                while stage.length < max_steps:
                    done = _step_alone(stage, env_config, env_spec, act)
                    on_step(stage)
                    if done:
                        break
                yield EpisodeResult({SOLE_AGENT: stage.total_reward}, stage.digest())


def _step_alone(simulation: GymnasiumAdapter, env_config: EnvConfig, env_spec: EnvSpec, act: Decide) -> bool:
    """Whether the episode has ended."""
    spaces, step = env_spec.groups[0].spaces, simulation.length
    if not (fault := spaces.observation.not_finite(simulation.observation[None])):
        [action] = spaces.action.to_env_actions(np.asarray(act(SOLE_AGENT, simulation.observation))[None])
        following, reward, terminated, truncated = simulation.step(action)
        simulation.hash_steps(simulation.observation, np.array([reward, terminated, truncated], np.float64), following)
        if abs(reward) <= LARGEST:
            return terminated or truncated
    what = fault[1] if fault else "reward"
    raise UnfixableError(
        f"{env_config} gave a NaN or infinite {what} in evaluation episode {simulation.episode}, at its step {step}"
    )
