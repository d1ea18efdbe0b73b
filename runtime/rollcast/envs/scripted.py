"""Scripted players, which act in a PettingZoo environment in place of a network."""

import json
import re
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from rollcast.envs.spaces import Array, Spaces
from rollcast.envs.spec import Script
from rollcast.errors import UnfixableError
from rollcast.imports import find_callable

RANDOM = "random"


class Player(Protocol):
    """Plays one agent for one episode."""

    def act(self, observation: Any, mask: Any, rng: np.random.Generator) -> Any:
        """Returns a member of the action space. `mask` is the environment's action mask, or None."""


PlayerFactory = Callable[[], Player]


def random_action(spaces: Spaces, packed: Array, rng: np.random.Generator) -> Any:
    """Returns an action `[act]` that the packed observation's mask allows. A missing bound is taken to be near 0."""
    space, allowed = spaces.action, spaces.action_mask(packed[None])
    scores = rng.random(space.size)
    if allowed is not None:
        scores[: space.options][~allowed[0]] = -1
    if space.discrete:
        return scores.argmax()
    *choices, shares = np.split(scores, np.cumsum(space.counts, dtype=int))
    values: list[float] = []
    for part in (part for part in space.parts if not part.counts):
        low, high = np.array(part.low), np.array(part.high)
        if not part.bounded:
            low, high = np.clip(-1, low, high - 2).clip(low), np.clip(1, low + 2, high).clip(None, high)
        chosen = low + shares[len(values) : len(values) + len(low)] * (high - low)
        values += ((chosen - part.centre) / part.scale if part.scale else chosen).tolist()
    return np.array([choice.argmax() for choice in choices] + values, np.float32)


class RandomPlayer:
    """Takes any allowed action, each with the same probability."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces

    def act(self, observation: Any, mask: Any, rng: np.random.Generator) -> Any:
        packed = self._spaces.pack(observation, mask if self._spaces.masked else None, for_critic=False)
        return self._spaces.action.to_env_actions(np.asarray(random_action(self._spaces, packed, rng))[None])[0]


def is_script(name: str) -> bool:
    """Whether an opponent's name is `random` or module:Class, and not `past` or the location of a policy."""
    return name == RANDOM or bool(re.fullmatch(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*", name))


def find_player(name: str) -> Any:
    """Imports a player's class. Raises UnfixableError."""
    try:
        return RandomPlayer if name == RANDOM else find_callable(name)
    except ImportError as error:
        raise UnfixableError(f"cannot import the player {name}: {error}") from None


def player_factory(script: Script, spaces: Spaces) -> PlayerFactory:
    """Returns a function that makes a new player. Raises UnfixableError if the user's class is not one."""
    if script.name == RANDOM:
        return lambda: RandomPlayer(spaces)
    cls = find_player(script.name)

    def make() -> Player:
        try:
            player: Player = cls(**json.loads(script.kwargs))
        except TypeError as error:
            raise UnfixableError(f"the player {script.name} could not be made: {error}") from None
        if not callable(getattr(player, "act", None)):
            raise UnfixableError(f"the player {script.name} needs a method act(observation, mask, rng)")
        return player

    return make
