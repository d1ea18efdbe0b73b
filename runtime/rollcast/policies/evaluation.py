"""Plays whole episodes with a policy's deterministic actions, for evaluators and for `rollcast evaluate`."""

from collections.abc import Callable
from typing import Any

from rollcast.envs.episodes import EpisodeResult, run_episodes
from rollcast.envs.factory import EnvConfig
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.spaces import Array
from rollcast.policies.policy import Team
from rollcast.policies.weights import PolicyWeights


def evaluate_policy(
    weights: PolicyWeights,
    env_config: EnvConfig,
    *,
    seed: int,
    episodes: int,
    max_steps: int,
    on_step: Callable[[ReplayableEnv], None] = lambda _: None,
) -> list[EpisodeResult]:
    """Returns the result of each episode. `on_step` is called after each reset and each step."""
    team = Team(weights)

    def act(agent: str, packed: Array) -> Any:
        return team[agent]._act_packed(packed)[0]

    def after_step(env: ReplayableEnv) -> None:
        if not env.length:
            for policy in team.policies:
                policy.reset()
        on_step(env)

    limits = {"seed": seed, "episodes": episodes, "max_steps": max_steps}
    return list(run_episodes(env_config, weights.spec.env_spec, act, **limits, on_step=after_step))
