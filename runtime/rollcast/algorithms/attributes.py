"""Saves and restores the attributes of a user's object as named arrays, without pickle."""

import json
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from rollcast.interfaces import Arrays
from rollcast.models.devices import CPU, to_numpy

MAX_DEPTH = 32
_OUTLINE = "outline"
_SEQUENCES = {"list": list, "tuple": tuple}


class UnsavableError(TypeError):
    """A user's object cannot go into a checkpoint, or come out of one. The message names the attribute."""


def save_attributes(attributes: Mapping[str, Any]) -> Arrays:
    """Returns every array and tensor among the attributes, and one more array with JSON that says where they go."""
    arrays: Arrays = {}

    def keep(array: Any) -> str:
        arrays[name := str(len(arrays))] = np.asarray(array)
        return name

    def outline(value: Any, where: str, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise UnsavableError(f"{where.partition('[')[0]} is nested more than {MAX_DEPTH} deep")
        if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biuf":
            return ["array" if isinstance(value, np.ndarray) else "scalar", keep(value)]
        if value is None or type(value) in (bool, int, float, str):
            return ["plain", value]
        if isinstance(value, torch.Tensor):
            return ["tensor", keep(to_numpy(value)), value.device == CPU]
        if isinstance(value, np.random.Generator):
            return ["generator", outline(value.bit_generator.state, where, depth + 1)]
        if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
            return ["stateful", outline(value.state_dict(), f"{where}.state_dict()", depth + 1)]
        if isinstance(value, Mapping):
            return ["dict", [[outline(x, f"{where}[{k!r}]", depth + 1) for x in (k, v)] for k, v in value.items()]]
        if type(value) in (list, tuple, deque):
            items = [outline(item, f"{where}[{index}]", depth + 1) for index, item in enumerate(value)]
            return [type(value).__name__, items, getattr(value, "maxlen", None)]
        if callable(value):
            return ["code"]
        raise UnsavableError(f"{where} is a {type(value).__name__}, which has no state_dict and load_state_dict")

    whole = {name: outline(value, f"self.{name}", 0) for name, value in attributes.items()}
    return arrays | {_OUTLINE: np.frombuffer(json.dumps(whole).encode(), np.uint8)}


def load_attributes(attributes: dict[str, Any], arrays: Arrays, device: torch.device = CPU) -> None:
    """Restores what `save_attributes` returned.

    What the constructor made is filled in place where other objects may refer to it, as an optimizer does to a tensor.
    """

    def rebuild(node: Any, made: Any) -> Any:
        kind = node[0]
        if kind == "plain":
            return node[1]
        if kind in ("array", "scalar"):
            return arrays[node[1]].copy() if kind == "array" else arrays[node[1]][()]
        if kind == "tensor":
            saved = torch.tensor(arrays[node[1]])
            if not isinstance(made, torch.Tensor) or (made.shape, made.dtype) != (saved.shape, saved.dtype):
                return saved if node[2:] != [False] else saved.to(device)
            made.detach().copy_(saved)
            return made
        if kind == "dict":
            pairs = [(rebuild(key, None), item) for key, item in node[1]]
            result = made if isinstance(made, dict) else {}
            items = {key: rebuild(item, result.get(key)) for key, item in pairs}
            result.clear()
            result.update(items)
            return result
        if kind in ("list", "tuple", "deque"):
            earlier = dict(enumerate(made)) if isinstance(made, list | tuple | deque) else {}
            rebuilt = [rebuild(item, earlier.get(index)) for index, item in enumerate(node[1])]
            return deque(rebuilt, node[2]) if kind == "deque" else _SEQUENCES[kind](rebuilt)
        if made is None:
            raise UnsavableError("every module, optimizer, generator and function should be made in __init__")
        if kind == "generator":
            made.bit_generator.state = rebuild(node[1], None)
        elif kind == "stateful":
            made.load_state_dict(rebuild(node[1], None))
        return made

    for name, node in json.loads(arrays[_OUTLINE].tobytes()).items():
        attributes[name] = rebuild(node, attributes.get(name))
