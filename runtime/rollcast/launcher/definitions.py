"""Lets a job that is given as Python objects hold classes and functions, even those of a script or a notebook."""

import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

from rollcast.imports import MAIN

CALLABLE_FIELDS = ("factory", "name", "scripted", "opponents")
FREE_FIELDS = ("kwargs", "config")


class Definitions:
    """Replaces each class or function in a job by a name, and collects those that no other process could import."""

    def __init__(self) -> None:
        self.objects: dict[str, Any] = {}
        """By the name that each has after `__main__:`."""
        self.any_given = False
        """Whether the job had any class or function itself, which may lie in a folder that only `sys.path` names."""

    def named(self, value: Any, path: str = "") -> Any:
        """Returns a copy of a part of a job, whose dotted path is `path`, with names in place of callables."""
        keys = [key for key in path.split(".") if key != "values"]  # A sweep's parameter has its values there.
        if isinstance(value, Mapping):
            return {key: self.named(item, f"{path}.{key}") for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.named(item, path) for item in value]
        if callable(value) and keys[-1] in CALLABLE_FIELDS and not set(keys) & set(FREE_FIELDS):
            return self._name_of(value)
        return value

    def add_names_in(self, document: Any) -> None:
        """Collects the objects that a job names as `__main__:Name`. Raises ValueError if one does not exist."""
        if isinstance(document, dict | list):
            for item in document.values() if isinstance(document, dict) else document:
                self.add_names_in(item)
        elif isinstance(document, str) and (found := re.fullmatch(rf"{MAIN}:(\w+)[\w.]*", document)):
            if found[1] not in self.objects and not hasattr(sys.modules[MAIN], found[1]):
                raise ValueError(f"the job names {document}, but this script or notebook has not defined {found[1]}")
            self.objects.setdefault(found[1], getattr(sys.modules[MAIN], found[1], None))

    def _name_of(self, function: Any) -> str:
        self.any_given = True
        module, qualified = getattr(function, "__module__", MAIN), getattr(function, "__qualname__", "")
        with suppress(KeyError, AttributeError):
            if module != MAIN and reduce(getattr, qualified.split("."), sys.modules[module]) is function:
                return f"{module}:{qualified}"
        own_name = getattr(getattr(function, "func", function), "__name__", "factory")  # A partial has none.
        name = stem = re.sub(r"\W", "", own_name, flags=re.ASCII).lstrip("0123456789") or "factory"
        while self.objects.setdefault(name, function) is not function:
            name = f"{stem}{len(self.objects)}" if name == stem else f"{name}_"
        return f"{MAIN}:{name}"
