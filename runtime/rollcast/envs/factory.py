"""Builds the user's environment, with its wrappers, and checks that it is the one that the policy expects."""

import copy
import json
import re
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from rollcast.envs import masks
from rollcast.envs.arguments import with_declared_types
from rollcast.envs.closing import close_env
from rollcast.envs.infos import unbatch_info
from rollcast.envs.spec import EnvSpec, env_spec_of
from rollcast.envs.step_values import OLD_API_ADVICE, as_batch, step_result
from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.imports import find_callable, import_from, import_users_module

_ATARI_FRAME_STACK = 4


@dataclass(frozen=True)
class EnvConfig:
    """The job's `env` field as plain data, so that actors need no pydantic. Policy files store these fields by name."""

    id: str | None = None
    factory: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    fresh_each_episode: bool = False
    max_replay_steps: int = 100_000
    wrappers: list[dict[str, Any]] = field(default_factory=list)
    atari: bool = False
    batched: bool = False

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> "EnvConfig":
        """Reads a job's `env` as a job file spells it."""
        return cls(**{re.sub("(?=[A-Z])", "_", name).lower(): value for name, value in document.items()})

    def with_kwargs(self, env_kwargs: str) -> "EnvConfig":
        """Returns this config with its `kwargs` overridden by `env_kwargs`, which is a JSON object or empty."""
        return replace(self, kwargs=self.kwargs | json.loads(env_kwargs)) if env_kwargs else self

    def __str__(self) -> str:
        return str(self.id or self.factory)


class _SingleEnvView:
    """Makes a vector environment of size one look like a plain one. The caller resets it after each episode."""

    def __init__(self, vector_env: Any) -> None:
        self.env, self._iterate = vector_env, import_module("gymnasium.vector.utils").iterate
        self.observation_space, self.action_space = vector_env.single_observation_space, vector_env.single_action_space
        self.metadata, self.close = vector_env.metadata, vector_env.close
        if method := masks.mask_method(vector_env):
            self.action_masks = lambda: method()[0]

    def reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.env.reset(seed=seed)
        return self._first(observations), unbatch_info(infos, 0)

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, *values, infos = step_result(self.env.step(batch_actions(self.action_space, [action])))
        reward, terminated, truncated = map(as_batch, values, [1] * 3, ("rewards", "terminated", "truncated"))
        return self._first(observations), reward, terminated, truncated, unbatch_info(infos, 0)

    def render(self) -> Any:
        frames = self.env.render()
        return None if frames is None else frames[0]

    def _first(self, observations: Any) -> Any:
        return next(self._iterate(self.env.observation_space, observations))


def batch_actions(space: Any, actions: list[Any]) -> Any:
    """Combines actions from a Gymnasium space into the batch that a vector environment takes."""
    from gymnasium.vector.utils import concatenate, create_empty_array

    empty: Any = create_empty_array(space, len(actions))
    return concatenate(space, actions, empty)


def import_from_working_directory() -> None:
    """Makes the user's modules importable. Gymnasium is imported first, so that they cannot shadow what it needs."""
    import_module("gymnasium")
    import_from(Path.cwd())


def make_env(env_config: EnvConfig, expected: EnvSpec | None = None) -> Any:
    """Builds one environment. Raises UnfixableError if that fails, or if its agents or spaces are not as `expected`."""
    if env_config.batched:
        return _SingleEnvView(make_vector_env(env_config, 1, expected))
    return _check_spec(_build(env_config), env_config, expected)


def make_vector_env(env_config: EnvConfig, num_envs: int, expected: EnvSpec | None) -> Any:
    """Builds a Gymnasium vector environment of `num_envs` sub-environments, with the same checks as `make_env`."""
    vector_env = _build(env_config, num_envs)
    if vector_env.num_envs != num_envs:
        close_env(vector_env)
        raise UnfixableError(f"{env_config} was asked for num_envs={num_envs}, but has {vector_env.num_envs}")
    _check_spec(_SingleEnvView(vector_env), env_config, expected)
    return vector_env


def reset_env(env: Any, env_config: EnvConfig, kind: str, seed: int) -> Any:
    """Returns what the environment's `reset` returns: (observation, info), or for a turn-based game nothing."""
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "unexpected keyword argument" not in str(error) or "reset()" not in str(error):
            raise
        raise UnfixableError(
            f"reset() of {env_config} should take `seed` and `options`, but {error}. {OLD_API_ADVICE}"
        ) from None
    if kind != "turns" and (not isinstance(result, tuple) or len(result) != 2):
        raise UnfixableError(
            f"reset() of {env_config} should return (observation, info), and not only one value. {OLD_API_ADVICE}"
        )
    return result


def _build(env_config: EnvConfig, num_envs: int = 1) -> Any:
    import gymnasium

    env = None
    try:
        env = _build_unwrapped(env_config, num_envs)
        _check_env_type(env, env_config)
        if env_config.atari and not env_config.batched:
            require("atari", "cv2")
            env = gymnasium.wrappers.AtariPreprocessing(env)
            env = gymnasium.wrappers.FrameStackObservation(env, _ATARI_FRAME_STACK)
        for wrapper in copy.deepcopy(env_config.wrappers):
            module = "" if ":" in wrapper["name"] else f"gymnasium.wrappers{'.vector' * env_config.batched}:"
            wrap = find_callable(module + wrapper["name"])
            wrapped = wrap(env, **with_declared_types(wrap, wrapper["kwargs"]))
            _check_env_type(wrapped, env_config, f"the wrapper {wrapper['name']}")
            env = wrapped
    except BaseException as error:
        close_env(env)
        if isinstance(error, ImportError | gymnasium.error.Error):
            raise UnfixableError(f"cannot build the environment {env_config}: {error}") from error
        raise
    return env


def _build_unwrapped(env_config: EnvConfig, num_envs: int) -> Any:
    import gymnasium

    kwargs = copy.deepcopy(env_config.kwargs)
    if env_config.factory:
        factory = find_callable(env_config.factory)
        return factory(**with_declared_types(factory, kwargs) | ({"num_envs": num_envs} if env_config.batched else {}))
    name = str(env_config.id)
    if ":" in name:
        import_users_module(name.partition(":")[0])
    if env_config.atari or name.startswith("ALE/"):
        require("atari", "ale_py")
        import_module("ale_py")  # Importing it registers its games.
    if env_config.batched:
        # ALE's vector environments do their own preprocessing. Reward clipping is left to the learner, so that the
        # reported returns are the game's own scores.
        kwargs = {"reward_clipping": False} | kwargs if env_config.atari else kwargs
        make = partial(gymnasium.make_vec, name, num_envs, vectorization_mode="vector_entry_point")
        if (env_config.atari or name.startswith("ALE/")) and kwargs.pop("render_mode", None):
            from rollcast.envs.atari_screen import SCREEN_SETTINGS, WithScreen

            return WithScreen(make(**kwargs), make(**kwargs | SCREEN_SETTINGS))
        return make(**kwargs)
    defaults: dict[str, Any] = {"disable_env_checker": True} | ({"frameskip": 1} if env_config.atari else {})
    if any(isinstance(value, list) for value in kwargs.values()):
        entry_point = getattr(gymnasium.registry.get(name.rpartition(":")[2]), "entry_point", None)
        constructor = find_callable(entry_point) if isinstance(entry_point, str) else entry_point
        kwargs = with_declared_types(constructor, kwargs) if constructor else kwargs
    return gymnasium.make(name, **defaults | kwargs)


def _check_env_type(env: Any, env_config: EnvConfig, source: str | None = None) -> None:
    from gymnasium.vector import VectorEnv

    found, is_vector = type(env).__name__, isinstance(env, VectorEnv)
    if env_config.batched and not is_vector:
        raise UnfixableError(f"with env.batched, {source or env_config} should return a VectorEnv; it returned {found}")
    required = ("reset", "step", "observation_space", "action_space")
    if is_vector != env_config.batched or not all(hasattr(env, name) for name in required):
        hint = ". For a batched simulator, set env.batched" if is_vector else ""
        raise UnfixableError(
            f"{source or env_config} should return one Gymnasium or PettingZoo environment; it returned {found}{hint}"
        )


def _check_spec(env: Any, env_config: EnvConfig, expected: EnvSpec | None) -> Any:
    try:
        if expected and (difference := expected.difference(env_spec_of(env))):
            raise UnfixableError(f"the policy is for {difference[0]}, but {env_config} now has {difference[1]}")
    except UnfixableError:
        close_env(env)
        raise
    return env
