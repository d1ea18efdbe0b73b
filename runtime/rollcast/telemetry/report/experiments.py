"""Groups runs into experiments, whose runs differ only in their seeds, and scores each."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from rollcast.spec.paths import flattened, short_path
from rollcast.telemetry.grouping import differing, experiment_settings
from rollcast.telemetry.plots import Curve, curve_of
from rollcast.telemetry.report.statistics import Estimate, estimate, interquartile_mean, mean
from rollcast.telemetry.runs import Run

# A PBT trial's history shows in the family tree, so its row has only its last values.
_HISTORY = ("changes", "fork.steps")
_MAX_IN_LABEL, _MAX_VALUE = 3, 24


@dataclass(frozen=True)
class ScoredRun:
    run: Run
    curve: Curve

    @property
    def steps(self) -> int:
        return int(self.curve.x[-1])

    @property
    def score(self) -> float:
        """The metric's last value."""
        return float(self.curve.y[-1])


@dataclass(frozen=True)
class Experiment:
    """The runs that have the same settings, apart from their seeds."""

    name: str
    settings: dict[str, str]
    """The settings in which the report's experiments differ, by their short paths. One that is not set is empty."""
    runs: list[ScoredRun]
    mean: Estimate
    interquartile_mean: Estimate

    @property
    def steps(self) -> int:
        """The fewest steps at which any of its runs was scored."""
        return min(run.steps for run in self.runs)

    @property
    def failed(self) -> int:
        """The number of its seeds whose trials have failed, and so are not among `runs`."""
        return max(one.run.failed_seeds for one in self.runs)

    @property
    def label(self) -> str:
        shown = [f"{path}={value[:_MAX_VALUE]}" for path, value in self.settings.items() if value]
        return " ".join([self.name, *shown[:_MAX_IN_LABEL], *(["..."] if shown[_MAX_IN_LABEL:] else [])])


def experiments_of(runs: Sequence[Run], metric: str, *, minimize: bool = False) -> list[Experiment]:
    """Returns the experiments from the best mean down. Runs without the metric are left out.

    As in a sweep's own ranking, the candidates that it has stopped come later, and those with a failed trial last.
    """
    groups: dict[object, tuple[dict[str, str], list[ScoredRun]]] = {}
    for run in runs:
        if len((curve := curve_of(run.rows, metric, "steps", run.evaluations)).x):
            settings = _settings_of(run)
            # Two candidates of one sweep can have the same last values, and yet different histories.
            candidate = (
                (PurePath(run.location).parent, run.trial.candidate) if _has_history(run) and run.trial else None
            )
            key = candidate or tuple(sorted(settings.items()))
            groups.setdefault(key, (settings, []))[1].append(ScoredRun(run, curve))
    paths, experiments = differing([settings for settings, _ in groups.values()]), []
    for settings, own in groups.values():
        scores, shown = [run.score for run in own], {short_path(path): settings.get(path, "") for path in paths}
        experiments.append(
            Experiment(_name_of(own), shown, own, estimate(scores, mean), estimate(scores, interquartile_mean))
        )

    def rank(experiment: Experiment) -> tuple[bool, bool, int, float]:
        stopped = any(one.run.trial and one.run.trial.phase == "Stopped" for one in experiment.runs)
        loss = experiment.mean.value * (1 if minimize else -1)
        return bool(experiment.failed), stopped, -experiment.steps * stopped, loss

    return sorted(experiments, key=rank)


def _has_history(run: Run) -> bool:
    return bool(run.trial and (run.trial.parent or run.trial.phase == "Stopped" or "stopAtSteps" in run.training))


def _settings_of(run: Run) -> dict[str, str]:
    settings = experiment_settings(run.training)
    if run.trial is None:
        return settings
    varied = {path.removeprefix("training."): value for path, value in run.trial.parameters.items()}
    last = {path: value for path, value in flattened(varied) if path != "seed"}
    settings |= {path: value if isinstance(value, str) else json.dumps(value) for path, value in last.items()}
    return {path: value for path, value in settings.items() if not (run.trial.parent and path in _HISTORY)}


def _name_of(runs: list[ScoredRun]) -> str:
    first = runs[0].run
    candidates = {one.run.trial.candidate if one.run.trial else None for one in runs}
    return f"{first.name} {first.trial.name.partition('-')[0]}" if first.trial and len(candidates) == 1 else first.name
