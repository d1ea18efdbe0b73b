"""Builds the user's environment."""

import copy
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from rollcast.envs.cast import Cast, cast_of
from rollcast.errors import UnfixableError


@dataclass(frozen=True)
class Recipe:
    """The job's `env`, as plain data."""

    id: str | None = None
    factory: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    fresh_each_episode: bool = False
    max_replay_steps: int = 100_000

    def with_settings(self, settings: str) -> "Recipe":
        """`settings` is empty, or a JSON object of keyword arguments that go over the job's."""
        return replace(self, kwargs=self.kwargs | json.loads(settings)) if settings else self

    def __str__(self) -> str:
        return str(self.id or self.factory)


def import_from_working_directory() -> None:
    """Call it after our own imports, so that a user's `random.py` cannot stand in for the real one."""
    import_module("gymnasium")
    sys.path.insert(0, str(Path.cwd()))


def make_env(recipe: Recipe, expected: Cast | None = None) -> Any:
    import gymnasium

    kwargs = copy.deepcopy(recipe.kwargs)
    try:
        if recipe.factory:
            env = _callable(recipe.factory)(**kwargs)
        else:
            env = gymnasium.make(str(recipe.id), **{"disable_env_checker": True, **kwargs})
    except (ImportError, gymnasium.error.Error) as error:
        raise UnfixableError(f"cannot build the environment {recipe}: {error}") from error
    needed = ("reset", "step", "observation_space", "action_space")
    if isinstance(env, gymnasium.vector.VectorEnv) or not all(hasattr(env, name) for name in needed):
        found = type(env).__name__
        raise UnfixableError(f"{recipe} should return one Gymnasium or PettingZoo environment; it returned {found}")
    if expected and (difference := expected.difference(cast_of(env))):
        close_env(env)
        raise UnfixableError(f"the policy is for {difference[0]}, but {recipe} now has {difference[1]}")
    return env


def describe(recipe: Recipe) -> Cast:
    """Builds one environment, to see its agents and their spaces."""
    env = make_env(recipe)
    try:
        return cast_of(env)
    finally:
        close_env(env)


def close_env(env: Any) -> None:
    """An environment that has just failed may fail here too, and that must not hide the first error."""
    with suppress(Exception):
        env.close()


def _callable(path: str) -> Callable[..., Any]:
    module, _, name = path.partition(":")
    imported = import_module(module)
    try:
        found: Any = reduce(getattr, name.split("."), imported)
    except AttributeError:
        raise ImportError(f"{module} has no {name}") from None
    if not callable(found):
        raise ImportError(f"{name} is not callable")
    function: Callable[..., Any] = found
    return function
