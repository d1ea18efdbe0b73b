"""A Gymnasium vector environment, in whichever autoreset mode, from one seeded reset on.

Its environments cannot be seeded one at a time, so all that it has done since that reset counts as one episode.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from rollcast.envs.factory import EnvConfig, batch_of, make_batch
from rollcast.envs.infos import share_of
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.seeds import Purpose
from rollcast.envs.shard_state import OpenEpisode
from rollcast.envs.spaces import Array
from rollcast.envs.spec import EnvSpec
from rollcast.errors import UnfixableError

_MODES = ("NextStep", "SameStep", "Disabled")


class Ending(NamedTuple):
    env: int
    total_reward: float
    info: dict[Any, Any]
    final: Array | None
    """The last record, if a time limit ended it."""


class BatchStep(NamedTuple):
    real: Array
    """False for an environment that spent this step on its reset."""
    rewards: Array
    endings: list[Ending]


class VectorAdapter(ReplayableEnv):
    records: Array
    """What each environment shows now."""

    def __init__(self, env_config: EnvConfig, env_spec: EnvSpec, seed: int, index: int, envs: int) -> None:
        super().__init__(env_config, env_spec, seed, Purpose.TRAINING_EPISODES, index)
        self._envs, self._spaces = envs, env_spec.groups[0].spaces

    def begin(self, episode: int, env_kwargs: str = "") -> None:
        self.close()  # A used one may owe a reset, or keep state through it.
        self.records = self._packed(self._reset(episode, env_kwargs)[0])
        mode = self.env.metadata.get("autoreset_mode", _MODES[0])
        self._mode = getattr(mode, "value", mode)
        if self._mode not in _MODES:
            raise UnfixableError(
                f"{self._env_config} has the autoreset mode {mode!r}; expected one of {', '.join(_MODES)}"
            )
        self._resetting, self._totals = np.zeros(self._envs, bool), np.zeros(self._envs)

    def step(self, actions: Array) -> BatchStep:
        plain, members = self._spaces.action.discrete, self._spaces.action.to_env_actions(actions)
        answer = self.env.step(np.array(members) if plain else batch_of(self.env.single_action_space, members))
        real, before, self.records = ~self._resetting, self.records, self._packed(answer[0])
        rewards, terminated, infos = np.where(real, answer[1], 0.0).astype(np.float64), answer[2], answer[4]
        done, endings = real & np.logical_or(terminated, answer[3]), []
        self._totals += rewards
        for env in np.flatnonzero(done).tolist():
            info = share_of(infos, env)
            final = None if terminated[env] else self._final(env, info)
            info.pop("final_obs", None)
            endings.append(Ending(env, float(self._totals[env]), info.get("final_info", info), final))
            self._totals[env] = 0
        if self._mode == "NextStep":
            self._resetting = done
        elif self._mode == "Disabled" and endings:
            self.records[done] = self._packed(self.env.reset(options={"reset_mask": done.copy()})[0])[done]
        self.length += 1
        self._observation_hash = crc32(before.tobytes(), self._observation_hash)
        self._reward_hash = crc32(rewards.tobytes() + done.tobytes(), self._reward_hash)
        return BatchStep(real, rewards, endings)

    def replay(self, episode: OpenEpisode, on_step: Callable[[], None]) -> bool:
        """Its tape has the actions of all the environments."""
        assert episode.tape is not None
        self.begin(episode.number, episode.env_kwargs)
        for actions in episode.tape:
            on_step()
            self.step(actions)
        return self.digest() == episode.digest

    def digest(self) -> int:
        return crc32(self.records.tobytes(), self._observation_hash) << 32 | self._reward_hash

    def _build(self, env_config: EnvConfig) -> Any:
        return make_batch(env_config, self._envs, self._env_spec)

    def _final(self, env: int, info: dict[Any, Any]) -> Array:
        if self._mode != "SameStep":
            return np.array(self.records[env])
        if "final_obs" not in info:
            raise UnfixableError(f"{self._env_config} resets in the same step, but its info has no final_obs")
        return np.asarray(self._stacked([info["final_obs"]])[0])

    def _packed(self, observations: Any) -> Array:
        from gymnasium.vector.utils import iterate

        space = self._spaces.observation
        if space.leaves:
            return self._stacked(iterate(self.env.observation_space, observations))
        if (shape := np.shape(observations)) != (self._envs, *space.shape):
            raise UnfixableError(
                f"{self._env_config} gave observations of shape {shape}, and not {self._envs} in {space}"
            )
        return np.array(observations, space.dtype)

    def _stacked(self, observations: Iterable[Any]) -> Array:
        try:
            return np.stack([self._spaces.pack(observation) for observation in observations])
        except (ValueError, TypeError, KeyError) as error:
            raise UnfixableError(f"{self._env_config} gave a bad observation: {error}") from None
