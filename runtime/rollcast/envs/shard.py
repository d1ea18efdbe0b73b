"""A shard: a fixed group of environments whose rounds are the same on whichever actor runs them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rollcast.envs.cast import Cast
from rollcast.envs.factory import Recipe
from rollcast.envs.infos import Infos
from rollcast.envs.rollout import Carry, OpenEpisode, Rollout, Track
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.spaces import LARGEST, Array
from rollcast.envs.stage import Stage
from rollcast.errors import UnfixableError

Sampler = Callable[[int, Array, np.random.Generator], tuple[Array, Array]]
"""From a part of the cast and a batch of its records, to actions and their log probabilities."""


@dataclass(frozen=True)
class Layout:
    """What all shards of a job have in common."""

    recipe: Recipe
    seed: int
    envs: int
    steps: int


class Shard(ABC):
    _stages: Sequence[Stage]

    def __init__(self, layout: Layout, cast: Cast, index: int, memory: int = 0) -> None:
        self.memory = np.zeros((layout.envs, memory), np.float32)
        """A recurrent policy's state in each environment. The sampler moves it on, and each episode starts it at 0."""
        self._layout, self._cast, self._index = layout, cast, index
        self._env_numbers = range(index * layout.envs, (index + 1) * layout.envs)
        self._restarted = np.zeros(layout.envs, bool)

    def restore(self, carry: Carry, settings: str = "", progressed: Callable[[], None] = lambda: None) -> str | None:
        """Brings the environments to where `carry` has them. If one has to start anew instead, returns why."""
        reason, stages = None, len(self._stages)
        restarted, memory = self._restarted.reshape(stages, -1), self.memory.reshape(stages, self.memory.size // stages)
        for env, stage in enumerate(self._stages):
            if not carry:
                stage.begin(0, settings)
            elif not self._replay(stage, carry[env], progressed):
                reason, restarted[env] = reason or self._why_not(stage, carry[env]), True
                stage.begin(carry[env].number + 1, settings)
            elif memory.size:
                memory[env] = carry[env].memory
            progressed()
        return reason

    def collect(self, round_number: int, sample: Sampler, settings: str = "") -> Rollout:
        """Episodes that begin in this round take `settings`."""
        generator = stream(self._layout.seed, Purpose.ACTIONS, self._index, round_number)
        rollout = self._run(round_number, lambda part, records: sample(part, records, generator), settings)
        self._restarted = np.zeros_like(self._restarted)
        return rollout

    def close(self) -> None:
        for stage in self._stages:
            stage.close()

    @abstractmethod
    def _run(self, number: int, choose: Callable[[int, Array], tuple[Array, Array]], settings: str) -> Rollout: ...

    def _labels(self, number: int, agents: int) -> dict[str, Array]:
        """The fields of a Track that say whose its columns are, and how they start. Agents are side by side."""
        columns = np.arange(self._env_numbers.start * agents, self._env_numbers.stop * agents)
        return {
            "columns": columns,
            "rounds": np.full(len(columns), number),
            "restarted": self._restarted.repeat(agents),
            **({"memory": self.memory.copy()} if self.memory.size else {}),
        }

    def _rollout(
        self,
        tracks: list[Track],
        returns: list[float],
        by_agent: dict[str, list[float]],
        infos: Infos,
        tape: Array | None = None,
    ) -> Rollout:
        marks = np.array([(stage.episode, stage.length, stage.digest()) for stage in self._stages], np.uint64)
        settings = [stage.settings for stage in self._stages]
        memory = self.memory.reshape(len(marks), -1).copy() if self.memory.size else None
        return Rollout(tracks, returns, by_agent, marks, settings, tape, infos, memory)

    def _check_observations(self, records: Array, round_number: int, step: int, first_env: int = 0) -> None:
        """Before the policy sees them: it would answer with an action that hides the cause."""
        if fault := self._cast.parts[0].spaces.observation.not_finite(records):
            raise self._not_finite(fault[1], round_number, step, first_env + fault[0])

    def _checked_reward(self, reward: float, round_number: int, step: int, env: int) -> float:
        if not -LARGEST <= reward <= LARGEST:
            raise self._not_finite("reward", round_number, step, env)
        return reward

    def _not_finite(self, what: str, round_number: int, step: int, env: int) -> UnfixableError:
        return UnfixableError(
            f"{self._layout.recipe} gave a NaN or infinite {what}: environment {self._env_numbers[env]}, "
            f"at its step {round_number * self._layout.steps + step}"
        )

    def _replay(self, stage: Stage, episode: OpenEpisode, progressed: Callable[[], None]) -> bool:
        # These actions once raised nothing. One error may be a passing fault; a second means that the replay strayed.
        for _ in range(0 if episode.tape is None else 2):
            try:
                return stage.replay(episode, progressed)
            except UnfixableError:
                raise
            except Exception:
                stage.close()
        return False

    def _why_not(self, stage: Stage, episode: OpenEpisode) -> str:
        recipe = self._layout.recipe
        what = f"episode {episode.number} of environment {stage.index} (shard {self._index})"
        if episode.tape is None:
            return f"{what} could not be replayed: it was longer than env.maxReplaySteps ({recipe.max_replay_steps})"
        if recipe.fresh_each_episode:
            return f"{what} differed when it was replayed: {recipe} has randomness that reset(seed) does not set"
        return (
            f"{what} differed when it was replayed: {recipe} has randomness that reset(seed) does not set, or keeps "
            "state between episodes, which env.freshEachEpisode mends; `rollcast check` tells which"
        )
