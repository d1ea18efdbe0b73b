"""The returns and `info` values of the latest training episodes."""

import statistics

import msgspec

from rollcast.envs.infos import MAX_NAMES
from rollcast.envs.trajectory import Rollout
from rollcast.interfaces import State

WINDOW = 100
"""The means are over this many episodes."""


class _Saved(msgspec.Struct):
    """This class's keys in a checkpoint."""

    episodes: int = 0
    recent_returns: list[float] = []
    recent_lengths: list[int] = []
    agent_returns: dict[str, list[float]] = {}
    infos: dict[str, list[float]] = {}


class EpisodeStats:
    """Counts the training episodes that have ended, and keeps the values of the last `WINDOW` of them."""

    def __init__(self) -> None:
        self._values = _Saved()

    @property
    def count(self) -> int:
        """The number of training episodes that have ended."""
        return self._values.episodes

    @property
    def mean_return(self) -> float | None:
        """The mean return, or None before the first episode has ended."""
        return statistics.fmean(self._values.recent_returns) if self._values.recent_returns else None

    @property
    def mean_length(self) -> float | None:
        """The mean number of steps in an episode, or None before the first has ended."""
        return statistics.fmean(self._values.recent_lengths) if self._values.recent_lengths else None

    @property
    def agent_returns(self) -> dict[str, float]:
        """The mean return of each agent of a PettingZoo environment."""
        return _means(self._values.agent_returns)

    @property
    def infos(self) -> dict[str, float]:
        """The mean of each number in the environment's `info`."""
        return _means(self._values.infos)

    def add(self, rollout: Rollout) -> None:
        """Adds the episodes that ended in a rollout."""
        own = self._values
        own.episodes += len(rollout.returns)
        own.recent_returns = (own.recent_returns + rollout.returns)[-WINDOW:]
        own.recent_lengths = (own.recent_lengths + rollout.episode_lengths)[-WINDOW:]
        for agent, returns in rollout.agent_returns.items():
            own.agent_returns[agent] = (own.agent_returns.get(agent, []) + returns)[-WINDOW:]
        for name, values in rollout.infos.items():
            if name in own.infos or len(own.infos) < MAX_NAMES:
                own.infos[name] = (own.infos.get(name, []) + values)[-WINDOW:]

    def state_dict(self) -> State:
        return State(msgspec.to_builtins(self._values))

    def load_state_dict(self, state: State) -> None:
        self._values = msgspec.convert(state.values, _Saved)


def _means(recent: dict[str, list[float]]) -> dict[str, float]:
    # The dict is copied because Prometheus reads these from another thread.
    return {name: statistics.fmean(values) for name, values in recent.copy().items()}
