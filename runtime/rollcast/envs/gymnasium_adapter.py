"""The adapter for a single Gymnasium environment."""

from collections.abc import Callable
from typing import Any
from zlib import crc32

import numpy as np

from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.shard_state import OpenEpisode
from rollcast.envs.spaces import Array
from rollcast.errors import UnfixableError


class GymnasiumAdapter(ReplayableEnv):
    """Steps one Gymnasium environment.

    `step` does not hash anything. The caller passes the steps to `hash_steps` afterwards, many at a time, which is much
    faster than hashing each one.
    """

    observation: Array
    """`[obs]`: the packed observation as of the last `start_episode` or `hash_steps`."""
    episode_return = 0.0
    """The sum of the current episode's rewards so far."""

    def start_episode(self, episode: int, env_kwargs: str = "") -> None:
        self._space, self.episode_return = self._env_spec.groups[0].spaces.observation, 0.0
        # An array of this shape needs no packing.
        self._plain_shape = None if self._space.leaves else self._space.shape
        observation, _ = self._reset(episode, env_kwargs)
        self.observation = self.copy_observation(self._pack(observation))

    def step(self, action: Any) -> tuple[Any, float, bool, bool]:
        """Returns the packed observation, the reward, `terminated` and `truncated`.

        The observation may be an array that the environment will overwrite. To keep it, use `copy_observation`.
        """
        observation, reward, terminated, truncated, info = self.env.step(action)
        if info:
            self._update_info(info)
        if type(reward) is not float:
            reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        self.length += 1
        self.episode_return += reward
        if type(observation) is not np.ndarray or observation.shape != self._plain_shape:
            observation = self._pack(observation)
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

    def _pack(self, observation: Any) -> Any:
        space, name = self._space, self._env_config
        if space.leaves:
            try:
                return space.pack(observation)
            except (ValueError, TypeError) as error:
                raise UnfixableError(f"{name} gave an observation that is not in {space}: {error}") from None
        # Without this check, NumPy would silently broadcast a smaller observation to the space's shape.
        if (shape := np.shape(observation)) != space.shape:
            raise UnfixableError(f"{name} gave an observation of shape {shape}, which is not in {space}")
        return observation
