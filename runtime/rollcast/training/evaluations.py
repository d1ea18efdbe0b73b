"""Which policy versions are evaluated, and what their results mean. Results count in version order, however they
arrive, so the best version and the one that ends the job are the same on every run."""

from dataclasses import dataclass, field

from rollcast.algorithms.policy import Snapshot
from rollcast.spec.training import Evaluation


@dataclass(frozen=True)
class Score:
    steps: int
    mean_return: float


def is_due(settings: Evaluation, steps_before: int, steps: int, seconds: float) -> bool:
    """Whether the version that an update has just made is evaluated, `seconds` after the last one that was."""
    by_steps = settings.every_steps is not None and steps // settings.every_steps > steps_before // settings.every_steps
    return by_steps or (settings.every_seconds is not None and seconds >= settings.every_seconds)


@dataclass
class Evaluations:
    stop_at_return: float | None
    pending: dict[int, Snapshot] = field(default_factory=dict)
    """By steps, oldest first."""
    latest: Score | None = None
    best: tuple[Score, Snapshot] | None = None
    """Of versions with equal returns, the later one."""
    _early: dict[int, float] = field(default_factory=dict)

    @property
    def winner(self) -> Snapshot | None:
        """The version that has reached `stopAtReturn`."""
        if self.best and self.stop_at_return is not None and self.best[0].mean_return >= self.stop_at_return:
            return self.best[1]
        return None

    def record(self, steps: int, mean_return: float) -> list[Score]:
        """Takes one result, and returns those that count now."""
        self._early[steps], counted = mean_return, []
        while self.pending and not self.winner and (oldest := next(iter(self.pending))) in self._early:
            self.latest, policy = Score(oldest, self._early.pop(oldest)), self.pending.pop(oldest)
            if self.best is None or self.latest.mean_return >= self.best[0].mean_return:
                self.best = self.latest, policy
            counted.append(self.latest)
        return counted
