"""A shard of PettingZoo environments. One step is one call of `step` with actions, however many agents give them."""

import statistics
from collections.abc import Callable

import numpy as np

from rollcast.envs.infos import Infos, note_episode
from rollcast.envs.pettingzoo_adapter import Choice, Transition, make_pettingzoo_adapter
from rollcast.envs.seeds import Purpose
from rollcast.envs.shards.base import Shard, ShardConfig
from rollcast.envs.spaces import Array, Spaces
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout, Trajectory


class MultiAgentShard(Shard):
    def __init__(self, config: ShardConfig, env_spec: EnvSpec, index: int, recurrent_size: int = 0) -> None:
        super().__init__(config, env_spec, index, recurrent_size)
        self._stages = self._games = [
            make_pettingzoo_adapter(config.env, env_spec, config.seed, Purpose.TRAINING_EPISODES, env)
            for env in self._env_numbers
        ]
        self._part_of = {agent: number for number, part in enumerate(env_spec.groups) for agent in part.agents}

    def _run(self, number: int, choose: Callable[[int, Array], tuple[Array, Array]], env_kwargs: str) -> Rollout:
        games = self._games
        tape = np.zeros((self._config.rollout_steps, len(games), games[0].tape_width))
        experience: list[dict[str, list[Transition]]] = [{agent: [] for agent in self._part_of} for _ in games]
        returns: list[float] = []
        by_agent: dict[str, list[float]] = {}
        infos = Infos()

        for lines in tape:
            for game, choices, line, kept in zip(games, self._choices(choose), lines, experience, strict=True):
                game.write_down(choices, line)
                for transition in game.step(choices):
                    kept[transition.agent].append(transition)
                if not game.waiting:
                    returns.append(statistics.fmean(game.returns.values()))
                    for agent, value in game.returns.items():
                        by_agent.setdefault(agent, []).append(value)
                    for info in game.info.values():
                        note_episode(infos, info)
                    game.begin(game.episode + 1, env_kwargs)

        trajectories = []
        for part in self._env_spec.groups:
            columns = [kept[agent] for kept in experience for agent in part.agents]
            trajectories.append(_track(part.spaces, columns, self._labels(number, len(part.agents))))
        return self._rollout(trajectories, returns, by_agent, infos, tape)

    def _choices(self, choose: Callable[[int, Array], tuple[Array, Array]]) -> list[dict[str, Choice]]:
        """For each environment. All the agents that wait on one policy are one batch."""
        batches: dict[int, list[tuple[int, str]]] = {}
        for env, game in enumerate(self._games):
            for agent in game.waiting:
                batches.setdefault(self._part_of[agent], []).append((env, agent))
        choices: list[dict[str, Choice]] = [{} for _ in self._games]
        for part, askers in batches.items():
            drawn = choose(part, np.stack([self._games[env].waiting[agent] for env, agent in askers]))
            for (env, agent), action, log_prob in zip(askers, *drawn, strict=True):
                choices[env][agent] = Choice(action, log_prob)
        return choices


def _track(spaces: Spaces, columns: list[list[Transition]], labels: dict[str, Array]) -> Trajectory:
    shape, action = (max(map(len, columns)), len(columns)), spaces.action
    observations = np.full((shape[0] + 1, shape[1], *spaces.packed_shape), spaces.placeholder())
    actions = np.zeros(shape, np.int64) if action.discrete else np.zeros((*shape, action.width), np.float32)
    log_probs, rewards, done, truncated = np.zeros(shape, np.float32), np.zeros(shape), *np.zeros((2, *shape), bool)
    for index, column in enumerate(columns):
        if column:
            _, records, choices, rewards[: len(column), index], following, *flags = zip(*column, strict=True)
            observations[: len(column) + 1, index] = [*records, following[-1]]
            actions[: len(column), index], log_probs[: len(column), index] = zip(*choices, strict=True)
            done[: len(column), index], truncated[: len(column), index] = flags
    finals = [columns[index][step].following for step, index in np.argwhere(truncated)]
    return Trajectory(
        observations=observations,
        actions=actions,
        log_probs=log_probs,
        rewards=rewards,
        done=done,
        truncated=truncated,
        final_observations=np.array(finals, observations.dtype).reshape(len(finals), *spaces.packed_shape),
        lengths=np.array([len(column) for column in columns]),
        **labels,
    )
