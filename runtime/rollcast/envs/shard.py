"""A shard: a fixed group of environments whose rounds are the same on whichever actor runs them."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rollcast.envs.factory import Recipe
from rollcast.envs.rollout import Carry, OpenEpisode, Rollout
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.simulation import Simulation
from rollcast.envs.spaces import Array, Spaces
from rollcast.errors import UnfixableError

Sampler = Callable[[Array, np.random.Generator], tuple[Array, Array]]
"""From a batch of observations to actions and their log probabilities."""


@dataclass(frozen=True)
class Layout:
    """What all shards of a job have in common."""

    recipe: Recipe
    seed: int
    envs: int
    steps: int


class Shard:
    def __init__(self, layout: Layout, spaces: Spaces, index: int) -> None:
        self.inference_seconds = 0.0
        """Of the last round."""
        self._layout, self._spaces, self._index = layout, spaces, index
        self._simulations = [
            Simulation(layout.recipe, spaces, layout.seed, Purpose.TRAINING_EPISODES, index * layout.envs + env)
            for env in range(layout.envs)
        ]
        self._current = np.zeros((layout.envs, *spaces.observation.shape), spaces.observation.dtype)
        self._restarted = np.zeros(layout.envs, bool)

    def restore(self, carry: Carry, progressed: Callable[[], None] = lambda: None) -> str | None:
        """Brings the environments to where `carry` has them. If one has to start anew instead, returns why."""
        reason = None
        for env, simulation in enumerate(self._simulations):
            observation = self._replay(simulation, carry[env], progressed) if carry else simulation.begin(0)
            if observation is None:
                reason = reason or self._why_not(simulation, carry[env])
                observation, self._restarted[env] = simulation.begin(carry[env].number + 1), True
            self._current[env] = observation
            progressed()
        return reason

    def collect(self, round_number: int, sample: Sampler) -> Rollout:
        steps, envs = self._layout.steps, self._layout.envs
        generator = stream(self._layout.seed, Purpose.ACTIONS, self._index, round_number)
        observations = np.empty((steps + 1, *self._current.shape), self._current.dtype)
        observations[0] = self._current
        rewards, ended, timed_out = np.empty((steps, envs)), *np.zeros((2, steps, envs), bool)
        choices, finals, returns = [], [], []
        self.inference_seconds = 0.0

        for step in range(steps):
            start = time.perf_counter()
            choices.append(sample(observations[step], generator))
            self.inference_seconds += time.perf_counter() - start
            for env, action in enumerate(self._spaces.action.members(choices[-1][0])):
                simulation = self._simulations[env]
                observation, rewards[step, env], terminated, truncated = simulation.step(action)
                if terminated or truncated:
                    ended[step, env], timed_out[step, env] = True, not terminated
                    if not terminated:
                        finals.append(simulation.as_array(observation))
                    returns.append(simulation.total_reward)
                    observation = simulation.begin(simulation.episode + 1)
                observations[step + 1, env] = observation

        self._current = observations[steps].copy()
        restarted, self._restarted = self._restarted, np.zeros(envs, bool)
        rollout = Rollout(
            observations=observations,
            actions=np.stack([actions for actions, _ in choices]),
            log_probs=np.stack([log_probs for _, log_probs in choices]),
            rewards=rewards,
            ended=ended,
            timed_out=timed_out,
            final_observations=np.array(finals, observations.dtype).reshape(len(finals), *observations.shape[2:]),
            restarted=restarted,
            returns=returns,
            marks=self._marks(observations, rewards),
        )
        self._check_finite(rollout, round_number)
        return rollout

    def close(self) -> None:
        for simulation in self._simulations:
            simulation.close()

    def _marks(self, observations: Array, rewards: Array) -> Array:
        marks, steps = [], len(rewards)
        for env, simulation in enumerate(self._simulations):
            first = max(steps - simulation.length, 0)
            simulation.record(observations[first:steps, env], rewards[first:, env])
            marks.append((simulation.episode, simulation.length, simulation.digest(observations[steps:, env])))
        return np.array(marks, np.uint64)

    def _replay(self, simulation: Simulation, episode: OpenEpisode, progressed: Callable[[], None]) -> Array | None:
        # These actions once raised nothing. One error may be a passing fault; a second means that the replay strayed.
        for _ in range(0 if episode.actions is None else 2):
            try:
                return simulation.replay(episode, progressed)
            except UnfixableError:
                raise
            except Exception:
                simulation.close()
        return None

    def _why_not(self, simulation: Simulation, episode: OpenEpisode) -> str:
        recipe = self._layout.recipe
        what = f"episode {episode.number} of environment {simulation.index} (shard {self._index})"
        if episode.actions is None:
            return f"{what} could not be replayed: it was longer than env.maxReplaySteps ({recipe.max_replay_steps})"
        if recipe.fresh_each_episode:
            return f"{what} differed when it was replayed: {recipe} has randomness that reset(seed) does not set"
        return (
            f"{what} differed when it was replayed: {recipe} has randomness that reset(seed) does not set, or keeps "
            "state between episodes, which env.freshEachEpisode mends; `rollcast check` tells which"
        )

    def _check_finite(self, rollout: Rollout, round_number: int) -> None:
        finals = np.zeros(rollout.ended.shape, bool)
        finals[rollout.timed_out] = _not_finite(rollout.final_observations, 1)
        faults = (
            ("observation", _not_finite(rollout.observations, 2)),
            ("observation", finals),
            ("reward", _not_finite(rollout.rewards, 2)),
        )
        if found := [(np.argwhere(where)[0].tolist(), what) for what, where in faults if where.any()]:
            (step, env), what = min(found)
            raise UnfixableError(
                f"{self._layout.recipe} gave a NaN or infinite {what}: environment {self._simulations[env].index}, "
                f"at its step {round_number * self._layout.steps + step}"
            )


def _not_finite(array: Array, leading: int) -> Array:
    return np.asarray(~np.isfinite(array).all(axis=tuple(range(leading, array.ndim))))
