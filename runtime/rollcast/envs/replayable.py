"""One environment through its episodes: each is seeded, and hashed so that a replay of it can be checked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from rollcast.envs.factory import EnvConfig, close_env, make_env
from rollcast.envs.seeds import Purpose, episode_seed
from rollcast.envs.shard_state import OpenEpisode
from rollcast.envs.spec import EnvSpec
from rollcast.errors import UnfixableError


class ReplayableEnv(ABC):
    def __init__(self, env_config: EnvConfig, env_spec: EnvSpec, seed: int, purpose: Purpose, index: int) -> None:
        self.index = index
        self.env: Any = None
        self.episode = 0
        self.length = 0
        self.env_kwargs = ""
        self.info: dict[Any, Any] = {}
        """The latest value of each key that this episode's steps have had."""
        self._env_config, self._env_spec, self._seed, self._purpose = env_config, env_spec, seed, purpose
        self._observation_hash = self._reward_hash = 0

    @abstractmethod
    def begin(self, episode: int, env_kwargs: str = "") -> None:
        """Starts that episode. Other settings than the last one's take a new environment."""

    @abstractmethod
    def replay(self, episode: OpenEpisode, on_step: Callable[[], None]) -> bool:
        """Whether the same actions led to where the episode stood."""

    @abstractmethod
    def digest(self) -> int:
        """Of the whole episode so far."""

    def close(self) -> None:
        if self.env is not None:
            close_env(self.env)
            self.env = None

    def _build(self, env_config: EnvConfig) -> Any:
        return make_env(env_config, self._env_spec)

    def _note_info(self, info: Any) -> None:
        if isinstance(info, Mapping):
            self.info.update(info)

    def _reset(self, episode: int, env_kwargs: str) -> Any:
        if self._env_config.fresh_each_episode or env_kwargs != self.env_kwargs:
            self.close()
        if self.env is None:
            self.env = self._build(self._env_config.with_settings(env_kwargs))
        self.episode, self.length, self.env_kwargs, self.info = episode, 0, env_kwargs, {}
        self._observation_hash = self._reward_hash = 0
        answer = self.env.reset(seed=episode_seed(self._seed, self._purpose, self.index, episode))
        if self._env_spec.kind != "turns" and (not isinstance(answer, tuple) or len(answer) != 2):
            raise UnfixableError(f"reset() of {self._env_config} should return (observation, info)")
        return answer
