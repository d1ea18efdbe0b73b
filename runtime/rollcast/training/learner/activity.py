"""Measures where the learner's time goes, for Prometheus and for `actor.autoscale`."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rollcast.lifecycle.reports import Timing

ACTIVITIES = ("waiting", "learning", "saving", "other")
WINDOW_SECONDS, WINDOW_SAMPLES = 2.0, 3
"""A timing is the median of at least this many samples, which cover at least this long."""
SAMPLE_SECONDS = 0.2
"""A sample covers whole rounds, for at least this long."""


class ActivityClock:
    """Adds up the learner's time by activity. Another thread may read `seconds`."""

    def __init__(self) -> None:
        # One tuple, so that a reader never sees a stretch of time both added and still running.
        self._state = dict.fromkeys(ACTIVITIES, 0.0), "other", time.perf_counter()

    @property
    def seconds(self) -> dict[str, float]:
        """The time of each activity so far, including the one in progress."""
        totals, current, since = self._state
        return totals | {current: totals[current] + time.perf_counter() - since}

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """Counts the `with` block as one of `ACTIVITIES`."""
        outer, self._state = self._state[1], (self.seconds, activity, time.perf_counter())
        try:
            yield
        finally:
            self._state = self.seconds, outer, time.perf_counter()


class RoundTimer:
    """Turns the clock's readings into a `Timing`, for as long as the number of actors stays the same."""

    def __init__(self, round_steps: int) -> None:
        self.timing: Timing | None = None
        self._round_steps, self._actors = round_steps, 0
        self._start: tuple[int, float, float] | None = None
        self._rollouts: list[float] = []
        self._samples: list[tuple[float, float, float]] = []
        self._covered = 0.0

    def add_rollout(self, seconds: float) -> None:
        """Takes the time that an actor needed for one rollout."""
        self._rollouts.append(seconds)

    def after_update(self, steps: int, actors: int, seconds: dict[str, float]) -> None:
        """Takes the steps that have been learned from, and the clock's reading."""
        reading = steps, sum(seconds.values()), seconds["waiting"]
        if actors != self._actors:
            self._actors, self.timing, self._samples, self._covered = actors, None, [], 0.0
            self._start, self._rollouts = reading, []
        assert self._start
        rounds = (steps - self._start[0]) / self._round_steps
        elapsed, waited = reading[1] - self._start[1], reading[2] - self._start[2]
        if rounds < 1 or elapsed < SAMPLE_SECONDS or not self._rollouts:
            return
        self._samples.append((elapsed / rounds, max(waited, 0) / rounds, statistics.fmean(self._rollouts)))
        self._start, self._rollouts, self._covered = reading, [], self._covered + elapsed
        # The median leaves out the rounds in which shards moved, or a checkpoint was saved.
        if len(self._samples) >= WINDOW_SAMPLES and self._covered >= WINDOW_SECONDS:
            whole, waiting, rollout = (round(statistics.median(one), 6) for one in zip(*self._samples, strict=True))
            self.timing = Timing(actors=actors, round_seconds=whole, waiting_seconds=waiting, rollout_seconds=rollout)
            self._samples, self._covered = [], 0.0
