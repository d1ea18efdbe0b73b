"""Groups runs that are seeds of the same experiment, and labels each group by the settings that set it apart."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

# Runs that differ only in these fields of spec.training belong to the same experiment.
_IGNORED = ("seed", "checkpoint", "taskTimeoutSeconds", "waitForAllActors", "inference", "evaluation")
_MAX_SHOWN, _MAX_VALUE = 3, 30


def group_runs(runs: Sequence[tuple[str, dict[str, Any]]]) -> dict[str, list[int]]:
    """Takes each run's job name and `spec.training`, and returns the indices of each group's runs by its label."""
    groups: dict[tuple[tuple[str, str], ...], list[int]] = {}
    for position, (_, training) in enumerate(runs):
        settings = _flattened({key: value for key, value in training.items() if key not in _IGNORED})
        groups.setdefault(tuple(sorted(settings)), []).append(position)
    names = [runs[positions[0]][0] for positions in groups.values()]
    labelled: dict[str, list[int]] = {}
    for name, (key, positions) in zip(names, groups.items(), strict=True):
        same_name = [dict(other) for other, other_name in zip(groups, names, strict=True) if other_name == name]
        differing = [(path, value) for path, value in key if any(other.get(path) != value for other in same_name)]
        shown = [f"{_short(path)}={value[:_MAX_VALUE]}" for path, value in differing[:_MAX_SHOWN]]
        label = " ".join([name, *shown, *(["..."] if len(differing) > _MAX_SHOWN else [])])
        labelled[f"{label} #{len(labelled) + 1}" if label in labelled else label] = positions
    return labelled


def _short(path: str) -> str:
    return path.removeprefix("algorithm.")


def _flattened(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(item, f"{path}.{key}".lstrip("."))
    else:
        yield path, value if isinstance(value, str) else json.dumps(value)
