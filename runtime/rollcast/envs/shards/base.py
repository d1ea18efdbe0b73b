"""A shard: a fixed group of environments whose rounds are the same on whichever actor runs them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rollcast.envs.factory import EnvConfig
from rollcast.envs.infos import Infos
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.shard_state import OpenEpisode, ShardState
from rollcast.envs.spaces import LARGEST, Array
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout, Trajectory
from rollcast.errors import UnfixableError

Sampler = Callable[[int, Array, np.random.Generator], tuple[Array, Array]]
"""From a part of the cast and a batch of its records, to actions and their log probabilities."""


@dataclass(frozen=True)
class ShardConfig:
    """What all shards of a job have in common."""

    env: EnvConfig
    seed: int
    num_envs: int
    rollout_steps: int


class Shard(ABC):
    _stages: Sequence[ReplayableEnv]

    def __init__(self, config: ShardConfig, env_spec: EnvSpec, index: int, recurrent_size: int = 0) -> None:
        self.recurrent_state = np.zeros((config.num_envs, recurrent_size), np.float32)
        """A recurrent policy's state in each environment. The sampler moves it on, and each episode starts it at 0."""
        self._config, self._env_spec, self._index = config, env_spec, index
        self._env_numbers = range(index * config.num_envs, (index + 1) * config.num_envs)
        self._restarted = np.zeros(config.num_envs, bool)

    def restore(
        self, carry: ShardState, env_kwargs: str = "", on_step: Callable[[], None] = lambda: None
    ) -> str | None:
        """Brings the environments to where `carry` has them. If one has to start anew instead, returns why."""
        reason, stages = None, len(self._stages)
        restarted, recurrent_state = (
            self._restarted.reshape(stages, -1),
            self.recurrent_state.reshape(stages, self.recurrent_state.size // stages),
        )
        for env, stage in enumerate(self._stages):
            if not carry:
                stage.begin(0, env_kwargs)
            elif not self._replay(stage, carry[env], on_step):
                reason, restarted[env] = reason or self._why_not(stage, carry[env]), True
                stage.begin(carry[env].number + 1, env_kwargs)
            elif recurrent_state.size:
                recurrent_state[env] = carry[env].recurrent_state
            on_step()
        return reason

    def collect(self, round_number: int, sample: Sampler, env_kwargs: str = "") -> Rollout:
        """Episodes that begin in this round take `settings`."""
        generator = stream(self._config.seed, Purpose.ACTIONS, self._index, round_number)
        rollout = self._run(round_number, lambda part, records: sample(part, records, generator), env_kwargs)
        self._restarted = np.zeros_like(self._restarted)
        return rollout

    def close(self) -> None:
        for stage in self._stages:
            stage.close()

    @abstractmethod
    def _run(self, number: int, choose: Callable[[int, Array], tuple[Array, Array]], env_kwargs: str) -> Rollout: ...

    def _labels(self, number: int, agents: int) -> dict[str, Array]:
        """The fields of a Track that say whose its columns are, and how they start. Agents are side by side."""
        columns = np.arange(self._env_numbers.start * agents, self._env_numbers.stop * agents)
        return {
            "columns": columns,
            "rounds": np.full(len(columns), number),
            "restarted": self._restarted.repeat(agents),
            **({"recurrent_state": self.recurrent_state.copy()} if self.recurrent_state.size else {}),
        }

    def _rollout(
        self,
        trajectories: list[Trajectory],
        returns: list[float],
        by_agent: dict[str, list[float]],
        infos: Infos,
        tape: Array | None = None,
    ) -> Rollout:
        marks = np.array([(stage.episode, stage.length, stage.digest()) for stage in self._stages], np.uint64)
        env_kwargs = [stage.env_kwargs for stage in self._stages]
        recurrent_state = self.recurrent_state.reshape(len(marks), -1).copy() if self.recurrent_state.size else None
        return Rollout(trajectories, returns, by_agent, marks, env_kwargs, tape, infos, recurrent_state)

    def _check_observations(self, records: Array, round_number: int, step: int, first_env: int = 0) -> None:
        """Before the policy sees them: it would answer with an action that hides the cause."""
        if fault := self._env_spec.groups[0].spaces.observation.not_finite(records):
            raise self._not_finite(fault[1], round_number, step, first_env + fault[0])

    def _checked_reward(self, reward: float, round_number: int, step: int, env: int) -> float:
        if not -LARGEST <= reward <= LARGEST:
            raise self._not_finite("reward", round_number, step, env)
        return reward

    def _not_finite(self, what: str, round_number: int, step: int, env: int) -> UnfixableError:
        return UnfixableError(
            f"{self._config.env} gave a NaN or infinite {what}: environment {self._env_numbers[env]}, "
            f"at its step {round_number * self._config.rollout_steps + step}"
        )

    def _replay(self, stage: ReplayableEnv, episode: OpenEpisode, on_step: Callable[[], None]) -> bool:
        # These actions once raised nothing. One error may be a passing fault; a second means that the replay strayed.
        for _ in range(0 if episode.tape is None else 2):
            try:
                return stage.replay(episode, on_step)
            except UnfixableError:
                raise
            except Exception:
                stage.close()
        return False

    def _why_not(self, stage: ReplayableEnv, episode: OpenEpisode) -> str:
        env_config = self._config.env
        what = f"episode {episode.number} of environment {stage.index} (shard {self._index})"
        if episode.tape is None:
            return (
                f"{what} could not be replayed: it was longer than env.maxReplaySteps ({env_config.max_replay_steps})"
            )
        if env_config.fresh_each_episode:
            return f"{what} differed when it was replayed: {env_config} has randomness that reset(seed) does not set"
        return (
            f"{what} differed when it was replayed: {env_config} has randomness that reset(seed) does not set, "
            "or keeps "
            "state between episodes, which env.freshEachEpisode mends; `rollcast check` tells which"
        )
