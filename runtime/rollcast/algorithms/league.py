"""A league: snapshots of a policy's earlier versions, the odds of playing each, and the results. It draws nothing."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import msgspec

from rollcast.envs.seating import CURRENT, Odds
from rollcast.interfaces import Arrays
from rollcast.policies.weights import Roster
from rollcast.spec.agents import League as LeagueSettings

FIRST_RATING = 1000.0
# A game moves the Elo rating by at most this. It is low, because a round has hundreds of games.
ELO_STEP = 4.0
# A game has this weight in the recent score against its snapshot.
SCORE_RATE = 0.02
# A snapshot that always loses is still drawn now and then, which shows if the policy forgets how to beat it.
MIN_PRIORITY = 0.01

Results = dict[int, list[int]]
"""The wins, draws and losses against each snapshot."""


class _Snapshot(msgspec.Struct):
    rating: float
    """The policy's rating when the snapshot was taken. It never changes, so ratings can be compared over a run."""
    results: Results
    """The policy's results between the snapshot before and this one."""
    score: float = 0.5
    """The current version's recent score against it, where a win is 1 and a draw is 0.5."""


class _Standings(msgspec.Struct):
    """All but the weights, as a checkpoint holds it."""

    snapshots: dict[int, _Snapshot]
    rating: float = FIRST_RATING
    results: Results = {}
    """The results since the newest snapshot."""


def most_crowded(steps: list[int]) -> int:
    """Of three or more increasing steps, returns the one whose neighbours are closest. The ends are never chosen."""
    gaps = [later - earlier for earlier, later in pairwise(steps)]
    return min(zip(map(sum, pairwise(gaps)), steps[1:], strict=False))[1]


def expected_score(rating: float, other: float) -> float:
    """Elo's expected score of a player against another."""
    return float(1 / (1 + 10 ** min((other - rating) / 400, 300)))


class League:
    """Owns the snapshots and the standings. A snapshot is named by the step at which it was taken."""

    def __init__(self, settings: LeagueSettings, first: list[Arrays]) -> None:
        """`first` has the acting weights of the version that has learned nothing yet."""
        self._settings, self._standings = settings, _Standings({0: _Snapshot(FIRST_RATING, {})})
        self.weights = {0: first}
        """The weights of each snapshot, the oldest first."""

    def roster(self) -> Roster:
        """Returns whom the current version plays. Prioritized fictitious self-play prefers those it loses to."""
        snapshots, self_play = self._standings.snapshots, self._settings.self_play
        prioritized = self._settings.sampling == "prioritized"
        shares = [(1 - one.score) * (1 - one.score) + MIN_PRIORITY if prioritized else 1 for one in snapshots.values()]
        probabilities = [(1 - self_play) * share / sum(shares) for share in shares]
        return Roster(Odds((CURRENT, *snapshots), (self_play, *probabilities)), dict(self.weights))

    def record(self, games: Iterable[tuple[int, int]]) -> None:
        """Takes the opponent and the outcome (1, 0 or -1) of each game. A dropped snapshot's games do not count."""
        standings = self._standings
        for opponent, outcome in games:
            if snapshot := standings.snapshots.get(opponent):
                score = (outcome + 1) / 2
                standings.rating += ELO_STEP * (score - expected_score(standings.rating, snapshot.rating))
                snapshot.score += SCORE_RATE * (score - snapshot.score)
                standings.results.setdefault(opponent, [0, 0, 0])[1 - outcome] += 1

    def is_due(self, steps: int) -> bool:
        """Whether the version that has learned from `steps` steps becomes a snapshot."""
        return steps // self._settings.every_steps > max(self.weights) // self._settings.every_steps

    def add(self, steps: int, weights: list[Arrays]) -> None:
        """Takes a snapshot, and drops another if the league is full."""
        standings = self._standings
        standings.snapshots[steps], standings.results = _Snapshot(standings.rating, standings.results), {}
        self.weights[steps] = weights
        if len(self.weights) > self._settings.size:
            dropped = most_crowded(list(self.weights))
            del self.weights[dropped], standings.snapshots[dropped]
            for snapshot in standings.snapshots.values():
                snapshot.results.pop(dropped, None)

    def metrics(self, steps: int, *, final: bool) -> dict[str, Any]:
        """Returns `league` for a row of metrics. The row of a snapshot, and the `final` one, has the whole table."""
        standings, snapshots = self._standings, self._standings.snapshots
        scores = [one.score for one in snapshots.values()]
        found: dict[str, Any] = {"rating": round(standings.rating, 1), "snapshots": len(snapshots)}
        found |= {"meanScore": round(sum(scores) / len(scores), 4), "worstScore": round(min(scores), 4)}
        if final or steps in snapshots:
            rows = {steps: _Snapshot(standings.rating, standings.results)} | snapshots
            found["table"] = [
                {"steps": at, "rating": round(one.rating, 1), "against": _as_json(one.results)}
                for at, one in sorted(rows.items())
            ]
        return found

    def document(self) -> dict[str, Any]:
        """Returns the standings as JSON."""
        return dict(msgspec.to_builtins(self._standings, str_keys=True))

    def load(self, document: dict[str, Any], weights: dict[int, list[Arrays]]) -> None:
        """Restores the standings. `weights` may have more snapshots than they do."""
        self._standings = msgspec.convert(document, _Standings, str_keys=True)
        self._standings.snapshots = dict(sorted(self._standings.snapshots.items()))
        self.weights = {steps: weights[steps] for steps in self._standings.snapshots}


def _as_json(results: Results) -> dict[str, list[int]]:
    return {str(steps): list(counts) for steps, counts in sorted(results.items())}
