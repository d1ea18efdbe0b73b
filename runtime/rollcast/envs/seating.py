"""Who plays which seat of a game in a league: the current version, or one of its snapshots."""

import statistics
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

CURRENT = -1
"""Stands for the current version where a snapshot is named. A snapshot's name is the step at which it was taken."""


@dataclass(frozen=True)
class Odds:
    """The opponents that an episode may get, in increasing order, and the probability of each."""

    opponents: tuple[int, ...] = (CURRENT,)
    probabilities: tuple[float, ...] = (1.0,)

    def draw(self, rng: np.random.Generator) -> int:
        ends = list(accumulate(self.probabilities))
        return self.opponents[min(bisect_right(ends, rng.random() * ends[-1]), len(ends) - 1)]

    def stand_in(self, opponent: int) -> int:
        """Returns the opponent itself, or the snapshot before it if it has been dropped in the middle of an episode."""
        return self.opponents[bisect_right(self.opponents, opponent) - 1]


def mean_return(returns: dict[str, float], agents: frozenset[str]) -> float:
    """Returns the mean of those agents' returns, or 0 if none of them has appeared."""
    own = [value for agent, value in returns.items() if agent in agents]
    return statistics.fmean(own) if own else 0.0


def outcome_for(side: frozenset[str], others: frozenset[str], returns: dict[str, float]) -> int:
    """Returns 1 if the side's agents have a higher mean return than the others, -1 if a lower one, and else 0."""
    ours, theirs = mean_return(returns, side), mean_return(returns, others)
    return (ours > theirs) - (ours < theirs)
