"""Scores the policy of a two-player game: against other players, and against every possible line of play."""

from typing import Any

import numpy as np

from rollcast.envs.factory import EnvConfig, make_env
from rollcast.policies.evaluation import evaluate_policy
from rollcast.policies.matches import Match, Opponent, summarize
from rollcast.policies.policy import Team
from rollcast.policies.weights import PolicyWeights

# No run trains or picks its best version with this seed.
FRESH_SEED = 1000


def play(
    weights: PolicyWeights, env_config: EnvConfig, opponent: Opponent, games: int, *, sample: bool = False
) -> Match:
    """The policy takes each seat in turn."""
    limits = {"seed": FRESH_SEED, "episodes": games, "max_steps": 100_000}
    episodes = evaluate_policy(weights, env_config, sample=sample, opponent=opponent, **limits)  # type: ignore[arg-type]
    return summarize(episodes, weights.spec.env_spec)


def loss_rate(weights: PolicyWeights, env_config: EnvConfig, games: int) -> float:
    """The percentage of games that the deterministic policy loses to a random player."""
    return 100 * play(weights, env_config, Opponent("random"), games).losses / games


def lost_lines(weights: PolicyWeights, env_config: EnvConfig) -> tuple[int, int]:
    """Tries every move of the opponent, from both seats. Returns the games that the policy loses, and all games."""
    team, env = Team(weights), make_env(env_config)

    def search(ours: str, moves: list[Any]) -> list[float]:
        env.reset(seed=0)
        for move in moves:
            env.step(move)
        observation, _, terminated, truncated, _ = env.last()
        if terminated or truncated:
            return [env.rewards[ours]]
        our_turn = env.agent_selection == ours
        options = [team[ours].act(observation)] if our_turn else np.flatnonzero(observation["action_mask"]).tolist()
        return [reward for option in options for reward in search(ours, [*moves, option])]

    rewards = [reward for ours in env.possible_agents for reward in search(ours, [])]
    return sum(reward < 0 for reward in rewards), len(rewards)
