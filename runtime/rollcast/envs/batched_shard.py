"""A shard that is one batched simulator."""

from collections.abc import Callable

import numpy as np

from rollcast.envs.batch_simulation import BatchSimulation
from rollcast.envs.cast import Cast
from rollcast.envs.infos import Infos, note_episode
from rollcast.envs.rollout import OpenEpisode, Rollout, Track
from rollcast.envs.shard import Layout, Shard
from rollcast.envs.spaces import Array
from rollcast.envs.stage import Stage


class BatchedShard(Shard):
    def __init__(self, layout: Layout, cast: Cast, index: int, memory: int = 0) -> None:
        super().__init__(layout, cast, index, memory)
        self._batch = BatchSimulation(layout.recipe, cast, layout.seed, index, layout.envs)
        self._stages = [self._batch]

    def _run(self, number: int, choose: Callable[[int, Array], tuple[Array, Array]], settings: str) -> Rollout:
        steps, envs, spaces, batch = self._layout.steps, self._layout.envs, self._cast.parts[0].spaces, self._batch
        if settings != batch.settings:  # One environment cannot be built anew without the others.
            batch.begin(batch.episode + 1, settings)
            self._restarted[:], self.memory[:] = True, 0
        observations = np.empty((steps + 1, envs, *spaces.record_shape), spaces.observation.dtype)
        rewards, real, ended, timed_out = np.empty((steps, envs)), *np.zeros((3, steps, envs), bool)
        labels, choices, returns, infos = self._labels(number, 1), [], [], Infos()
        finals: dict[tuple[int, int], Array] = {}
        observations[0] = self._shown(number, 0)

        for step in range(steps):
            choices.append(choose(0, observations[step]))
            real[step], rewards[step], endings = batch.step(choices[-1][0])
            self.memory[~real[step]] = 0
            worst = int(np.abs(rewards[step]).argmax())  # A NaN counts as the largest.
            self._checked_reward(rewards[step, worst], number, step, worst)
            for env, total_reward, info, final in endings:
                ended[step, env], self.memory[env] = True, 0
                returns.append(total_reward)
                note_episode(infos, info)
                if final is not None:
                    self._check_observations(final[None], number, step + 1, env)
                    timed_out[step, env], finals[int(real[:step, env].sum()), env] = True, final
            observations[step + 1] = self._shown(number, step + 1)

        tape, log_probs = (np.stack(column) for column in zip(*choices, strict=True))
        # The steps that were spent on resets go, and each column closes up. Its last observation stays last.
        lengths, columns = real.sum(axis=0), np.arange(envs)
        order = np.argsort(np.concatenate([~real, np.zeros((1, envs), bool)]), axis=0, kind="stable")
        order = order[: lengths.max() + 1]
        kept = np.minimum(order[:-1], steps - 1), columns
        valid = np.arange(lengths.max())[:, None] < lengths
        track = Track(
            observations=observations[order, columns],
            actions=tape[kept],
            log_probs=log_probs[kept],
            rewards=rewards[kept] * valid,
            ended=ended[kept] & valid,
            timed_out=timed_out[kept] & valid,
            final_observations=np.array([finals[place] for place in sorted(finals)], observations.dtype).reshape(
                len(finals), *spaces.record_shape
            ),
            lengths=lengths,
            **labels,
        )
        return self._rollout([track], returns, {}, infos, tape[:, None])  # One stage, so one column.

    def _shown(self, number: int, step: int) -> Array:
        self._check_observations(self._batch.records, number, step)
        return self._batch.records

    def _why_not(self, stage: Stage, episode: OpenEpisode) -> str:
        recipe, what = self._layout.recipe, f"the batched simulator of shard {self._index}"
        if episode.tape is None:
            return f"{what} could not be replayed: it had done more than env.maxReplaySteps ({recipe.max_replay_steps})"
        return f"{what} differed when it was replayed: {recipe} has randomness that reset(seed) does not set"
