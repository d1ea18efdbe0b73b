"""Finds the user's own classes and functions, and keeps their files from standing in for the modules that we import."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

_folders: list[str] = []


def import_from(folder: Path) -> None:
    """Call it after our own imports, so that a user's `random.py` cannot stand in for the real one."""
    _folders.append(str(folder))
    sys.path.insert(0, str(folder))


@contextmanager
def without_users_folders() -> Iterator[None]:
    """For a library that we import only later."""
    hidden = [folder for folder in reversed(_folders) if folder in sys.path]
    for folder in hidden:
        sys.path.remove(folder)
    try:
        yield
    finally:
        sys.path[:0] = hidden


def find_callable(path: str) -> Callable[..., Any]:
    """`path` is module:name. Raises ImportError."""
    module, _, name = path.partition(":")
    imported = import_module(module)
    try:
        found: Any = reduce(getattr, name.split("."), imported)
    except AttributeError:
        raise ImportError(f"{module} has no {name}") from None
    if not callable(found):
        raise ImportError(f"{name} is not callable")
    function: Callable[..., Any] = found
    return function
