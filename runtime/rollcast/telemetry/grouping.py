"""Which runs are seeds of one experiment, and what sets each experiment apart."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

# They do not change what is learned.
_IGNORED = ("seed", "checkpoint", "taskTimeoutSeconds", "waitForAllActors", "inference", "evaluation")
_MAX_SHOWN, _MAX_VALUE = 3, 30


def group_runs(runs: Sequence[tuple[str, dict[str, Any]]]) -> dict[str, list[int]]:
    """From each run's job name and `spec.training`, to a label for each group and the positions of its runs."""
    groups: dict[tuple[tuple[str, str], ...], list[int]] = {}
    for position, (_, training) in enumerate(runs):
        settings = _flattened({key: value for key, value in training.items() if key not in _IGNORED})
        groups.setdefault(tuple(sorted(settings)), []).append(position)
    names = [runs[positions[0]][0] for positions in groups.values()]
    labelled: dict[str, list[int]] = {}
    for name, (key, positions) in zip(names, groups.items(), strict=True):
        namesakes = [dict(other) for other, its in zip(groups, names, strict=True) if its == name]
        own = [(path, value) for path, value in key if any(other.get(path) != value for other in namesakes)]
        shown = [f"{_short(path)}={value[:_MAX_VALUE]}" for path, value in own[:_MAX_SHOWN]]
        label = " ".join([name, *shown, *(["..."] if len(own) > _MAX_SHOWN else [])])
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
