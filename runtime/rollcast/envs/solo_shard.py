"""A shard of Gymnasium environments."""

from collections.abc import Callable

import numpy as np

from rollcast.envs.cast import Cast
from rollcast.envs.rollout import Rollout, Track
from rollcast.envs.seeds import Purpose
from rollcast.envs.shard import Layout, Shard
from rollcast.envs.simulation import Simulation
from rollcast.envs.spaces import Array
from rollcast.errors import UnfixableError


class SoloShard(Shard):
    def __init__(self, layout: Layout, cast: Cast, index: int) -> None:
        super().__init__(layout, cast, index)
        self._stages = self._simulations = [
            Simulation(layout.recipe, cast, layout.seed, Purpose.TRAINING_EPISODES, env) for env in self._env_numbers
        ]

    def _run(self, number: int, choose: Callable[[int, Array], tuple[Array, Array]], settings: str) -> Rollout:
        steps, envs, spaces = self._layout.steps, self._layout.envs, self._cast.parts[0].spaces
        observations = np.empty((steps + 1, envs, *spaces.record_shape), spaces.observation.dtype)
        observations[0] = [simulation.observation for simulation in self._simulations]
        rewards, ended, timed_out = np.empty((steps, envs)), *np.zeros((2, steps, envs), bool)
        choices, finals, returns = [], [], []

        for step in range(steps):
            choices.append(choose(0, observations[step]))
            for env, action in enumerate(spaces.action.members(choices[-1][0])):
                simulation = self._simulations[env]
                observation, rewards[step, env], terminated, truncated = simulation.step(action)
                if terminated or truncated:
                    ended[step, env], timed_out[step, env] = True, not terminated
                    if not terminated:
                        finals.append(spaces.record(observation))
                    returns.append(simulation.total_reward)
                    simulation.begin(simulation.episode + 1, settings)
                    observation = simulation.observation
                observations[step + 1, env] = observation

        for env, simulation in enumerate(self._simulations):
            first = max(steps - simulation.length, 0)
            simulation.note(observations[first:steps, env], rewards[first:, env], observations[steps, env])
        track = Track(
            observations=observations,
            actions=np.stack([actions for actions, _ in choices]),
            log_probs=np.stack([log_probs for _, log_probs in choices]),
            rewards=rewards,
            ended=ended,
            timed_out=timed_out,
            final_observations=np.array(finals, observations.dtype).reshape(len(finals), *spaces.record_shape),
            lengths=np.full(envs, steps),
            **self._labels(number, 1),
        )
        self._check_finite(track, number)
        return self._rollout([track], returns, {})

    def _check_finite(self, track: Track, round_number: int) -> None:
        finals = np.zeros(track.ended.shape, bool)
        finals[track.timed_out] = _not_finite(track.final_observations, 1)
        faults = (
            ("observation", _not_finite(track.observations, 2)),
            ("observation", finals),
            ("reward", _not_finite(track.rewards, 2)),
        )
        if found := [(np.argwhere(where)[0].tolist(), what) for what, where in faults if where.any()]:
            (step, env), what = min(found)
            raise UnfixableError(
                f"{self._layout.recipe} gave a NaN or infinite {what}: environment {self._env_numbers[env]}, "
                f"at its step {round_number * self._layout.steps + step}"
            )


def _not_finite(array: Array, leading: int) -> Array:
    return np.asarray(~np.isfinite(array).all(axis=tuple(range(leading, array.ndim))))
