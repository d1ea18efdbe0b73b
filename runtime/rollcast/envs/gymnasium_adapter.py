"""A Gymnasium environment through its episodes."""

from collections.abc import Callable
from typing import Any
from zlib import crc32

import numpy as np

from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.shard_state import OpenEpisode
from rollcast.envs.spaces import Array
from rollcast.errors import UnfixableError


class GymnasiumAdapter(ReplayableEnv):
    """Its caller hashes steps with `note`, many at a time, which is much faster than hashing each."""

    observation: Array
    """As of the last `begin` or `note`."""
    total_reward = 0.0

    def begin(self, episode: int, env_kwargs: str = "") -> None:
        self._space, self.total_reward = self._env_spec.groups[0].spaces.observation, 0.0
        self._plain_shape = None if self._space.leaves else self._space.shape
        observation, _ = self._reset(episode, env_kwargs)
        self.observation = self.copied(self._record(observation))

    def step(self, action: Any) -> tuple[Any, float, bool, bool]:
        """The record may be the environment's own array, until it is `copied`."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        if info:
            self._note_info(info)
        if type(reward) is not float:
            reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        self.length += 1
        self.total_reward += reward
        if type(observation) is not np.ndarray or observation.shape != self._plain_shape:
            observation = self._record(observation)
        return observation, reward, terminated, truncated

    def copied(self, record: Any) -> Array:
        return np.array(record, self._space.dtype)

    def hash_steps(self, observations: Array, rewards: Array, latest: Any) -> None:
        """Adds steps of this episode to its hashes: what was seen before each action, and the reward after it."""
        self._observation_hash = crc32(observations.tobytes(), self._observation_hash)
        self._reward_hash = crc32(rewards.tobytes(), self._reward_hash)
        self.observation = self.copied(latest)

    def digest(self) -> int:
        return crc32(self.observation.tobytes(), self._observation_hash) << 32 | self._reward_hash

    def replay(self, episode: OpenEpisode, on_step: Callable[[], None]) -> bool:
        assert episode.tape is not None
        self.begin(episode.number, episode.env_kwargs)
        for action in self._env_spec.groups[0].spaces.action.to_env_actions(episode.tape):
            on_step()
            following, reward, terminated, truncated = self.step(action)
            if terminated or truncated:
                return False
            self.hash_steps(self.observation, np.array(reward), following)
        return self.digest() == episode.digest

    def _record(self, observation: Any) -> Any:
        space = self._space
        if space.leaves:
            try:
                return space.pack(observation)
            except (ValueError, TypeError) as error:
                raise UnfixableError(
                    f"{self._env_config} gave an observation that is not in {space}: {error}"
                ) from None
        # NumPy would quietly spread a smaller one over the space's shape.
        if (shape := np.shape(observation)) != space.shape:
            raise UnfixableError(f"{self._env_config} gave an observation of shape {shape}, which is not in {space}")
        return observation
