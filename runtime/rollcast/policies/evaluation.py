"""Plays whole episodes with a policy, for evaluators and for `rollcast evaluate`."""

from collections.abc import Callable
from typing import Any

from rollcast.envs.episodes import EpisodeResult, run_episodes
from rollcast.envs.factory import EnvConfig
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.seeds import Purpose, episode_seed
from rollcast.envs.spaces import Array
from rollcast.policies.matches import Opponent, seating
from rollcast.policies.policy import Team
from rollcast.policies.weights import PolicyWeights


def evaluate_policy(
    weights: PolicyWeights,
    env_config: EnvConfig,
    *,
    seed: int,
    episodes: int,
    max_steps: int,
    sample: bool = False,
    opponent: Opponent | None = None,
    on_step: Callable[[ReplayableEnv], None] = lambda _: None,
) -> list[EpisodeResult]:
    """Returns the result of each episode. `on_step` is called after each reset and each step.

    With `sample`, an episode's actions depend only on `seed` and its number, and not on the episodes before it.
    """
    team, env_spec = Team(weights), weights.spec.env_spec
    opponents = seating(opponent, env_spec, sample=sample) if opponent else lambda _: {}

    def act(agent: str, packed: Array) -> Any:
        return team[agent]._act_packed(packed[None], sample=sample)[0]

    def after_step(env: ReplayableEnv) -> None:
        if not env.length:
            team.reset(seed=episode_seed(seed, Purpose.EVALUATION_ACTIONS, 0, env.episode))
        on_step(env)

    limits: dict[str, Any] = {"seed": seed, "episodes": episodes, "max_steps": max_steps}
    return list(run_episodes(env_config, env_spec, act, **limits, on_step=after_step, opponents=opponents))
