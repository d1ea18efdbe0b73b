"""Groups a sweep's trials into candidates, and ranks those."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rollcast.spec.sweep import Objective
from rollcast.spec.sweep_status import Trial, TrialPhase

# A candidate has the first of these phases that any of its trials has.
_PRECEDENCE = (TrialPhase.RUNNING, TrialPhase.PENDING, TrialPhase.FAILED, TrialPhase.STOPPED, TrialPhase.PAUSED)


@dataclass(frozen=True)
class Candidate:
    """One choice of values, with its trial for each seed."""

    number: int
    trials: list[Trial]

    @property
    def point(self) -> list[float]:
        return self.trials[0].point

    @property
    def phase(self) -> TrialPhase:
        phases = {trial.phase for trial in self.trials}
        return next((phase for phase in _PRECEDENCE if phase in phases), TrialPhase.SUCCEEDED)

    @property
    def steps(self) -> int:
        return min(trial.steps for trial in self.trials)

    @property
    def score(self) -> float | None:
        """The mean over its seeds, or None unless every one has a score."""
        scores = [trial.score for trial in self.trials if trial.score is not None]
        return statistics.fmean(scores) if len(scores) == len(self.trials) else None


def candidates_of(trials: Sequence[Trial]) -> list[Candidate]:
    """Returns the candidates in the order of their numbers."""
    groups: dict[int, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial.candidate, []).append(trial)
    return [Candidate(number, own) for number, own in groups.items()]


def loss_of(score: float | None, objective: Objective) -> float:
    """Turns a score into a number of which lower is better. No score is the worst."""
    if score is None:
        return float("inf")
    return -score if objective.goal == "maximize" else score


def ranked(candidates: Iterable[Candidate], objective: Objective) -> list[Candidate]:
    """Sorts candidates from the best score to the worst. Of equal ones, the earlier comes first."""
    return sorted(candidates, key=lambda candidate: (loss_of(candidate.score, objective), candidate.number))


def standings(candidates: Iterable[Candidate], objective: Objective) -> list[Candidate]:
    """Like `ranked`, but a candidate that was stopped comes after those that went further, and a failed one last."""

    def distance(candidate: Candidate) -> float:
        if candidate.score is None:
            return -2 if candidate.phase is TrialPhase.FAILED else -1
        return {TrialPhase.SUCCEEDED: float("inf"), TrialPhase.STOPPED: candidate.steps}.get(candidate.phase, 2**60)

    return sorted(ranked(candidates, objective), key=distance, reverse=True)
