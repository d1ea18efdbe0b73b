"""A shard of Gymnasium environments."""

from collections.abc import Callable

import numpy as np

from rollcast.envs.cast import Cast
from rollcast.envs.infos import Infos, note_episode
from rollcast.envs.rollout import Rollout, Track
from rollcast.envs.seeds import Purpose
from rollcast.envs.shard import Layout, Shard
from rollcast.envs.simulation import Simulation
from rollcast.envs.spaces import LARGEST, Array


class SoloShard(Shard):
    def __init__(self, layout: Layout, cast: Cast, index: int, memory: int = 0) -> None:
        super().__init__(layout, cast, index, memory)
        self._stages = self._simulations = [
            Simulation(layout.recipe, cast, layout.seed, Purpose.TRAINING_EPISODES, env) for env in self._env_numbers
        ]

    def _run(self, number: int, choose: Callable[[int, Array], tuple[Array, Array]], settings: str) -> Rollout:
        steps, envs, spaces = self._layout.steps, self._layout.envs, self._cast.parts[0].spaces
        observations = np.empty((steps + 1, envs, *spaces.record_shape), spaces.observation.dtype)
        observations[0] = [simulation.observation for simulation in self._simulations]
        paid, ended, timed_out = list[float](), *np.zeros((2, steps, envs), bool)
        labels, choices, finals, returns, infos = self._labels(number, 1), [], [], [], Infos()

        for step in range(steps):
            self._check_observations(observations[step], number, step)
            choices.append(choose(0, observations[step]))
            actions, following = spaces.action.members(choices[-1][0]), observations[step + 1]
            for env, simulation in enumerate(self._simulations):
                record, reward, terminated, truncated = simulation.step(actions[env])
                if not -LARGEST <= reward <= LARGEST:
                    raise self._not_finite("reward", number, step, env)
                paid.append(reward)
                if terminated or truncated:
                    ended[step, env], timed_out[step, env] = True, not terminated
                    if not terminated:
                        finals.append(simulation.copied(record))
                        self._check_observations(finals[-1][None], number, step + 1, env)
                    returns.append(simulation.total_reward)
                    note_episode(infos, simulation.info)
                    simulation.begin(simulation.episode + 1, settings)
                    record, self.memory[env] = simulation.observation, 0
                following[env] = record
        self._check_observations(observations[steps], number, steps)

        rewards = np.array(paid).reshape(steps, envs)
        for env, simulation in enumerate(self._simulations):
            first = max(steps - simulation.length, 0)
            simulation.note(observations[first:steps, env], rewards[first:, env], observations[steps, env])
        track = Track(
            observations=observations,
            actions=np.array([actions for actions, _ in choices]),
            log_probs=np.array([log_probs for _, log_probs in choices]),
            rewards=rewards,
            ended=ended,
            timed_out=timed_out,
            final_observations=np.array(finals, observations.dtype).reshape(len(finals), *spaces.record_shape),
            lengths=np.full(envs, steps),
            **labels,
        )
        return self._rollout([track], returns, {}, infos)
