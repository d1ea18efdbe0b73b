"""Finds where a user's object keeps state: in attributes, closures, class attributes and module globals."""

import random
import sys
import sysconfig
from contextlib import suppress
from functools import cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
_DATA = (bool, int, float, np.generic, np.ndarray, torch.Tensor, *GENERATORS)
_MODULE_INTERNALS = frozenset(vars(nn.Module())) - {"training"}
_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def parts_of(value: Any, package: str, *, with_globals: bool) -> dict[str, Any]:
    """Returns the values inside an object that may change, by names that `set_part` takes.

    `package` is the user's own. `with_globals` adds class attributes, and the globals that functions name.
    """
    if isinstance(value, nn.Module):
        parts = module_attributes(value)
    elif isinstance(value, partial):
        return {"func": value.func, "args": value.args, "keywords": value.keywords}
    elif isinstance(value, MethodType | staticmethod | classmethod):
        return {"__self__": getattr(value, "__self__", None), "__func__": value.__func__}
    elif isinstance(value, FunctionType):
        return _function_parts(value, with_globals) if _is_users(value.__module__, package) else {}
    elif isinstance(value, type):
        return _class_parts(value) if with_globals and _is_users(value.__module__, package) else {}
    elif isinstance(value, ModuleType):
        return {}
    else:
        parts = _attributes(value)
        if not (_is_users(type(value).__module__, package) or isinstance(value, SimpleNamespace | tuple)):
            # A library's object may be a logger or a connection, which must be left alone. Only numbers are taken.
            data = {name: part for name, part in parts.items() if isinstance(part, _DATA)}
            return data if callable(value) or any(hasattr(part, "shape") for part in data.values()) else {}
    return parts | ({"__class__": type(value)} if with_globals else {})


def set_part(value: Any, name: str, part: Any) -> None:
    """Replaces one of `parts_of(value)`. Raises AttributeError if that cannot be done."""
    kind, _, key = name.partition(" ")
    if isinstance(value, FunctionType) and kind == "global":
        value.__globals__[key] = part
    elif isinstance(value, FunctionType) and kind == "cell":
        assert value.__closure__
        value.__closure__[value.__code__.co_freevars.index(key)].cell_contents = part
    elif isinstance(value, nn.Module):
        path, _, key = name.rpartition(".")
        owner = value.get_submodule(path)
        if key in owner._buffers:
            owner._buffers[key] = part
        else:
            vars(owner)[key] = part
    else:
        (setattr if isinstance(value, type) else object.__setattr__)(value, name, part)


def module_attributes(module: nn.Module) -> dict[str, Any]:
    """Returns what a module and its submodules hold outside their `state_dict`, by dotted name."""
    found: dict[str, Any] = {}
    for path, owner in module.named_modules():
        own = {name: value for name, value in vars(owner).items() if name not in _MODULE_INTERNALS}
        own |= {name: value for name, value in owner._buffers.items() if name in owner._non_persistent_buffers_set}
        found |= {f"{path}.{name}".lstrip("."): value for name, value in own.items()}
    return found


def _attributes(value: Any) -> dict[str, Any]:
    slots = [name for cls in type(value).__mro__ for name in getattr(cls, "_fields", vars(cls).get("__slots__", ()))]
    named = {name: getattr(value, name) for name in slots if not name.startswith("__") and hasattr(value, name)}
    return named | dict(getattr(value, "__dict__", {}))


def _class_parts(cls: type) -> dict[str, Any]:
    own = {name: part for name, part in vars(cls).items() if not name.startswith(("__", "_abc")) or callable(part)}
    return own | {"__bases__": cls.__bases__}


def _function_parts(function: FunctionType, with_globals: bool) -> dict[str, Any]:
    parts = dict(vars(function)) | {"__defaults__": function.__defaults__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            parts[f"cell {name}"] = cell.cell_contents
    names = _names_in(function.__code__) if with_globals else []
    return parts | {f"global {name}": function.__globals__[name] for name in names if name in function.__globals__}


def _names_in(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant)]
    return [name for name in (*code.co_names, *inner) if not name.startswith("__")]


@cache
def _is_users(module: str | None, package: str) -> bool:
    top = str(module).partition(".")[0]
    if top == package:
        return True
    file = getattr(sys.modules.get(str(module)), "__file__", None)
    return top != "rollcast" and (top == "__main__" or bool(file and not file.startswith(_LIBRARY_FOLDERS)))
