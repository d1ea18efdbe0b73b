"""The adapter for a Gymnasium vector environment, which a job asks for with `env.batched`."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from rollcast import job_warnings
from rollcast.envs import masks
from rollcast.envs.factory import EnvConfig, batch_actions, make_vector_env
from rollcast.envs.infos import unbatch_info
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.seeds import Purpose
from rollcast.envs.shard_state import OpenEpisode
from rollcast.envs.spaces import Array
from rollcast.envs.spec import EnvSpec
from rollcast.envs.step_values import as_batch, step_result
from rollcast.errors import UnfixableError

_AUTORESET_MODES = ("NextStep", "SameStep", "Disabled")
_SAME_STEP_KEYS = ("final_obs", "final_observation", "terminal_observation")
_MODE_ADVICE = 'Set its metadata["autoreset_mode"] to a gymnasium.vector.AutoresetMode'


class FinishedEpisode(NamedTuple):
    """An episode that has just ended in one sub-environment."""

    env: int
    episode_return: float
    length: int
    info: dict[Any, Any]
    final_observation: Array | None
    """`[obs]`: the last packed observation. It is None if the episode terminated, unless that is asked for."""
    truncated: bool


class VectorStep(NamedTuple):
    """The result of one step of all N sub-environments."""

    valid: Array
    """`[N]`: False for a sub-environment that spent this step on its reset."""
    rewards: Array
    """`[N]`: the rewards, which are 0 where the step is not valid."""
    finished: list[FinishedEpisode]


class VectorAdapter(ReplayableEnv):
    """Steps a Gymnasium vector environment of N sub-environments, in any autoreset mode.

    The sub-environments cannot be seeded one at a time. So for `ReplayableEnv`, everything since the seeded reset of
    the whole vector environment counts as one episode.
    """

    observations: Array
    """`[N, obs]`: the current packed observation of each sub-environment."""
    episodes: Array
    """`[N]`: the number of episodes that each sub-environment has finished since the seeded reset."""
    lengths: Array
    """`[N]`: the number of steps in each one's current episode."""
    keep_terminal = False
    """Whether an episode that terminates gets its `final_observation` too."""
    _SAVED = ("observations", "episodes", "lengths", "_returns", "_resetting")

    def __init__(self, env_config: EnvConfig, env_spec: EnvSpec, seed: int, index: int, num_envs: int) -> None:
        super().__init__(env_config, env_spec, seed, Purpose.TRAINING_EPISODES, index)
        self._num_envs, self._spaces = num_envs, env_spec.groups[0].spaces

    def start_episode(self, episode: int, env_kwargs: str = "") -> None:
        self.close()  # A used vector environment may have an autoreset pending, or keep state through a reset.
        observations, infos = self._reset(episode, env_kwargs)
        self._mask_method = masks.mask_method(self.env) if self._spaces.masked else None
        self.observations = self._pack_batch(observations, infos)
        self._mode_is_assumed = "autoreset_mode" not in self.env.metadata
        mode = self.env.metadata.get("autoreset_mode", _AUTORESET_MODES[0])
        self._mode = getattr(mode, "value", mode)
        if self._mode not in _AUTORESET_MODES:
            expected = ", ".join(_AUTORESET_MODES)
            raise UnfixableError(f"{self._env_config} has the autoreset mode {mode!r}; expected one of {expected}")
        self._resetting, self._returns = np.zeros(self._num_envs, bool), np.zeros(self._num_envs)
        self.episodes, self.lengths = np.zeros((2, self._num_envs), np.int64)

    def step(self, actions: Array) -> VectorStep:
        """Takes `[N, act]` actions as a policy sampled them, and updates `observations`."""
        space = self._spaces.action
        env_actions = space.to_env_actions(actions)
        batch = np.array(env_actions) if space.discrete else batch_actions(self.env.single_action_space, env_actions)
        self._generators.activate()
        result = self.env.step(batch)
        try:
            observations, *values, infos = step_result(result)
            names = ("rewards", "terminated", "truncated")
            rewards, terminated, truncated = map(as_batch, values, [self._num_envs] * 3, names)
        except ValueError as error:
            raise self._refusal(error) from None
        if self._mode_is_assumed:
            self._check_next_step_mode(rewards, np.logical_or(terminated, truncated), infos)
        previous_observations, self.observations = self.observations, self._pack_batch(observations, infos)
        valid = ~self._resetting
        rewards = np.where(valid, rewards, 0.0).astype(np.float64)
        done = valid & np.logical_or(terminated, truncated)
        self._returns += rewards
        self.lengths += valid
        self.episodes += done
        finished = []
        for env in np.flatnonzero(done).tolist():
            info = unbatch_info(infos, env)
            final = None if terminated[env] and not self.keep_terminal else self._final_observation(env, info)
            info.pop("final_obs", None)
            totals = float(self._returns[env]), int(self.lengths[env])
            finished.append(FinishedEpisode(env, *totals, info.get("final_info", info), final, not terminated[env]))
            self._returns[env] = self.lengths[env] = 0
        if self._mode == "NextStep":
            self._resetting = done
        elif self._mode == "Disabled" and finished:
            self.observations[done] = self._pack_batch(*self.env.reset(options={"reset_mask": done.copy()}))[done]
        self.length += 1
        self._observation_hash = crc32(previous_observations.tobytes(), self._observation_hash)
        self._reward_hash = crc32(rewards.tobytes() + done.tobytes(), self._reward_hash)
        return VectorStep(valid, rewards, finished)

    def resimulate(self, episode: OpenEpisode, on_step: Callable[[], None]) -> bool:
        assert episode.actions is not None
        self.start_episode(episode.number, episode.env_kwargs)
        for actions in episode.actions:  # [steps, N, act]
            on_step()
            self.step(actions)
        return self.digest() == episode.digest

    def digest(self) -> int:
        return crc32(self.observations.tobytes(), self._observation_hash) << 32 | self._reward_hash

    def _make_env(self, env_config: EnvConfig) -> Any:
        return make_vector_env(env_config, self._num_envs, self._env_spec)

    def _final_observation(self, env: int, info: dict[Any, Any]) -> Array:
        if self._mode != "SameStep":
            return np.array(self.observations[env])
        if "final_obs" not in info:
            raise UnfixableError(f"{self._env_config} resets in the same step, but its info has no final_obs")
        return np.asarray(self._pack_each([info["final_obs"]], [masks.mask_in(info.get("final_info"))])[0])

    def _check_next_step_mode(self, rewards: Array, ended: Array, infos: Any) -> None:
        """A batch that names no mode is taken to spend the step after an episode's end on its reset."""
        if ended.any() and any(key in infos for key in _SAME_STEP_KEYS):
            sign = "its info has the final observation of an episode, so it resets in the same step"
        elif rewards[self._resetting].any() or ended[self._resetting].any():
            sign = "it gives a reward or ends an episode in that step"
        else:
            if ended.any():
                job_warnings.warn(
                    f"{self._env_config} names no autoreset mode, so the step after an episode's end is taken to be "
                    f"only a reset. {_MODE_ADVICE}"
                )
            return
        raise UnfixableError(
            f"{self._env_config} names no autoreset mode, so it should spend the step after an episode's end on the "
            f"reset, but {sign}. {_MODE_ADVICE}"
        )

    def _pack_batch(self, observations: Any, infos: Any) -> Array:
        from gymnasium.vector.utils import iterate

        space = self._spaces.observation
        if not self._spaces.masked and masks.KEY in infos:
            self._warn_of_unused_mask()
        if not space.leaves and (shape := np.shape(observations)) != (self._num_envs, *space.shape):
            expected = f"{self._num_envs} observations in {space}"
            raise UnfixableError(f"{self._env_config} gave observations of shape {shape}; expected {expected}")
        if space.leaves or self._spaces.masked:
            each = iterate(self.env.observation_space, observations) if space.leaves else observations
            return self._pack_each(each, self._masks(infos))
        try:
            return space.cast(observations)
        except ValueError as error:
            raise UnfixableError(f"{self._env_config} gave a bad observation: {error}") from None

    def _masks(self, infos: Any) -> Iterable[Any]:
        if self._spaces.masked and masks.mask_in(infos) is not None:
            return [masks.mask_in(unbatch_info(infos, env)) for env in range(self._num_envs)]
        return self._mask_method() if self._mask_method else [None] * self._num_envs

    def _pack_each(self, observations: Iterable[Any], action_masks: Iterable[Any]) -> Array:
        try:
            pairs = zip(observations, action_masks, strict=True)
            return np.stack([self._spaces.pack(one, mask if self._spaces.masked else None) for one, mask in pairs])
        except (ValueError, TypeError, KeyError) as error:
            raise UnfixableError(f"{self._env_config} gave a bad observation: {error}") from None
