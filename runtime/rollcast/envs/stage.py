"""One environment through its episodes: each is seeded, and hashed so that a replay of it can be checked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from rollcast.envs.cast import Cast
from rollcast.envs.factory import Recipe, close_env, make_env
from rollcast.envs.rollout import OpenEpisode
from rollcast.envs.seeds import Purpose, episode_seed
from rollcast.errors import UnfixableError


class Stage(ABC):
    def __init__(self, recipe: Recipe, cast: Cast, seed: int, purpose: Purpose, index: int) -> None:
        self.index = index
        self.env: Any = None
        self.episode = 0
        self.length = 0
        self.settings = ""
        self.info: dict[Any, Any] = {}
        """The latest value of each key that this episode's steps have had."""
        self._recipe, self._cast, self._seed, self._purpose = recipe, cast, seed, purpose
        self._observation_hash = self._reward_hash = 0

    @abstractmethod
    def begin(self, episode: int, settings: str = "") -> None:
        """Starts that episode. Other settings than the last one's take a new environment."""

    @abstractmethod
    def replay(self, episode: OpenEpisode, progressed: Callable[[], None]) -> bool:
        """Whether the same actions led to where the episode stood."""

    @abstractmethod
    def digest(self) -> int:
        """Of the whole episode so far."""

    def close(self) -> None:
        if self.env is not None:
            close_env(self.env)
            self.env = None

    def _build(self, recipe: Recipe) -> Any:
        return make_env(recipe, self._cast)

    def _note_info(self, info: Any) -> None:
        if isinstance(info, Mapping):
            self.info.update(info)

    def _reset(self, episode: int, settings: str) -> Any:
        if self._recipe.fresh_each_episode or settings != self.settings:
            self.close()
        if self.env is None:
            self.env = self._build(self._recipe.with_settings(settings))
        self.episode, self.length, self.settings, self.info = episode, 0, settings, {}
        self._observation_hash = self._reward_hash = 0
        answer = self.env.reset(seed=episode_seed(self._seed, self._purpose, self.index, episode))
        if self._cast.kind != "turns" and (not isinstance(answer, tuple) or len(answer) != 2):
            raise UnfixableError(f"reset() of {self._recipe} should return (observation, info)")
        return answer
