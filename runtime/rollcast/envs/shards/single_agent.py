"""The rollout loop for Gymnasium environments."""

import numpy as np

from rollcast.envs.gymnasium_adapter import GymnasiumAdapter
from rollcast.envs.infos import Infos, add_episode_info
from rollcast.envs.seeds import Purpose
from rollcast.envs.shards.base import SeededSampler, Shard, ShardConfig
from rollcast.envs.spaces import LARGEST, Array
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout, Trajectory, step_indices


class SingleAgentShard(Shard):
    """A shard of separate Gymnasium environments. Each step samples one batch of actions, then steps each in turn."""

    _envs: list[GymnasiumAdapter]

    def __init__(self, config: ShardConfig, env_spec: EnvSpec, index: int, recurrent_size: int = 0) -> None:
        super().__init__(config, env_spec, index, recurrent_size)
        self._envs = [
            GymnasiumAdapter(config.env, env_spec, config.seed, Purpose.TRAINING_EPISODES, i) for i in self._env_indices
        ]

    def _collect(self, round_number: int, sample: SeededSampler, env_kwargs: str) -> Rollout:
        steps, num_envs, spaces = self._config.rollout_steps, self._config.num_envs, self._env_spec.groups[0].spaces
        column_fields = self._column_fields(round_number, agents_per_env=1)
        observations = np.empty((steps + 1, num_envs, *spaces.packed_shape), spaces.observation.dtype)
        observations[0] = [env.observation for env in self._envs]
        done, truncated = np.zeros((2, steps, num_envs), bool)
        sampled: list[tuple[Array, Array]] = []
        flat_rewards: list[float] = []
        finals: list[Array] = []
        returns: list[float] = []
        episode_lengths: list[int] = []
        terminals: list[Array] = []
        infos, context = Infos(), self._sampler_context()
        first_indices = np.array([(env.episode, env.length) for env in self._envs])

        for step in range(steps):
            self._check_observations(observations[step], round_number, step)
            sampled.append(sample(0, observations[step], context))
            env_actions, next_observations = spaces.action.to_env_actions(sampled[-1][0]), observations[step + 1]
            for i, env in enumerate(self._envs):
                observation, reward, is_terminated, is_truncated = env.step(env_actions[i])
                if not -LARGEST <= reward <= LARGEST:
                    raise self._non_finite_error("reward", round_number, step, i)
                flat_rewards.append(reward)
                if is_terminated or is_truncated:
                    done[step, i], truncated[step, i] = True, not is_terminated
                    if not is_terminated or self._config.terminal_observations:
                        (terminals if is_terminated else finals).append(last := env.copy_observation(observation))
                        self._check_observations(last[None], round_number, step + 1, i)
                    returns.append(env.episode_return)
                    episode_lengths.append(env.length)
                    add_episode_info(infos, env.info)
                    env.start_episode(env.episode + 1, env_kwargs)
                    observation, self.recurrent_state[i] = env.observation, 0
                next_observations[i] = observation
        self._check_observations(observations[steps], round_number, steps)

        rewards = np.array(flat_rewards).reshape(steps, num_envs)
        for i, env in enumerate(self._envs):  # Only the episodes that are still open need a digest.
            first = max(steps - env.length, 0)
            env.hash_steps(observations[first:steps, i], rewards[first:, i], observations[steps, i])
        trajectory = Trajectory(
            observations=observations,
            actions=np.array([actions for actions, _ in sampled]),
            log_probs=np.array([log_probs for _, log_probs in sampled]),
            rewards=rewards,
            done=done,
            truncated=truncated,
            final_observations=self._stack_observations(finals),
            terminal_observations=self._stack_observations(terminals) if self._config.terminal_observations else None,
            indices=step_indices(first_indices, done) if self._config.indices else None,
            lengths=np.full(num_envs, steps),
            **column_fields,
        )
        return self._make_rollout([trajectory], returns, episode_lengths, {}, infos)
