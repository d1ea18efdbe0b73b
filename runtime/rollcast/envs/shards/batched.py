"""A shard that is one batched simulator."""

from collections.abc import Callable

import numpy as np

from rollcast.envs.infos import Infos, note_episode
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.shard_state import OpenEpisode
from rollcast.envs.shards.base import Shard, ShardConfig
from rollcast.envs.spaces import Array
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout, Trajectory
from rollcast.envs.vector_adapter import VectorAdapter


class BatchedShard(Shard):
    def __init__(self, config: ShardConfig, env_spec: EnvSpec, index: int, recurrent_size: int = 0) -> None:
        super().__init__(config, env_spec, index, recurrent_size)
        self._batch = VectorAdapter(config.env, env_spec, config.seed, index, config.num_envs)
        self._stages = [self._batch]

    def _run(self, number: int, choose: Callable[[int, Array], tuple[Array, Array]], env_kwargs: str) -> Rollout:
        steps, envs, spaces, batch = (
            self._config.rollout_steps,
            self._config.num_envs,
            self._env_spec.groups[0].spaces,
            self._batch,
        )
        if env_kwargs != batch.env_kwargs:  # One environment cannot be built anew without the others.
            batch.begin(batch.episode + 1, env_kwargs)
            self._restarted[:], self.recurrent_state[:] = True, 0
        observations = np.empty((steps + 1, envs, *spaces.packed_shape), spaces.observation.dtype)
        rewards, real, done, truncated = np.empty((steps, envs)), *np.zeros((3, steps, envs), bool)
        labels, choices, returns, infos = self._labels(number, 1), [], [], Infos()
        finals: dict[tuple[int, int], Array] = {}
        observations[0] = self._shown(number, 0)

        for step in range(steps):
            choices.append(choose(0, observations[step]))
            real[step], rewards[step], endings = batch.step(choices[-1][0])
            self.recurrent_state[~real[step]] = 0
            worst = int(np.abs(rewards[step]).argmax())  # A NaN counts as the largest.
            self._checked_reward(rewards[step, worst], number, step, worst)
            for env, total_reward, info, final in endings:
                done[step, env], self.recurrent_state[env] = True, 0
                returns.append(total_reward)
                note_episode(infos, info)
                if final is not None:
                    self._check_observations(final[None], number, step + 1, env)
                    truncated[step, env], finals[int(real[:step, env].sum()), env] = True, final
            observations[step + 1] = self._shown(number, step + 1)

        tape, log_probs = (np.stack(column) for column in zip(*choices, strict=True))
        # The steps that were spent on resets go, and each column closes up. Its last observation stays last.
        lengths, columns = real.sum(axis=0), np.arange(envs)
        order = np.argsort(np.concatenate([~real, np.zeros((1, envs), bool)]), axis=0, kind="stable")
        order = order[: lengths.max() + 1]
        kept = np.minimum(order[:-1], steps - 1), columns
        valid = np.arange(lengths.max())[:, None] < lengths
        track = Trajectory(
            observations=observations[order, columns],
            actions=tape[kept],
            log_probs=log_probs[kept],
            rewards=rewards[kept] * valid,
            done=done[kept] & valid,
            truncated=truncated[kept] & valid,
            final_observations=np.array([finals[place] for place in sorted(finals)], observations.dtype).reshape(
                len(finals), *spaces.packed_shape
            ),
            lengths=lengths,
            **labels,
        )
        return self._rollout([track], returns, {}, infos, tape[:, None])  # One stage, so one column.

    def _shown(self, number: int, step: int) -> Array:
        self._check_observations(self._batch.records, number, step)
        return self._batch.records

    def _why_not(self, stage: ReplayableEnv, episode: OpenEpisode) -> str:
        env_config, what = self._config.env, f"the batched simulator of shard {self._index}"
        if episode.tape is None:
            limit = env_config.max_replay_steps
            return f"{what} could not be replayed: it had done more than env.maxReplaySteps ({limit})"
        return f"{what} differed when it was replayed: {env_config} has randomness that reset(seed) does not set"
