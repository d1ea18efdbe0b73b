"""Finds the user's own classes and functions, and keeps their files from standing in for the modules that we import."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

MAIN = "__main__"
DEFINITIONS_VARIABLE = "ROLLCAST_DEFINITIONS"
"""It names a file with what `pickle_definitions` returned in the script or notebook that started the run."""
_IMPORTING = "ROLLCAST_IMPORTING"
_folders: list[str] = []
_defined: dict[str, Any] = {}


def import_from(folder: Path) -> None:
    """Call it after our own imports, so that a user's `random.py` cannot stand in for the real one."""
    _folders.append(str(folder))
    sys.path.insert(0, str(folder))


@contextmanager
def without_users_folders() -> Iterator[None]:
    """For a library that we import only later."""
    hidden = []
    for folder in reversed(_folders):
        with suppress(ValueError):  # An outer block or another thread has hidden it, and puts it back.
            sys.path.remove(folder)
            hidden.append(folder)
    try:
        yield
    finally:
        sys.path[:0] = hidden


def define(objects: Mapping[str, Any]) -> None:
    """Makes `__main__:NAME` mean these objects in this process. A lambda or a local class has no other name."""
    _defined.update(objects)


def pickle_definitions(objects: Mapping[str, Any]) -> bytes:
    """Returns what another process needs to find these objects, and the modules that this one can import.

    Raises ImportError, with advice, if one cannot be pickled.
    """
    import cloudpickle

    pickled = {}
    for name, value in objects.items():  # Each is loaded by itself, so an actor does not import a learner's torch.
        try:
            pickled[name] = cloudpickle.dumps(value)
        except Exception as error:
            raise ImportError(
                f"other processes cannot import {MAIN}:{name}, and it cannot be sent to them ({error}). Make it create "
                "such objects itself instead of using global ones, or put it in a module, or pass debug=True"
            ) from None
    return pickle.dumps(([str(Path(entry).absolute()) for entry in sys.path], pickled))


class _Main(ModuleType):
    """Stands in for the `__main__` of the process that started the run."""

    def __getattr__(self, name: str) -> Any:
        if name in _defined:
            return _defined[name]
        if name not in (pickled := _read_definitions(os.environ.get(DEFINITIONS_VARIABLE))):
            return getattr(sys.modules[MAIN], name)
        return _unpickle(name, pickled[name])


@cache
def _read_definitions(path: str | None) -> dict[str, bytes]:
    folders, pickled = _unpickle(path, Path(path).read_bytes()) if path else ([], {})
    sys.path += [folder for folder in folders if folder not in sys.path]
    return dict(pickled)


@cache
def _unpickle(name: str, data: bytes) -> Any:
    try:
        return pickle.loads(data)
    except Exception as error:
        raise ImportError(
            f"{name}, from a script or a notebook, cannot be loaded here ({type(error).__name__}: {error}). Start the "
            "run from there again, or put the code in a module"
        ) from None


def import_users_module(name: str) -> ModuleType:
    """Imports a module that a job names. Meanwhile, `module_being_imported` returns its name."""
    _read_definitions(os.environ.get(DEFINITIONS_VARIABLE))
    if name == MAIN:
        return _Main(MAIN)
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
