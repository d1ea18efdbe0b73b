"""The family tree of a PBT sweep: which candidate was forked from which, and at which step."""

from collections.abc import Iterator
from typing import NamedTuple

from rollcast.telemetry.runs import SweepSummary, TrialSummary


class Member(NamedTuple):
    """One candidate. The trials of all its seeds have the same history, so the first stands for them."""

    trial: TrialSummary
    parent: int | None
    """The position of its parent in the list of members."""
    depth: int
    wins: bool
    """Whether it is the winner, or one of the winner's ancestors."""

    @property
    def name(self) -> str:
        return self.trial.name.partition("-")[0]


def family_of(sweep: SweepSummary) -> list[Member]:
    """Returns the candidates so that each is followed by its descendants, those of its latest fork first."""
    first = {trial.candidate: trial for trial in reversed(sweep.trials)}
    candidate_of = {trial.name: trial.candidate for trial in sweep.trials}
    children: dict[int | None, list[int]] = {}
    for number in sorted(first):
        children.setdefault(candidate_of.get(first[number].parent or ""), []).append(number)
    winners = set(_ancestry(sweep.best.candidate if sweep.best else None, first, candidate_of))
    members: list[Member] = []
    stack: list[tuple[int, int | None]] = [(number, None) for number in reversed(children.get(None, []))]
    while stack:
        number, parent = stack.pop()
        members.append(
            Member(first[number], parent, 0 if parent is None else members[parent].depth + 1, number in winners)
        )
        stack += [(child, len(members) - 1) for child in children.get(number, [])]
    return members


def _ancestry(number: int | None, first: dict[int, TrialSummary], candidate_of: dict[str, int]) -> Iterator[int]:
    for _ in first:
        if number not in first or number is None:
            return
        yield number
        number = candidate_of.get(first[number].parent or "")
