"""Groups runs that are seeds of the same experiment, and labels each group by the settings that set it apart."""

import json
from collections.abc import Sequence
from typing import Any

from rollcast.spec.paths import flattened, is_within, short_path

# Runs that differ only in these fields of spec.training belong to the same experiment.
_IGNORED = (
    *("seed", "checkpoint", "taskTimeoutSeconds", "waitForAllActors", "inference", "spotChecks"),
    *("stopAtSteps", "statusMetric", "fork.from"),
    *(f"evaluation.{name}" for name in ("everySteps", "everySeconds", "episodes", "maxEpisodeSteps", "stopAtReturn")),
)
_MAX_SHOWN, _MAX_VALUE = 3, 30


def group_runs(runs: Sequence[tuple[str, dict[str, Any]]]) -> dict[str, list[int]]:
    """Takes each run's job name and `spec.training`, and returns the indices of each group's runs by its label."""
    groups: dict[tuple[tuple[str, str], ...], list[int]] = {}
    for position, (_, training) in enumerate(runs):
        groups.setdefault(tuple(sorted(experiment_settings(training).items())), []).append(position)
    by_name: dict[str, list[dict[str, str]]] = {}
    for key, positions in groups.items():
        by_name.setdefault(runs[positions[0]][0], []).append(dict(key))
    differing_paths = {name: set(differing(settings)) for name, settings in by_name.items()}
    labelled: dict[str, list[int]] = {}
    for key, positions in groups.items():
        name = runs[positions[0]][0]
        own = [(path, value) for path, value in key if path in differing_paths[name]]
        shown = [f"{short_path(path)}={value[:_MAX_VALUE]}" for path, value in own[:_MAX_SHOWN]]
        label = " ".join([name, *shown, *(["..."] if len(own) > _MAX_SHOWN else [])])
        labelled[f"{label} #{len(labelled) + 1}" if label in labelled else label] = positions
    return labelled


def experiment_settings(training: dict[str, Any]) -> dict[str, str]:
    """Returns the settings that make an experiment what it is, as texts, by their dotted paths."""
    kept = ((path, value) for path, value in flattened(training) if not any(is_within(path, p) for p in _IGNORED))
    return {path: value if isinstance(value, str) else json.dumps(value) for path, value in kept}


def differing(settings: Sequence[dict[str, str]]) -> list[str]:
    """Returns the paths at which some of these settings differ from others, or are missing."""
    paths = sorted({path for one in settings for path in one})
    return [path for path in paths if len({one.get(path) for one in settings}) > 1]
