"""Gives lists from a job file the types that a wrapper or an environment declares, since YAML has no tuples."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np


def with_declared_types(function: Callable[..., Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Returns `kwargs` with a tuple or an array in place of each list where the signature of `function` wants one."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return kwargs
    return {
        name: _converted(value, parameters[name]) if isinstance(value, list) and name in parameters else value
        for name, value in kwargs.items()
    }


def _converted(values: list[Any], parameter: inspect.Parameter) -> Any:
    # The annotation is read as text, because it may name types that exist only for a type checker.
    words = re.findall(r"[a-z]+", str(parameter.annotation).lower())
    outermost = re.findall(r"[a-z]+", re.sub(r"(?<!optional)(?<!union)\[.*\]", "", str(parameter.annotation).lower()))
    if {"list", "sequence", "iterable"} & set(outermost):
        return values
    if "tuple" in outermost or isinstance(parameter.default, tuple):
        nested = words.count("tuple") > 1
        return tuple(tuple(value) if nested and isinstance(value, list) else value for value in values)
    return np.array(values) if "ndarray" in outermost else values
