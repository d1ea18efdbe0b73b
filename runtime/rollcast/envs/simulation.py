"""One environment through its episodes: each is seeded, and hashed so that a replay of it can be checked."""

from collections.abc import Callable
from typing import Any
from zlib import crc32

import numpy as np

from rollcast.envs.factory import Recipe, close_env, make_env
from rollcast.envs.rollout import OpenEpisode
from rollcast.envs.seeds import Purpose, episode_seed
from rollcast.envs.spaces import Array, Spaces
from rollcast.errors import UnfixableError


class Simulation:
    def __init__(self, recipe: Recipe, spaces: Spaces, seed: int, purpose: Purpose, index: int) -> None:
        self.index = index
        self.env: Any = None
        self.episode = 0
        self.length = 0
        self.total_reward = 0.0
        self._recipe, self._spaces, self._seed, self._purpose = recipe, spaces, seed, purpose
        self._observation_hash = self._reward_hash = 0

    def begin(self, episode: int) -> Array:
        """Starts that episode, and returns its first observation."""
        if self._recipe.fresh_each_episode:
            self.close()
        if self.env is None:
            self.env = make_env(self._recipe, self._spaces)
        self.episode, self.length, self.total_reward = episode, 0, 0.0
        self._observation_hash = self._reward_hash = 0
        answer = self.env.reset(seed=episode_seed(self._seed, self._purpose, self.index, episode))
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise UnfixableError(f"reset() of {self._recipe} should return (observation, info)")
        self._check_shape(answer[0])
        return self.as_array(answer[0])

    def step(self, action: Any) -> tuple[Any, float, bool, bool]:
        observation, reward, terminated, truncated, _ = self.env.step(action)
        self._check_shape(observation)
        reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        self.length += 1
        self.total_reward += reward
        return observation, reward, terminated, truncated

    def as_array(self, observation: Any) -> Array:
        """A copy, because an environment may write its next observation over this one."""
        return np.array(observation, self._spaces.observation.dtype)

    def record(self, observations: Array, rewards: Array) -> None:
        """Adds steps of this episode to its hashes: what was seen before each action, and the reward after it."""
        self._observation_hash = crc32(observations.tobytes(), self._observation_hash)
        self._reward_hash = crc32(rewards.tobytes(), self._reward_hash)

    def digest(self, observation: Array) -> int:
        """Of the whole episode so far, which stands at `observation`."""
        return crc32(observation.tobytes(), self._observation_hash) << 32 | self._reward_hash

    def replay(self, episode: OpenEpisode, progressed: Callable[[], None]) -> Array | None:
        """The observation at which the episode stood, or None if the same actions did not lead there."""
        assert episode.actions is not None
        observation = self.begin(episode.number)
        for action in self._spaces.action.members(episode.actions):
            progressed()
            following, reward, terminated, truncated = self.step(action)
            if terminated or truncated:
                return None
            self.record(observation, np.array(reward))
            observation = self.as_array(following)
        return observation if self.digest(observation) == episode.digest else None

    def close(self) -> None:
        if self.env is not None:
            close_env(self.env)
            self.env = None

    def _check_shape(self, observation: Any) -> None:
        """NumPy would quietly spread a smaller one over the space's shape."""
        if (shape := np.shape(observation)) != (space := self._spaces.observation).shape:
            raise UnfixableError(f"{self._recipe} gave an observation of shape {shape}, which is not in {space}")
