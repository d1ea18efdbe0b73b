"""The adapter for a single Gymnasium environment."""

from collections.abc import Callable
from typing import Any
from zlib import crc32

import numpy as np

from rollcast.envs import global_generators, masks
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.shard_state import OpenEpisode
from rollcast.envs.spaces import Array
from rollcast.envs.step_values import as_flag, as_reward, step_result
from rollcast.errors import UnfixableError

_FLOATS = {np.dtype(name) for name in ("float16", "float32", "float64")}


class GymnasiumAdapter(ReplayableEnv):
    """Steps one Gymnasium environment.

    `step` does not hash anything. The caller passes the steps to `hash_steps` afterwards, many at a time, which is much
    faster than hashing each one.
    """

    observation: Array
    """`[obs]`: the packed observation as of the last `start_episode` or `hash_steps`."""
    episode_return = 0.0
    """The sum of the current episode's rewards so far."""
    _SAVED = ("observation", "episode_return")

    def start_episode(self, episode: int, env_kwargs: str = "") -> None:
        self._spaces, self.episode_return = self._env_spec.groups[0].spaces, 0.0
        self._space = space = self._spaces.observation
        # An array of this shape needs no packing if it has the space's dtype, or if both dtypes are floats.
        self._plain_shape = None if space.leaves or self._spaces.masked else space.shape
        self._plain_dtypes = _FLOATS if space.dtype.startswith("float") else {np.dtype(space.dtype)}
        observation, info = self._reset(episode, env_kwargs)
        self._mask_method = masks.mask_method(self.env) if self._spaces.masked else None
        self.observation = self.copy_observation(self._pack(observation, info))

    def step(self, action: Any) -> tuple[Any, float, bool, bool]:
        """Returns the packed observation, the reward, `terminated` and `truncated`.

        The observation may be an array that the environment will overwrite. To keep it, use `copy_observation`.
        """
        if global_generators.swapped:
            self._generators.activate()
        result = self.env.step(action)
        try:
            observation, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            observation, reward, terminated, truncated, info = self._checked(result)
        if type(reward) is not float or type(terminated) is not bool or type(truncated) is not bool:
            _, reward, terminated, truncated, _ = self._checked((None, reward, terminated, truncated, None))
        if info:
            self._update_info(info)
            if not self._spaces.masked and masks.KEY in self.info:
                self._warn_of_unused_mask()
        self.length += 1
        self.episode_return += reward
        if (
            type(observation) is not np.ndarray
            or observation.shape != self._plain_shape
            or observation.dtype not in self._plain_dtypes
        ):
            observation = self._pack(observation, info, terminal=terminated)
        return observation, reward, terminated, truncated

    def copy_observation(self, observation: Any) -> Array:
        """Returns a copy of a packed observation, in the dtype of its space."""
        return np.array(observation, self._space.dtype)

    def hash_steps(self, observations: Array, rewards: Array, next_observation: Any) -> None:
        """Adds steps of the current episode to its digest.

        `observations` is `[T, obs]`, as seen before each action, and `rewards` is `[T]`. A single step may leave the
        first axis out. `next_observation` is the one after the last action.
        """
        self._observation_hash = crc32(observations.tobytes(), self._observation_hash)
        self._reward_hash = crc32(rewards.tobytes(), self._reward_hash)
        self.observation = self.copy_observation(next_observation)

    def digest(self) -> int:
        return crc32(self.observation.tobytes(), self._observation_hash) << 32 | self._reward_hash

    def resimulate(self, episode: OpenEpisode, on_step: Callable[[], None]) -> bool:
        assert episode.actions is not None
        self.start_episode(episode.number, episode.env_kwargs)
        for action in self._env_spec.groups[0].spaces.action.to_env_actions(episode.actions):
            on_step()
            next_observation, reward, terminated, truncated = self.step(action)
            if terminated or truncated:
                return False
            self.hash_steps(self.observation, np.array(reward), next_observation)
        return self.digest() == episode.digest

    def _checked(self, result: Any) -> tuple[Any, float, bool, bool, Any]:
        try:
            observation, reward, terminated, truncated, info = step_result(result)
            flags = as_flag(terminated, "terminated"), as_flag(truncated, "truncated")
            return observation, as_reward(reward), *flags, info
        except ValueError as error:
            raise self._refusal(error) from None

    def _pack(self, observation: Any, info: Any, *, terminal: bool = False) -> Array:
        mask = None
        if self._spaces.masked and not terminal:  # No action follows a terminal state.
            mask = masks.mask_in(info)
            mask = self._mask_method() if mask is None and self._mask_method else mask
        try:
            return self._spaces.pack(observation, mask)
        except (ValueError, TypeError) as error:
            what = f"an observation that is not in {self._space}" if self._space.leaves else "a bad observation"
            raise UnfixableError(f"{self._env_config} gave {what}: {error}") from None
