"""The rollout loop for PettingZoo environments."""

import statistics

import numpy as np

from rollcast.envs.infos import Infos, add_episode_info
from rollcast.envs.pettingzoo_adapter import PettingZooAdapter, SampledAction, Transition, make_pettingzoo_adapter
from rollcast.envs.seeds import Purpose
from rollcast.envs.shards.base import SeededSampler, Shard, ShardConfig
from rollcast.envs.spaces import Array, Spaces
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout, Trajectory


class MultiAgentShard(Shard):
    """A shard of PettingZoo environments. One step is one call of `step` with actions, however many agents act."""

    _envs: list[PettingZooAdapter]

    def __init__(self, config: ShardConfig, env_spec: EnvSpec, index: int, recurrent_size: int = 0) -> None:
        super().__init__(config, env_spec, index, recurrent_size)
        self._envs = [
            make_pettingzoo_adapter(config.env, env_spec, config.seed, Purpose.TRAINING_EPISODES, i)
            for i in self._env_indices
        ]
        self._group_of = {agent: number for number, group in enumerate(env_spec.groups) for agent in group.agents}

    def _collect(self, round_number: int, sample: SeededSampler, env_kwargs: str) -> Rollout:
        envs = self._envs
        action_log = np.zeros((self._config.rollout_steps, len(envs), envs[0].log_width))
        transitions: list[dict[str, list[Transition]]] = [{agent: [] for agent in self._group_of} for _ in envs]
        returns: list[float] = []
        episode_lengths: list[int] = []
        agent_returns: dict[str, list[float]] = {}
        infos = Infos()

        for log_rows in action_log:
            all_actions = self._sample_actions(sample)
            for env, actions, log_row, by_agent in zip(envs, all_actions, log_rows, transitions, strict=True):
                env.log_actions(actions, log_row)
                for transition in env.step(actions):
                    by_agent[transition.agent].append(transition)
                if not env.observations:  # The episode is over.
                    returns.append(statistics.fmean(env.returns.values()))
                    episode_lengths.append(env.length)
                    for agent, agent_return in env.returns.items():
                        agent_returns.setdefault(agent, []).append(agent_return)
                    for info in env.info.values():
                        add_episode_info(infos, info)
                    env.start_episode(env.episode + 1, env_kwargs)

        trajectories = []
        for group in self._env_spec.groups:
            columns = [by_agent[agent] for by_agent in transitions for agent in group.agents]
            column_fields = self._column_fields(round_number, agents_per_env=len(group.agents))
            trajectories.append(_padded_trajectory(group.spaces, columns, column_fields))
        return self._make_rollout(trajectories, returns, episode_lengths, agent_returns, infos, action_log)

    def _sample_actions(self, sample: SeededSampler) -> list[dict[str, SampledAction]]:
        """Returns each environment's actions by agent. All the agents that share a policy are sampled as one batch."""
        batches: dict[int, list[tuple[int, str]]] = {}
        for i, env in enumerate(self._envs):
            for agent in env.observations:
                batches.setdefault(self._group_of[agent], []).append((i, agent))
        actions: list[dict[str, SampledAction]] = [{} for _ in self._envs]
        for group, batch in batches.items():
            sampled = sample(group, np.stack([self._envs[i].observations[agent] for i, agent in batch]))
            for (i, agent), action, log_prob in zip(batch, *sampled, strict=True):
                actions[i][agent] = SampledAction(action, log_prob)
        return actions


def _padded_trajectory(spaces: Spaces, columns: list[list[Transition]], column_fields: dict[str, Array]) -> Trajectory:
    """Puts columns of transitions side by side, and pads each to the length of the longest."""
    shape, space = (max(map(len, columns)), len(columns)), spaces.action
    observations = np.full((shape[0] + 1, shape[1], *spaces.packed_shape), spaces.placeholder())
    actions = np.zeros(shape, np.int64) if space.discrete else np.zeros((*shape, space.width), np.float32)
    log_probs, rewards = np.zeros(shape, np.float32), np.zeros(shape)
    done, truncated = np.zeros((2, *shape), bool)
    for i, column in enumerate(columns):
        if length := len(column):
            _, before, sampled, rewards[:length, i], after, *flags = zip(*column, strict=True)
            observations[: length + 1, i] = [*before, after[-1]]
            actions[:length, i], log_probs[:length, i] = zip(*sampled, strict=True)
            done[:length, i], truncated[:length, i] = flags
    finals = [columns[i][step].next_observation for step, i in np.argwhere(truncated)]
    return Trajectory(
        observations=observations,
        actions=actions,
        log_probs=log_probs,
        rewards=rewards,
        done=done,
        truncated=truncated,
        final_observations=np.array(finals, observations.dtype).reshape(len(finals), *spaces.packed_shape),
        lengths=np.array([len(column) for column in columns]),
        **column_fields,
    )
