"""Finds the user's own classes and functions, and keeps their files from standing in for the modules that we import."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

_IMPORTING = "ROLLCAST_IMPORTING"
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


def import_users_module(name: str) -> ModuleType:
    """Imports a module that a job names. Meanwhile, `module_being_imported` returns its name."""
    if name in sys.modules or _IMPORTING in os.environ:
        return import_module(name)
    os.environ[_IMPORTING] = name  # A variable, so that a `rollcast run` that the module starts sees it too.
    try:
        return import_module(name)
    finally:
        os.environ.pop(_IMPORTING, None)


def module_being_imported() -> str | None:
    """Returns the name of a job's module whose top-level code is now running, or None."""
    return os.environ.get(_IMPORTING)


def find_callable(path: str) -> Callable[..., Any]:
    """`path` is module:name. Raises ImportError."""
    module, _, name = path.partition(":")
    imported = import_users_module(module)
    try:
        found: Any = reduce(getattr, name.split("."), imported)
    except AttributeError:
        raise ImportError(f"{module} has no {name}") from None
    if not callable(found):
        raise ImportError(f"{name} is not callable")
    function: Callable[..., Any] = found
    return function
