"""A shard of Gymnasium environments."""

from collections.abc import Callable

import numpy as np

from rollcast.envs.gymnasium_adapter import GymnasiumAdapter
from rollcast.envs.infos import Infos, note_episode
from rollcast.envs.seeds import Purpose
from rollcast.envs.shards.base import Shard, ShardConfig
from rollcast.envs.spaces import LARGEST, Array
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout, Trajectory


class SingleAgentShard(Shard):
    def __init__(self, config: ShardConfig, env_spec: EnvSpec, index: int, recurrent_size: int = 0) -> None:
        super().__init__(config, env_spec, index, recurrent_size)
        self._stages = self._simulations = [
            GymnasiumAdapter(config.env, env_spec, config.seed, Purpose.TRAINING_EPISODES, env)
            for env in self._env_numbers
        ]

    def _run(self, number: int, choose: Callable[[int, Array], tuple[Array, Array]], env_kwargs: str) -> Rollout:
        steps, envs, spaces = self._config.rollout_steps, self._config.num_envs, self._env_spec.groups[0].spaces
        observations = np.empty((steps + 1, envs, *spaces.packed_shape), spaces.observation.dtype)
        observations[0] = [simulation.observation for simulation in self._simulations]
        paid, done, truncated = list[float](), *np.zeros((2, steps, envs), bool)
        labels, choices, finals, returns, infos = self._labels(number, 1), [], [], [], Infos()

        for step in range(steps):
            self._check_observations(observations[step], number, step)
            choices.append(choose(0, observations[step]))
            actions, following = spaces.action.to_env_actions(choices[-1][0]), observations[step + 1]
            for env, simulation in enumerate(self._simulations):
                record, reward, terminated, cut_off = simulation.step(actions[env])
                if not -LARGEST <= reward <= LARGEST:
                    raise self._not_finite("reward", number, step, env)
                paid.append(reward)
                if terminated or cut_off:
                    done[step, env], truncated[step, env] = True, not terminated
                    if not terminated:
                        finals.append(simulation.copied(record))
                        self._check_observations(finals[-1][None], number, step + 1, env)
                    returns.append(simulation.total_reward)
                    note_episode(infos, simulation.info)
                    simulation.begin(simulation.episode + 1, env_kwargs)
                    record, self.recurrent_state[env] = simulation.observation, 0
                following[env] = record
        self._check_observations(observations[steps], number, steps)

        rewards = np.array(paid).reshape(steps, envs)
        for env, simulation in enumerate(self._simulations):
            first = max(steps - simulation.length, 0)
            simulation.hash_steps(observations[first:steps, env], rewards[first:, env], observations[steps, env])
        track = Trajectory(
            observations=observations,
            actions=np.array([actions for actions, _ in choices]),
            log_probs=np.array([log_probs for _, log_probs in choices]),
            rewards=rewards,
            done=done,
            truncated=truncated,
            final_observations=np.array(finals, observations.dtype).reshape(len(finals), *spaces.packed_shape),
            lengths=np.full(envs, steps),
            **labels,
        )
        return self._rollout([track], returns, {}, infos)
