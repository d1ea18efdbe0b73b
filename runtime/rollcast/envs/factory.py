"""Builds the user's environment."""

import copy
import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from rollcast.envs.cast import Cast, cast_of
from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.imports import find_callable, import_from

_ATARI_FRAMES = 4


@dataclass(frozen=True)
class Recipe:
    """The job's `env`, as plain data."""

    id: str | None = None
    factory: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    fresh_each_episode: bool = False
    max_replay_steps: int = 100_000
    wrappers: list[dict[str, Any]] = field(default_factory=list)
    atari: bool = False
    batched: bool = False

    def with_settings(self, settings: str) -> "Recipe":
        """`settings` is empty, or a JSON object of keyword arguments that go over the job's."""
        return replace(self, kwargs=self.kwargs | json.loads(settings)) if settings else self

    def __str__(self) -> str:
        return str(self.id or self.factory)


class _OneOfBatch:
    """A batched simulator of one environment, as a plain one. Whoever plays it resets it after each episode."""

    def __init__(self, batch: Any) -> None:
        self._batch, self._iterate = batch, import_module("gymnasium.vector.utils").iterate
        self.observation_space, self.action_space = batch.single_observation_space, batch.single_action_space
        self.metadata, self.close = batch.metadata, batch.close

    def reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        return self._first(self._batch.reset(seed=seed)[0]), {}

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, _ = self._batch.step(batch_of(self.action_space, [action]))
        return self._first(observations), rewards[0], terminated[0], truncated[0], {}

    def render(self) -> Any:
        frames = self._batch.render()
        return None if frames is None else frames[0]

    def _first(self, observations: Any) -> Any:
        return next(self._iterate(self._batch.observation_space, observations))


def batch_of(space: Any, members: list[Any]) -> Any:
    """Members of a Gymnasium space, as a vector environment takes them."""
    from gymnasium.vector.utils import concatenate, create_empty_array

    empty: Any = create_empty_array(space, len(members))
    return concatenate(space, members, empty)


def import_from_working_directory() -> None:
    import_module("gymnasium")
    import_from(Path.cwd())


def make_env(recipe: Recipe, expected: Cast | None = None) -> Any:
    return (
        _OneOfBatch(make_batch(recipe, 1, expected)) if recipe.batched else _checked(_build(recipe), recipe, expected)
    )


def make_batch(recipe: Recipe, envs: int, expected: Cast | None) -> Any:
    """A Gymnasium vector environment."""
    batch = _build(recipe, envs)
    if batch.num_envs != envs:
        close_env(batch)
        raise UnfixableError(f"{recipe} was asked for num_envs={envs}, and has {batch.num_envs}")
    _checked(_OneOfBatch(batch), recipe, expected)
    return batch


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


def _build(recipe: Recipe, envs: int = 1) -> Any:
    import gymnasium

    try:
        env = _bare(recipe, envs)
        _check_kind(env, recipe)
        if recipe.atari and not recipe.batched:
            require("atari", "cv2")
            env = gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.AtariPreprocessing(env), _ATARI_FRAMES)
        for wrapper in copy.deepcopy(recipe.wrappers):
            home = "" if ":" in wrapper["name"] else f"gymnasium.wrappers{'.vector' * recipe.batched}:"
            env = find_callable(home + wrapper["name"])(env, **wrapper["kwargs"])
            _check_kind(env, recipe, f"the wrapper {wrapper['name']}")
    except (ImportError, gymnasium.error.Error) as error:
        raise UnfixableError(f"cannot build the environment {recipe}: {error}") from error
    return env


def _bare(recipe: Recipe, envs: int) -> Any:
    import gymnasium

    kwargs = copy.deepcopy(recipe.kwargs)
    if recipe.factory:
        return find_callable(recipe.factory)(**kwargs | ({"num_envs": envs} if recipe.batched else {}))
    name = str(recipe.id)
    if recipe.atari or name.startswith("ALE/"):
        require("atari", "ale_py")
        import_module("ale_py")  # Which registers its games.
    if recipe.batched:
        # ALE's batches preprocess themselves. Clipping is left to the learner, so that returns stay the game's own.
        kwargs = {"reward_clipping": False} | kwargs if recipe.atari else kwargs
        return gymnasium.make_vec(name, envs, vectorization_mode="vector_entry_point", **kwargs)
    defaults: dict[str, Any] = {"disable_env_checker": True} | ({"frameskip": 1} if recipe.atari else {})
    return gymnasium.make(name, **defaults | kwargs)


def _check_kind(env: Any, recipe: Recipe, maker: str | None = None) -> None:
    from gymnasium.vector import VectorEnv

    found, batch = type(env).__name__, isinstance(env, VectorEnv)
    if recipe.batched and not batch:
        raise UnfixableError(f"with env.batched, {maker or recipe} should return a VectorEnv; it returned {found}")
    needed = ("reset", "step", "observation_space", "action_space")
    if batch != recipe.batched or not all(hasattr(env, name) for name in needed):
        hint = ". For a batched simulator, set env.batched" if batch else ""
        raise UnfixableError(
            f"{maker or recipe} should return one Gymnasium or PettingZoo environment; it returned {found}{hint}"
        )


def _checked(env: Any, recipe: Recipe, expected: Cast | None) -> Any:
    if expected and (difference := expected.difference(cast_of(env))):
        close_env(env)
        raise UnfixableError(f"the policy is for {difference[0]}, but {recipe} now has {difference[1]}")
    return env
