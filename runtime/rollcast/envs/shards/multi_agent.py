"""The rollout loop for PettingZoo environments."""

from typing import NamedTuple

import numpy as np

from rollcast.envs.infos import Infos, add_episode_info
from rollcast.envs.pettingzoo_adapter import PettingZooAdapter, SampledAction, Transition, make_pettingzoo_adapter
from rollcast.envs.seating import CURRENT, mean_return, outcome_for
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.shard_state import OpenEpisode
from rollcast.envs.shards.base import SamplerContext, SeededSampler, Shard, ShardConfig
from rollcast.envs.spaces import Array, Spaces
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout, Trajectory

# An agent has two recurrent states, because the transition of its latest action may end only in a later rollout.
_NOW, _BEFORE_LATEST_ACTION = 0, 1

_Column = list[tuple[int, Transition]]
"""One agent's transitions in one environment, each with the number of its episode."""


class _Seats(NamedTuple):
    """Who plays in one episode."""

    learning: frozenset[str]
    """The agents that the current version plays, and that are learned from."""
    against: frozenset[str] = frozenset()
    """The agents that `opponent` plays."""
    opponent: int = CURRENT


class MultiAgentShard(Shard):
    """A shard of PettingZoo environments. One step is one call of `step` with actions, however many agents act."""

    _envs: list[PettingZooAdapter]

    def __init__(self, config: ShardConfig, env_spec: EnvSpec, index: int, recurrent_size: int = 0) -> None:
        super().__init__(config, env_spec, index)
        self._envs = [
            make_pettingzoo_adapter(config.env, env_spec, config.seed, Purpose.TRAINING_EPISODES, i)
            for i in self._env_indices
        ]
        self._group_of = {agent: number for number, group in enumerate(env_spec.groups) for agent in group.agents}
        self._number_of = {agent: number for number, agent in enumerate(self._group_of)}
        self.recurrent_state = np.zeros((config.num_envs, len(self._group_of), 2, recurrent_size), np.float32)
        self._sides, self._everyone = env_spec.sides, _Seats(env_spec.learning_agents)
        self._seats = [self._everyone] * config.num_envs

    def _start_episode(self, env: int, episode: int, env_kwargs: str) -> None:
        super()._start_episode(env, episode, env_kwargs)
        self.recurrent_state[env] = 0
        if self.odds:
            rng = stream(self._config.seed, Purpose.OPPONENTS, self._env_indices[env], episode)
            self._seat(env, self.odds.draw(rng))

    def _continue_episode(self, env: int, episode: OpenEpisode) -> None:
        self._seat(env, episode.opponent)

    def _seat(self, env: int, opponent: int) -> None:
        """The current version takes each side in turn."""
        self._seats[env] = self._everyone
        if opponent != CURRENT:
            side = self._sides[(self._env_indices[env] + self._envs[env].episode) % len(self._sides)]
            self._seats[env] = _Seats(side, self._everyone.learning - side, opponent)

    def _collect(self, round_number: int, sample: SeededSampler, env_kwargs: str) -> Rollout:
        envs, first_states = self._envs, self._first_recurrent_states()
        action_log = np.zeros((self._config.rollout_steps, len(envs), envs[0].log_width))
        columns: list[dict[str, _Column]] = [{agent: [] for agent in self._group_of} for _ in envs]
        returns: list[float] = []
        episode_lengths: list[int] = []
        agent_returns: dict[str, list[float]] = {}
        games: list[tuple[int, int]] = []
        infos = Infos()
        for log_rows in action_log:
            for i, (env, actions) in enumerate(zip(envs, self._sample_actions(sample), strict=True)):
                learning, against, opponent = self._seats[i]
                env.log_actions(actions, log_rows[i])
                for transition in env.step(actions):
                    if transition.agent in learning:
                        columns[i][transition.agent].append((env.episode, transition))
                    if transition.done and self.recurrent_state.size:  # The agent may join the episode again.
                        self.recurrent_state[i, self._number_of[transition.agent]] = 0
                if not env.observations:  # The episode is over.
                    returns.append(mean_return(env.returns, learning))
                    episode_lengths.append(env.length)
                    for agent, agent_return in env.returns.items():
                        if agent not in against:
                            agent_returns.setdefault(agent, []).append(agent_return)
                    if against:
                        games.append((opponent, outcome_for(learning, against, env.returns)))
                    for info in env.info.values():
                        add_episode_info(infos, info)
                    self._start_episode(i, env.episode + 1, env_kwargs)

        trajectories = []
        for group in self._env_spec.groups:
            fields = self._column_fields(round_number, agents_per_env=len(group.agents))
            if first_states.size:
                own = first_states[:, [self._number_of[agent] for agent in group.agents]]
                fields["recurrent_state"] = own.reshape(-1, own.shape[2])
            own_columns = [by_agent[agent] for by_agent in columns for agent in group.agents]
            trajectories.append(_padded_trajectory(group.spaces, own_columns, fields, indices=self._config.indices))
        league = {"games": games, "opponents": [seats.opponent for seats in self._seats]} if self.odds else {}
        return self._make_rollout(trajectories, returns, episode_lengths, agent_returns, infos, action_log, **league)

    def _first_recurrent_states(self) -> Array:
        """Returns `[N, agents, H]`: the state before the action of each agent's next transition to be learned from."""
        states = self.recurrent_state[:, :, _NOW].copy()
        for i, env in enumerate(self._envs if states.size else ()):
            for agent, number in self._number_of.items():
                if agent not in self._seats[i].learning:  # It learns again only in a new episode.
                    states[i, number] = 0
                elif agent in env.pending:
                    states[i, number] = self.recurrent_state[i, number, _BEFORE_LATEST_ACTION]
        return states

    def _sample_actions(self, sample: SeededSampler) -> list[dict[str, SampledAction]]:
        """Returns each environment's actions by agent. The agents that share a network are sampled as one batch."""
        batches: dict[tuple[int, int], list[tuple[int, str]]] = {}
        for i, (env, seats) in enumerate(zip(self._envs, self._seats, strict=True)):
            for agent in env.observations:
                if agent not in env.players:
                    version = self.odds.stand_in(seats.opponent) if self.odds and agent in seats.against else CURRENT
                    batches.setdefault((self._group_of[agent], version), []).append((i, agent))
        actions: list[dict[str, SampledAction]] = [{} for _ in self._envs]
        for (group, version), batch in batches.items():
            observations, state = np.array([self._envs[i].observations[agent] for i, agent in batch]), None
            if self.recurrent_state.size:
                envs, agents = np.array([(i, self._number_of[agent]) for i, agent in batch]).T
                state = self.recurrent_state[envs, agents, _NOW]
                self.recurrent_state[envs, agents, _BEFORE_LATEST_ACTION] = state
            sampled = sample(group, observations, SamplerContext(state, version))
            if state is not None:
                self.recurrent_state[envs, agents, _NOW] = state
            for (i, agent), action, log_prob in zip(batch, *sampled, strict=True):
                actions[i][agent] = SampledAction(action, log_prob)
        return actions


def _padded_trajectory(
    spaces: Spaces, columns: list[_Column], fields: dict[str, Array], *, indices: bool
) -> Trajectory:
    """Puts columns of transitions side by side, and pads each to the length of the longest."""
    shape, space = (max(map(len, columns)), len(columns)), spaces.action
    observations = np.full((shape[0] + 1, shape[1], *spaces.packed_shape), spaces.placeholder())
    actions = np.zeros(shape, np.int64) if space.discrete else np.zeros((*shape, space.width), np.float32)
    log_probs, rewards, places = np.zeros(shape, np.float32), np.zeros(shape), np.zeros((*shape, 2), np.int64)
    done, truncated = np.zeros((2, *shape), bool)
    for i, column in enumerate(columns):
        if length := len(column):
            places[:length, i, 0], transitions = zip(*column, strict=True)
            _, before, sampled, rewards[:length, i], after, *rest = zip(*transitions, strict=True)
            observations[: length + 1, i] = [*before, after[-1]]
            actions[:length, i], log_probs[:length, i] = zip(*sampled, strict=True)
            done[:length, i], truncated[:length, i], places[:length, i, 1] = rest
    finals = [columns[i][step][1].next_observation for step, i in np.argwhere(truncated)]
    return Trajectory(
        observations=observations,
        actions=actions,
        log_probs=log_probs,
        rewards=rewards,
        done=done,
        truncated=truncated,
        final_observations=np.array(finals, observations.dtype).reshape(len(finals), *spaces.packed_shape),
        lengths=np.array([len(column) for column in columns]),
        indices=places if indices else None,
        **fields,
    )
