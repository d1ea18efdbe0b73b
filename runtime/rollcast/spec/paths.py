"""Dotted paths into a job's document, such as `algorithm.ppo.learningRate`."""

import copy
import re
from collections.abc import Iterator, Mapping
from typing import Any

from rollcast.spec import yaml_dialect
from rollcast.spec.problems import FieldPath, JobError, Problem


def split_dotted(dotted: str) -> list[str]:
    """Returns the keys of a path, or none if it is malformed. `wrappers[0].name` equals `wrappers.0.name`."""
    keys = re.sub(r"\[(\d+)\]", r".\1", dotted).split(".")
    return keys if all(keys) and len(keys) <= yaml_dialect.MAX_DEPTH else []


def is_within(dotted: str, field: str) -> bool:
    """Whether a path is `field` itself, or a part of it."""
    return f"{dotted}.".startswith((f"{field}.", f"{field}["))


def has_value(document: Any, dotted: str) -> bool:
    """Whether nested mappings have anything but null at this path."""
    for key in dotted.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document is not None


def set_value(document: Any, keys: list[str], value: Any, purpose: str = "") -> FieldPath:
    """Sets one value in place, adding any mappings on the way. Returns its path. Raises JobError if it has no place."""
    parent, path = document, FieldPath()
    for position, key in enumerate(keys, start=1):
        slot: str | int = key
        if isinstance(parent, list) and re.fullmatch(r"[0-9]{1,9}", key) and int(key) < len(parent):
            slot = int(key)
        elif not isinstance(parent, dict):
            raise JobError([Problem(path, f"has no part {key}{purpose}")])
        elif parent.get(key) is None:
            parent[key] = {}
        path = (*path, slot)
        if position == len(keys):
            parent[slot] = value
        parent = parent[slot]
    return path


def with_values(document: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy of a document with these values at their dotted paths. Raises JobError."""
    changed = copy.deepcopy(document)
    for dotted in sorted(values):  # The API server does not keep the order of a mapping.
        if not (keys := split_dotted(dotted)):
            raise JobError([Problem((), f"{dotted[:100]!r} is not a path, which is names joined by dots")])
        set_value(changed, keys, copy.deepcopy(values[dotted]))
    return changed


def without_nulls(value: Any) -> Any:
    """The API server reads a null field as one left out. In the mappings that hold any values, null is a value."""
    if isinstance(value, dict):
        free = ("kwargs", "config", "set", "values")
        return {key: item if key in free else without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def job_spec_of(document: Mapping[str, Any]) -> dict[str, Any]:
    """The spec of a TrainingJob's document, or the spec that a TrainingSweep's document gives its trials."""
    spec: dict[str, Any] = document["spec"].get("job", document["spec"])
    return spec


def short_path(path: str) -> str:
    """Leaves out the start of a setting's path where it says nothing, as in ppo.learningRate."""
    return path.removeprefix("training.").removeprefix("algorithm.")


def flattened(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value in nested mappings, with its dotted path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from flattened(item, f"{path}.{key}".lstrip("."))
    else:
        yield path, value
