"""Scores a policy in a game, against opponents. It takes each side in turn, and only its own return counts."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from rollcast.envs.episodes import EpisodeResult
from rollcast.envs.scripted import PlayerFactory, player_factory
from rollcast.envs.seating import outcome_for
from rollcast.envs.spec import EnvSpec, Script
from rollcast.errors import UnfixableError
from rollcast.policies.policy import Policy, Team
from rollcast.policies.weights import PolicyWeights

PAST = "past"


@dataclass(frozen=True)
class Opponent:
    """A scripted player, or some trained versions that take turns."""

    name: str
    """What results call it. For a scripted player, that is `random` or module:Class."""
    versions: list[PolicyWeights] = field(default_factory=list)
    is_past: bool = False
    """Whether they are earlier versions of the policy itself."""


@dataclass(frozen=True)
class Match:
    """The episodes against one opponent, in short."""

    mean_return: float
    wins: int
    draws: int
    losses: int

    def document(self) -> dict[str, float]:
        return {"meanReturn": self.mean_return, "wins": self.wins, "draws": self.draws, "losses": self.losses}


def opposing_sides(env_spec: EnvSpec) -> list[frozenset[str]]:
    """Returns, for each of the policy's sides, the agents that an opponent then plays."""
    sides = env_spec.sides
    return [(env_spec.learning_agents if sides[1:] else frozenset(env_spec.agents)) - side for side in sides]


def check_opponent(opponent: Opponent, env_spec: EnvSpec) -> None:
    """Raises UnfixableError if it cannot play against a policy with this spec."""
    needed = frozenset().union(*opposing_sides(env_spec))
    if not needed:
        raise UnfixableError("an opponent needs a PettingZoo environment with at least two agents")
    if opponent.is_past and not env_spec.sides[1:]:
        raise UnfixableError("past versions cannot be opponents, because only one agent learns")
    for theirs in (version.spec.env_spec for version in opponent.versions):
        if difference := theirs.difference(env_spec):
            raise UnfixableError(f"{opponent.name} is for {difference[0]}, and the environment has {difference[1]}")
        if missing := needed.intersection(agent for group in theirs.groups if group.script for agent in group.agents):
            raise UnfixableError(f"{opponent.name} has no trained policy for {min(missing)}, which was scripted")


def seating(opponent: Opponent, env_spec: EnvSpec, *, sample: bool) -> Callable[[int], dict[str, PlayerFactory]]:
    """Returns a function from an episode's number to the agents that the opponent plays in it."""
    sides, teams = opposing_sides(env_spec), [Team(version) for version in opponent.versions]

    def players(episode: int) -> dict[str, PlayerFactory]:
        turn, side = divmod(episode, len(sides))
        if not teams:
            return {agent: player_factory(Script(opponent.name), env_spec.agents[agent]) for agent in sides[side]}
        return {agent: partial(_TrainedPlayer, teams[turn % len(teams)][agent], sample) for agent in sides[side]}

    return players


def summarize(episodes: Sequence[EpisodeResult], env_spec: EnvSpec) -> Match:
    """Takes all the episodes against one opponent, in order."""
    sides = opposing_sides(env_spec)
    outcomes = [outcome_for(one.scored, sides[i % len(sides)], one.returns) for i, one in enumerate(episodes)]
    return Match(statistics.fmean(one.mean_return for one in episodes), *map(outcomes.count, (1, 0, -1)))


def scored_episodes(opponents: Sequence[Opponent], played: Sequence[list[EpisodeResult]]) -> list[EpisodeResult]:
    """Past versions improve with the policy, so their episodes make its score only if there are no others."""
    fixed = [episodes for opponent, episodes in zip(opponents, played, strict=True) if not opponent.is_past]
    return [episode for episodes in fixed or played for episode in episodes]


class _TrainedPlayer:
    def __init__(self, policy: Policy, sample: bool) -> None:
        self._policy, self._sample = policy, sample
        policy.reset()

    def act(self, observation: Any, mask: Any, rng: np.random.Generator) -> Any:
        self._policy._rng = rng
        return self._policy.act(observation, mask if self._policy.spaces.masked else None, sample=self._sample)
