"""What all kinds of shard share: restoring their environments, seeding a round, and assembling its rollout."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rollcast.envs import global_generators
from rollcast.envs.factory import EnvConfig
from rollcast.envs.infos import Infos
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.seating import CURRENT, Odds
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.shard_state import OpenEpisode, ShardState
from rollcast.envs.spaces import Array
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout, Trajectory
from rollcast.errors import UnfixableError, is_machine_failure


class SamplerContext(NamedTuple):
    """What a policy needs beside the observations of one batch."""

    recurrent_state: Array | None = None
    """`[B, H]` for a recurrent policy. The sampler overwrites it with the next state."""
    version: int = CURRENT
    """In a league, the snapshot that acts."""


Sampler = Callable[[int, Array, np.random.Generator, SamplerContext], tuple[Array, Array]]
"""Takes the index of a policy group, its packed observations `[B, obs]`, a random generator and a `SamplerContext`.
Returns the actions `[B, act]` and their log probabilities `[B]`."""

SeededSampler = Callable[[int, Array, SamplerContext], tuple[Array, Array]]
"""A `Sampler` that is bound to the random generator of one round."""


@dataclass(frozen=True)
class ShardConfig:
    """The settings that all shards of a job have in common."""

    env: EnvConfig
    seed: int
    """The job's seed."""
    num_envs: int
    """N, the number of environments in each shard."""
    rollout_steps: int
    """T, the number of steps that each environment takes in a round."""
    indices: bool = False
    """Whether trajectories have their `indices`."""
    terminal_observations: bool = False
    """Whether trajectories have their `terminal_observations`."""
    env_state: str = "auto"
    """The job's `envState`. Only the probe reads it, and the next field."""
    players: tuple[str, ...] = ()
    """The job's scripted players and opponents."""


class Shard(ABC):
    """A fixed group of environments that are stepped together. Call `restore` once, and then `collect` for each round.

    A round depends only on the shard's index and state, the round's number and the policy, and not on the actor.
    Both methods may raise `global_generators.FirstUseError`, after which the shard must be built again.
    """

    _envs: Sequence[ReplayableEnv]
    """An adapter for each environment, or a single one for a vector environment."""

    def __init__(self, config: ShardConfig, env_spec: EnvSpec, index: int, recurrent_size: int = 0) -> None:
        self.recurrent_state = np.zeros((config.num_envs, recurrent_size), np.float32)
        """`[N, ...]`: a recurrent policy's state in each environment. Each episode starts it at 0."""
        self.odds: Odds | None = None
        """In a league, the opponents of new episodes. Set it before `restore`, and before each `collect`."""
        self._config, self._env_spec, self._index = config, env_spec, index
        self._env_indices = range(index * config.num_envs, (index + 1) * config.num_envs)
        self._restarted = np.zeros(config.num_envs, bool)

    def restore(
        self, state: ShardState, env_kwargs: str = "", on_step: Callable[[], None] = lambda: None
    ) -> str | None:
        """Builds the environments and resimulates their open episodes, calling `on_step` as it makes progress.

        An environment whose episode cannot be resimulated starts a new one, with `env_kwargs`. The return value is then
        the reason, and otherwise None.
        """
        with global_generators.isolated():
            return self._restore(state, env_kwargs, on_step)

    def _restore(self, state: ShardState, env_kwargs: str, on_step: Callable[[], None]) -> str | None:
        reason = None
        # Views with a row for each adapter.
        restarted = self._restarted.reshape(len(self._envs), -1)
        recurrent_state = self.recurrent_state.reshape(len(self._envs), self.recurrent_state.size // len(self._envs))
        for i, env in enumerate(self._envs):
            if not state:
                self._start_episode(i, 0, env_kwargs)
            elif not _bring_back(env, state[i], on_step):
                reason = reason or (None if state[i].abandoned else self._explain_restart(env, state[i]))
                restarted[i] = True
                self._start_episode(i, state[i].number + 1, env_kwargs)
            else:
                self._continue_episode(i, state[i])
                if recurrent_state.size:
                    recurrent_state[i] = state[i].recurrent_state
            on_step()
        return reason

    def collect(self, round_number: int, sample: Sampler, env_kwargs: str = "") -> Rollout:
        """Takes `rollout_steps` steps in every environment, with actions from `sample`.

        `env_kwargs` is empty, or a JSON object that overrides the job's `env.kwargs` in the episodes that begin now.
        """
        generator = stream(self._config.seed, Purpose.ACTIONS, self._index, round_number)
        with global_generators.isolated():
            rollout = self._collect(
                round_number, lambda group, packed, context: sample(group, packed, generator, context), env_kwargs
            )
        self._restarted = np.zeros_like(self._restarted)
        return rollout

    @property
    def open_steps(self) -> int:
        """The environment steps that it would take to bring a new shard to where this one stands."""
        steps = sum(env.length for env in self._envs) * (self._config.num_envs // len(self._envs))
        return 0 if self._env_spec.saves_state else steps

    def close(self) -> None:
        """Closes all the environments."""
        for env in self._envs:
            env.close()

    @abstractmethod
    def _collect(self, round_number: int, sample: SeededSampler, env_kwargs: str) -> Rollout: ...

    def _start_episode(self, env: int, episode: int, env_kwargs: str) -> None:
        self._envs[env].start_episode(episode, env_kwargs)

    def _continue_episode(self, env: int, episode: OpenEpisode) -> None:  # noqa: B027
        """Takes what a subclass keeps of an episode that has been restored."""

    def _sampler_context(self) -> SamplerContext:
        """Returns the `SamplerContext` of a shard that has one agent in each environment."""
        return SamplerContext(self.recurrent_state if self.recurrent_state.size else None)

    def _stack_observations(self, observations: list[Array]) -> Array:
        spaces = self._env_spec.groups[0].spaces
        return np.array(observations, spaces.observation.dtype).reshape(len(observations), *spaces.packed_shape)

    def _column_fields(self, round_number: int, agents_per_env: int) -> dict[str, Array]:
        """Returns the fields of a Trajectory that identify its columns and say how they start.

        The columns of one environment's agents are next to each other.
        """
        columns = np.arange(self._env_indices.start * agents_per_env, self._env_indices.stop * agents_per_env)
        return {
            "columns": columns,
            "rounds": np.full(len(columns), round_number),
            "restarted": self._restarted.repeat(agents_per_env),
            **({"recurrent_state": self.recurrent_state.copy()} if self.recurrent_state.size else {}),
        }

    def _make_rollout(
        self,
        trajectories: list[Trajectory],
        returns: list[float],
        lengths: list[int],
        agent_returns: dict[str, list[float]],
        infos: Infos,
        action_log: Array | None = None,
        **league: Any,
    ) -> Rollout:
        recurrent_state = self.recurrent_state
        return Rollout(
            trajectories=trajectories,
            returns=returns,
            episode_lengths=lengths,
            agent_returns=agent_returns,
            infos=infos,
            open_episodes=np.array([(env.episode, env.length, env.digest()) for env in self._envs], np.uint64),
            env_kwargs=[env.env_kwargs for env in self._envs],
            action_log=action_log,
            recurrent_state=recurrent_state.reshape(len(self._envs), -1).copy() if recurrent_state.size else None,
            saved_states=[env.save() for env in self._envs] if self._env_spec.saves_state else None,
            **league,
        )

    def _check_observations(self, observations: Array, round_number: int, step: int, first_env: int = 0) -> None:
        """Refuses a NaN before the policy sees it, because the policy would return an action that hides the cause."""
        if non_finite := self._env_spec.groups[0].spaces.find_non_finite(observations):
            raise self._non_finite_error(non_finite[1], round_number, step, first_env + non_finite[0])

    def _non_finite_error(self, what: str, round_number: int, step: int, env: int) -> UnfixableError:
        return UnfixableError(
            f"{self._config.env} gave a NaN or infinite {what}: environment {self._env_indices[env]}, "
            f"at its step {round_number * self._config.rollout_steps + step}"
        )

    def _explain_restart(self, env: ReplayableEnv, episode: OpenEpisode) -> str:
        config = self._config.env
        what = f"episode {episode.number} of environment {env.index} (shard {self._index})"
        if episode.actions is None:
            return f"{what} could not be resimulated: it was longer than env.maxReplaySteps ({config.max_replay_steps})"
        reason = f"{what} differed when it was resimulated: {config} has randomness that reset(seed) does not set"
        if config.fresh_each_episode:
            return reason
        return (
            f"{reason}, or keeps state between episodes, in which case set env.freshEachEpisode; "
            "`rollcast check` tells which it is"
        )


def _bring_back(env: ReplayableEnv, episode: OpenEpisode, on_step: Callable[[], None]) -> bool:
    if episode.saved is not None:  # An error fails the task, which is tried again: a simulator may be restarting.
        env.load(episode)
        return True
    if episode.actions is None:
        return False
    # These actions raised nothing the first time. One error may be transient, but a second means that it has diverged.
    for _ in range(2):
        try:
            return env.resimulate(episode, on_step)
        except UnfixableError:
            raise
        except Exception as error:
            if is_machine_failure(error) or isinstance(error, ConnectionError):
                raise
            env.close()
    return False
