"""The base class of the Gymnasium, PettingZoo and vector environment adapters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from rollcast import job_warnings
from rollcast.envs.closing import close_env
from rollcast.envs.env_state import get_env_state, set_env_state
from rollcast.envs.factory import EnvConfig, make_env, reset_env
from rollcast.envs.global_generators import PrivateGenerators
from rollcast.envs.infos import numbers_in
from rollcast.envs.seeds import Purpose, episode_seed
from rollcast.envs.shard_state import OpenEpisode
from rollcast.envs.spec import EnvSpec
from rollcast.envs.state_codec import decode_state, encode_state
from rollcast.errors import UnfixableError


class ReplayableEnv(ABC):
    """An environment whose episodes can be resimulated in another process.

    Each episode is reset with a seed that depends only on the job's seed, `purpose`, `index` and the episode's number.
    Its observations and rewards are hashed, so that a resimulation can be checked against the original.
    """

    _SAVED: ClassVar[tuple[str, ...]]
    """The attributes that a subclass needs to go on in the middle of an episode."""

    def __init__(self, env_config: EnvConfig, env_spec: EnvSpec, seed: int, purpose: Purpose, index: int) -> None:
        self.index = index
        """The environment's index in the job. For a vector environment, it is the shard's."""
        self.env: Any = None
        """The user's environment. It is None until the first episode starts."""
        self.episode = 0
        """The number of the current episode."""
        self.length = 0
        """The number of steps taken in the current episode."""
        self.env_kwargs = ""
        """The JSON keyword arguments that overrode the job's when the current episode started, if any did."""
        self.info: dict[Any, Any] = {}
        """The latest value of each key that has appeared in the `info` of this episode's steps."""
        self._env_config, self._env_spec, self._seed, self._purpose = env_config, env_spec, seed, purpose
        self._observation_hash = self._reward_hash = 0
        self._generators = PrivateGenerators()

    @abstractmethod
    def start_episode(self, episode: int, env_kwargs: str = "") -> None:
        """Resets the environment for the given episode. If `env_kwargs` has changed, it builds a new environment."""

    @abstractmethod
    def resimulate(self, episode: OpenEpisode, on_step: Callable[[], None]) -> bool:
        """Starts the episode again and repeats its actions. Returns whether that led to the same digest."""

    @abstractmethod
    def digest(self) -> int:
        """Returns a 64-bit checksum of the current episode's observations and rewards so far."""

    def save(self) -> bytes:
        """Returns the environment's own state and this adapter's, for `load`."""
        self._generators.activate()
        own = {name: getattr(self, name) for name in ("length", "_observation_hash", "_reward_hash", *self._SAVED)}
        try:
            return encode_state([get_env_state(self.env), own | {"info": self._savable_info()}])
        except ValueError as error:
            raise UnfixableError(f"the state of {self._env_config} cannot be saved: {error}") from None

    def load(self, episode: OpenEpisode) -> None:
        """Goes to where `save` was called, in a time that does not depend on the episode's length."""
        assert episode.saved is not None
        self.start_episode(episode.number, episode.env_kwargs)
        env_state, own = decode_state(episode.saved)
        set_env_state(self.env, env_state)
        vars(self).update(own)

    def _savable_info(self) -> dict[Any, Any]:
        return numbers_in(self.info)

    def close(self) -> None:
        """Closes the user's environment. The next episode builds a new one."""
        env, self.env = self.env, None
        close_env(env)

    def _make_env(self, env_config: EnvConfig) -> Any:
        return make_env(env_config, self._env_spec)

    def _update_info(self, info: Any) -> None:
        if isinstance(info, Mapping):
            self.info.update(info)

    def _reset(self, episode: int, env_kwargs: str) -> Any:
        """Returns what the environment's own `reset` returned."""
        self._generators.activate()
        if self._env_config.fresh_each_episode or env_kwargs != self.env_kwargs:
            self.close()
        if self.env is None:
            self.env = self._make_env(self._env_config.with_kwargs(env_kwargs))
        self.episode, self.length, self.env_kwargs, self.info = episode, 0, env_kwargs, {}
        self._observation_hash = self._reward_hash = 0
        seed = episode_seed(self._seed, self._purpose, self.index, episode)
        return reset_env(self.env, self._env_config, self._env_spec.kind, seed)

    def _refusal(self, error: ValueError) -> UnfixableError:
        """Returns the error for a value that a function of `step_values` has refused."""
        return UnfixableError(f"{self._env_config} {error}")

    def _warn_of_unused_mask(self) -> None:
        job_warnings.warn(
            f"{self._env_config} gives action masks that this policy does not use. A new run uses them if the actions "
            "are discrete and reset() already gives a mask"
        )
