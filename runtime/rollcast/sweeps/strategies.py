"""What each strategy decides between two stages. A decision depends only on the sweep's spec and on the scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from rollcast.spec.sweep import MAX_TRIALS, PBT, SweepSpec
from rollcast.spec.sweep_status import TrialPhase
from rollcast.spec.timeline import can_change
from rollcast.sweeps.candidates import Candidate, loss_of, ranked
from rollcast.sweeps.space import Dimension, Point, Space


class NewCandidate(NamedTuple):
    point: Point
    parent: Candidate | None = None
    """The candidate whose trials it forks, each with the same seed."""


@dataclass(frozen=True)
class Decision:
    """Which candidates train in the next stage. Any other that has paused is stopped."""

    continued: list[Candidate] = field(default_factory=list)
    new: list[NewCandidate] = field(default_factory=list)


def pauses(spec: SweepSpec) -> Sequence[int]:
    """Returns the step at which each stage pauses its trials. A later stage trains them to the end."""
    assert spec.job.training
    steps, halving = spec.job.training.steps, spec.strategy.halving
    if pbt := spec.strategy.pbt:
        return range(pbt.every_steps, steps, pbt.every_steps)
    if halving is None:
        return ()
    powers = [halving.factor**exponent for exponent in range(54)]
    if halving.min_steps:
        return [halving.min_steps * power for power in powers if halving.min_steps * power < steps]
    return [-(-steps // power) for power in reversed(powers[1:]) if power <= halving.trials]


def planned_candidates(spec: SweepSpec, space: Space) -> int:
    """Returns the number of candidates that the sweep will have at most, unless failures make PBT replace more."""
    strategy = spec.strategy
    if strategy.pbt:
        return strategy.pbt.population + len(pauses(spec)) * strategy.pbt.replaced
    if settings := strategy.random or strategy.halving:
        return int(min(settings.trials, space.size))
    return strategy.tpe.trials if strategy.tpe else int(space.size)


def decide(spec: SweepSpec, space: Space, stage: int, candidates: list[Candidate]) -> Decision:
    """Chooses the candidates of the stage with this number, given all those of the stages before it."""
    strategy, rng = spec.strategy, Random(f"{spec.seed}/{stage}")
    paused = ranked((one for one in candidates if one.phase is TrialPhase.PAUSED), spec.objective)
    if strategy.tpe:
        return _tpe(spec, space, candidates, rng)
    if stage == 0:
        return Decision(new=list(map(NewCandidate, _first_points(spec, space, rng))))
    if strategy.halving:
        return Decision(continued=paused[: math.ceil(len(paused) / strategy.halving.factor)])
    if strategy.pbt and paused:
        return _pbt(spec, space, candidates, paused, rng)
    return Decision()


def changeable(spec: SweepSpec, dimension: Dimension) -> bool:
    """Whether a fork can have another value than its parent. If not, PBT only selects among the first values."""
    assert spec.job.training
    return dimension.path.startswith("training.") and can_change(spec.job.training, dimension.path.partition(".")[2])


def _first_points(spec: SweepSpec, space: Space, rng: Random) -> list[Point]:
    if pbt := spec.strategy.pbt:  # In a small space, some members of the population start out the same.
        return (space.draw(pbt.population, rng) * pbt.population)[: pbt.population]
    settings = spec.strategy.random or spec.strategy.halving
    return space.draw(settings.trials, rng) if settings else list(space.grid())


def _pbt(spec: SweepSpec, space: Space, candidates: list[Candidate], paused: list[Candidate], rng: Random) -> Decision:
    """Truncation selection (Jaderberg et al., 2017). A candidate that has failed counts among the worst."""
    pbt = spec.strategy.pbt
    assert pbt
    finished = sum(one.phase is TrialPhase.SUCCEEDED for one in candidates)
    room = MAX_TRIALS // len(candidates[0].trials) - len(candidates)
    kept = paused[: max(pbt.population - finished - min(pbt.replaced, room), 1)]
    best = kept[: pbt.replaced]
    parents = [best[int(rng.random() * len(best))] for _ in range(min(pbt.population - finished - len(kept), room))]
    return Decision(kept, [NewCandidate(_explore(spec, pbt, space, one.point, rng), one) for one in parents])


def _explore(spec: SweepSpec, pbt: PBT, space: Space, point: Point, rng: Random) -> Point:
    def changed(dimension: Dimension, number: float) -> float:
        if not changeable(spec, dimension):
            return number
        if rng.random() < pbt.resample_probability:
            return dimension.draw(rng)
        return dimension.perturb(number, pbt.perturbation, rng)

    return list(map(changed, space.dimensions, point))


def _tpe(spec: SweepSpec, space: Space, candidates: list[Candidate], rng: Random) -> Decision:
    """The random candidates all go into the first stage, because none of them depends on a score."""
    tpe = spec.strategy.tpe
    assert tpe
    if not candidates:
        return Decision(new=list(map(NewCandidate, space.draw(min(tpe.startup_trials, tpe.trials), rng))))
    count = min(tpe.batch_size, tpe.trials - len(candidates))
    if count <= 0 or all(one.score is None for one in candidates):
        return Decision()
    from rollcast.sweeps.tpe import suggest

    history = [(one.point, loss_of(one.score, spec.objective)) for one in candidates]
    return Decision(new=list(map(NewCandidate, suggest(space, history, count, int(rng.random() * 2**32)))))
