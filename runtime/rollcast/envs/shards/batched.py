"""The rollout loop for a batched simulator, which is a Gymnasium vector environment."""

import numpy as np

from rollcast.envs.infos import Infos, add_episode_info
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.shard_state import OpenEpisode
from rollcast.envs.shards.base import SeededSampler, Shard, ShardConfig
from rollcast.envs.spaces import LARGEST, Array
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout, Trajectory, step_indices
from rollcast.envs.vector_adapter import VectorAdapter


class BatchedShard(Shard):
    """A shard that is one vector environment, so that a single call steps all of its sub-environments."""

    def __init__(self, config: ShardConfig, env_spec: EnvSpec, index: int, recurrent_size: int = 0) -> None:
        super().__init__(config, env_spec, index, recurrent_size)
        self._vector_env = VectorAdapter(config.env, env_spec, config.seed, index, config.num_envs)
        self._vector_env.keep_terminal = config.terminal_observations
        self._envs = [self._vector_env]

    def _collect(self, round_number: int, sample: SeededSampler, env_kwargs: str) -> Rollout:
        steps, num_envs, spaces = self._config.rollout_steps, self._config.num_envs, self._env_spec.groups[0].spaces
        vector_env = self._vector_env
        if env_kwargs != vector_env.env_kwargs:  # One sub-environment cannot be rebuilt without the others.
            vector_env.start_episode(vector_env.episode + 1, env_kwargs)
            self._restarted[:], self.recurrent_state[:] = True, 0
        column_fields = self._column_fields(round_number, agents_per_env=1)
        observations = np.empty((steps + 1, num_envs, *spaces.packed_shape), spaces.observation.dtype)
        observations[0] = self._checked_observations(round_number, 0)
        rewards = np.empty((steps, num_envs))
        stepped, done, truncated = np.zeros((3, steps, num_envs), bool)
        sampled: list[tuple[Array, Array]] = []
        finals: dict[tuple[int, int], Array] = {}  # By row and column of the trajectory.
        terminals: dict[tuple[int, int], Array] = {}
        context, first_indices = self._sampler_context(), np.column_stack([vector_env.episodes, vector_env.lengths])
        returns: list[float] = []
        episode_lengths: list[int] = []
        infos = Infos()

        for step in range(steps):
            sampled.append(sample(0, observations[step], context))
            stepped[step], rewards[step], finished = vector_env.step(sampled[-1][0])
            self.recurrent_state[~stepped[step]] = 0
            largest = int(np.abs(rewards[step]).argmax())  # A NaN counts as the largest.
            if not -LARGEST <= rewards[step, largest] <= LARGEST:
                raise self._non_finite_error("reward", round_number, step, largest)
            for i, episode_return, length, info, final, is_truncated in finished:
                done[step, i], truncated[step, i], self.recurrent_state[i] = True, is_truncated, 0
                returns.append(episode_return)
                episode_lengths.append(length)
                add_episode_info(infos, info)
                if final is not None:
                    self._check_observations(final[None], round_number, step + 1, i)
                    (finals if is_truncated else terminals)[int(stepped[:step, i].sum()), i] = final
            observations[step + 1] = self._checked_observations(round_number, step + 1)

        actions, log_probs = (np.stack(arrays) for arrays in zip(*sampled, strict=True))
        # Steps that were spent on an autoreset are dropped, and the later steps of their column move up. The column's
        # last observation still follows its last real step.
        lengths, columns = stepped.sum(axis=0), np.arange(num_envs)
        order = np.argsort(np.concatenate([~stepped, np.zeros((1, num_envs), bool)]), axis=0, kind="stable")
        order = order[: lengths.max() + 1]
        kept = np.minimum(order[:-1], steps - 1), columns
        valid = np.arange(lengths.max())[:, None] < lengths
        last = [self._stack_observations([found[place] for place in sorted(found)]) for found in (finals, terminals)]
        trajectory = Trajectory(
            observations=observations[order, columns],
            actions=actions[kept],
            log_probs=log_probs[kept],
            rewards=rewards[kept] * valid,
            done=done[kept] & valid,
            truncated=truncated[kept] & valid,
            final_observations=last[0],
            terminal_observations=last[1] if self._config.terminal_observations else None,
            indices=step_indices(first_indices, done[kept] & valid) if self._config.indices else None,
            lengths=lengths,
            **column_fields,
        )
        # The action log keeps the dropped steps, and has one column because there is one adapter.
        return self._make_rollout([trajectory], returns, episode_lengths, {}, infos, action_log=actions[:, None])

    def _checked_observations(self, round_number: int, step: int) -> Array:
        self._check_observations(self._vector_env.observations, round_number, step)
        return self._vector_env.observations

    def _explain_restart(self, env: ReplayableEnv, episode: OpenEpisode) -> str:
        config, what = self._config.env, f"the batched simulator of shard {self._index}"
        if episode.actions is None:
            limit = config.max_replay_steps
            return f"{what} could not be resimulated: it had taken more steps than env.maxReplaySteps ({limit})"
        return f"{what} differed when it was resimulated: {config} has randomness that reset(seed) does not set"
