"""Extracts the numbers from an environment's `info`, which become metrics of the run."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from rollcast.envs.masks import KEY, METHOD
from rollcast.envs.spaces import LARGEST

MAX_NAMES = 64
MAX_NAME_LENGTH = 100
MAX_DEPTH = 3

Infos = dict[str, list[float]]
"""For each name, its value in each finished episode that reported it. Nested keys are joined, as in goal/distance."""


def numbers_in(info: Mapping[Any, Any]) -> dict[str, float]:
    """Returns the first MAX_NAMES finite numbers in an `info`, by name."""
    return dict(islice(_numbers(info, "", MAX_DEPTH), MAX_NAMES))


def add_episode_info(infos: Infos, info: Mapping[Any, Any]) -> None:
    """Adds the finite numbers in a finished episode's `info` to `infos`, up to MAX_NAMES different names."""
    for name, value in numbers_in(info).items():
        if name in infos or len(infos) < MAX_NAMES:
            infos.setdefault(name, []).append(value)


def unbatch_info(batched: Mapping[Any, Any], env: int) -> dict[Any, Any]:
    """Returns one sub-environment's part of a vector environment's info, where `_name` marks those that set `name`."""
    info = {}
    for name, values in batched.items():
        if (present := batched.get(f"_{name}")) is not None and not present[env]:
            continue
        if isinstance(values, Mapping):
            info[name] = unbatch_info(values, env)
        elif (isinstance(values, np.ndarray) and values.ndim and env < len(values)) or name in (KEY, METHOD):
            info[name] = values[env]
    return info


def _numbers(info: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, float]]:
    for key, value in info.items():
        name = f"{prefix}{key}"
        if str(key).startswith("_") or not name.isprintable() or not 0 < len(name) <= MAX_NAME_LENGTH:
            continue
        if isinstance(value, np.generic | np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, Mapping) and depth > 1:
            yield from _numbers(value, f"{name}/", depth - 1)
        elif isinstance(value, int | float) and abs(value) <= LARGEST and math.isfinite(value):
            yield name, float(value)
