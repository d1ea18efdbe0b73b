"""Builds the user's environment."""

import copy
import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from rollcast.envs.spec import EnvSpec, env_spec_of
from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.imports import find_callable, import_from

_ATARI_FRAMES = 4


@dataclass(frozen=True)
class EnvConfig:
    """The job's `env`, as plain data."""

    id: str | None = None
    factory: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    fresh_each_episode: bool = False
    max_replay_steps: int = 100_000
    wrappers: list[dict[str, Any]] = field(default_factory=list)
    atari: bool = False
    batched: bool = False

    def with_settings(self, env_kwargs: str) -> "EnvConfig":
        """`settings` is empty, or a JSON object of keyword arguments that go over the job's."""
        return replace(self, kwargs=self.kwargs | json.loads(env_kwargs)) if env_kwargs else self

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


def make_env(env_config: EnvConfig, expected: EnvSpec | None = None) -> Any:
    return (
        _OneOfBatch(make_batch(env_config, 1, expected))
        if env_config.batched
        else _checked(_build(env_config), env_config, expected)
    )


def make_batch(env_config: EnvConfig, envs: int, expected: EnvSpec | None) -> Any:
    """A Gymnasium vector environment."""
    batch = _build(env_config, envs)
    if batch.num_envs != envs:
        close_env(batch)
        raise UnfixableError(f"{env_config} was asked for num_envs={envs}, and has {batch.num_envs}")
    _checked(_OneOfBatch(batch), env_config, expected)
    return batch


def describe_env(env_config: EnvConfig) -> EnvSpec:
    """Builds one environment, to see its agents and their spaces."""
    env = make_env(env_config)
    try:
        return env_spec_of(env)
    finally:
        close_env(env)


def close_env(env: Any) -> None:
    """An environment that has just failed may fail here too, and that must not hide the first error."""
    with suppress(Exception):
        env.close()


def _build(env_config: EnvConfig, envs: int = 1) -> Any:
    import gymnasium

    try:
        env = _bare(env_config, envs)
        _check_kind(env, env_config)
        if env_config.atari and not env_config.batched:
            require("atari", "cv2")
            env = gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.AtariPreprocessing(env), _ATARI_FRAMES)
        for wrapper in copy.deepcopy(env_config.wrappers):
            home = "" if ":" in wrapper["name"] else f"gymnasium.wrappers{'.vector' * env_config.batched}:"
            env = find_callable(home + wrapper["name"])(env, **wrapper["kwargs"])
            _check_kind(env, env_config, f"the wrapper {wrapper['name']}")
    except (ImportError, gymnasium.error.Error) as error:
        raise UnfixableError(f"cannot build the environment {env_config}: {error}") from error
    return env


def _bare(env_config: EnvConfig, envs: int) -> Any:
    import gymnasium

    kwargs = copy.deepcopy(env_config.kwargs)
    if env_config.factory:
        return find_callable(env_config.factory)(**kwargs | ({"num_envs": envs} if env_config.batched else {}))
    name = str(env_config.id)
    if env_config.atari or name.startswith("ALE/"):
        require("atari", "ale_py")
        import_module("ale_py")  # Which registers its games.
    if env_config.batched:
        # ALE's batches preprocess themselves. Clipping is left to the learner, so that returns stay the game's own.
        kwargs = {"reward_clipping": False} | kwargs if env_config.atari else kwargs
        return gymnasium.make_vec(name, envs, vectorization_mode="vector_entry_point", **kwargs)
    defaults: dict[str, Any] = {"disable_env_checker": True} | ({"frameskip": 1} if env_config.atari else {})
    return gymnasium.make(name, **defaults | kwargs)


def _check_kind(env: Any, env_config: EnvConfig, maker: str | None = None) -> None:
    from gymnasium.vector import VectorEnv

    found, batch = type(env).__name__, isinstance(env, VectorEnv)
    if env_config.batched and not batch:
        raise UnfixableError(f"with env.batched, {maker or env_config} should return a VectorEnv; it returned {found}")
    needed = ("reset", "step", "observation_space", "action_space")
    if batch != env_config.batched or not all(hasattr(env, name) for name in needed):
        hint = ". For a batched simulator, set env.batched" if batch else ""
        raise UnfixableError(
            f"{maker or env_config} should return one Gymnasium or PettingZoo environment; it returned {found}{hint}"
        )


def _checked(env: Any, env_config: EnvConfig, expected: EnvSpec | None) -> Any:
    if expected and (difference := expected.difference(env_spec_of(env))):
        close_env(env)
        raise UnfixableError(f"the policy is for {difference[0]}, but {env_config} now has {difference[1]}")
    return env
