"""Saves and restores the attributes of a user's object as named arrays, without pickle.

The object is built again by its constructor first, so code is never saved: only the state that it holds.
"""

import io
import json
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from rollcast.interfaces import Arrays
from rollcast.models.devices import CPU, to_numpy
from rollcast.models.object_parts import GENERATORS, parts_of, set_part

MAX_DEPTH = 32
_OUTLINE = "outline"
_PLAIN = (type(None), bool, int, float, str)


class UnsavableError(TypeError):
    """A user's object cannot go into a checkpoint, or come out of one. The message names the attribute."""


def save_attributes(
    attributes: Mapping[str, Any], package: str, *, algorithm: bool, known: Iterable[object] = ()
) -> Arrays:
    """Returns every array and tensor among the attributes, and one more array with JSON that says where they go.

    `package` is the user's own, and the objects in `known` are saved elsewhere. For an `algorithm`, class attributes
    and globals are saved too, and an attribute of an unknown kind is refused.
    """
    writer = _Writer(package, algorithm, known)
    whole = {
        name: writer.outline(value, f"self.{name}", 0, strict=algorithm and not name.startswith("__"))
        for name, value in attributes.items()
    }
    return writer.arrays | {_OUTLINE: np.frombuffer(json.dumps(whole).encode(), np.uint8)}


def load_attributes(
    attributes: dict[str, Any], arrays: Arrays, package: str, *, algorithm: bool, device: torch.device = CPU
) -> list[str]:
    """Restores what `save_attributes` returned. Returns the names of the parts that stay as the constructor made them.

    What the constructor made is filled in place where other objects may refer to it, as an optimizer does to a tensor.
    """
    reader = _Reader(arrays, package, algorithm, device)
    for name, node in json.loads(arrays[_OUTLINE].tobytes()).items():
        if algorithm:
            attributes[name] = reader.rebuild(node, attributes.get(name), f"self.{name}")
        else:
            reader.restore_part(node, attributes.get(name), f"self.{name}", attributes.__setitem__, name)
    return reader.unrestored


class _Writer:
    def __init__(self, package: str, algorithm: bool, known: Iterable[object]) -> None:
        self.arrays: Arrays = {}
        self._package, self._algorithm, self._known = package, algorithm, set(map(id, known))
        self._seen: dict[int, tuple[int, object]] = {}
        """The number of each object so far. The object is kept, so that no other can get its id."""

    def outline(self, value: Any, where: str, depth: int, *, strict: bool) -> Any:
        if type(value) in _PLAIN:
            return ["plain", value]
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return ["scalar", self._keep(value)]
        if id(value) in self._known:
            return ["code"]
        if id(value) in self._seen:
            return ["same", self._seen[id(value)][0]]
        if depth > MAX_DEPTH:
            if strict:
                raise UnsavableError(f"{where.partition('[')[0]} is nested more than {MAX_DEPTH} deep")
            return ["code"] if callable(value) else ["unsaved"]
        if type(value) is tuple:
            return self._content(value, where, depth + 1, strict)
        self._seen[id(value)] = (number := len(self._seen)), value
        return ["numbered", number, self._content(value, where, depth + 1, strict)]

    def _content(self, value: Any, where: str, depth: int, strict: bool) -> Any:
        def inner(part: Any, suffix: str = "", strict: bool = strict) -> Any:
            return self.outline(part, where + suffix, depth, strict=strict)

        def parts() -> dict[str, Any]:
            found = parts_of(value, self._package, with_globals=self._algorithm)
            return {name: inner(part, f".{name}", strict=False) for name, part in found.items()}

        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return ["array", self._keep(value)]
        if isinstance(value, torch.Tensor):
            try:
                return ["tensor", self._keep(to_numpy(value)), *([value.device == CPU] if self._algorithm else [])]
            except (TypeError, RuntimeError):
                if strict:
                    raise UnsavableError(f"{where} is a tensor that NumPy cannot hold: {value.dtype}") from None
                return ["unsaved"]
        if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom):
            return ["generator", inner(_generator_state(value))]
        if not isinstance(value, type) and hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
            state = inner(value.state_dict(), ".state_dict()")
            return ["stateful", state, *([parts()] if isinstance(value, torch.nn.Module) else [])]
        if isinstance(value, Mapping if strict else dict):
            return ["dict", [[inner(x, f"[{key!r}]") for x in (key, item)] for key, item in value.items()]]
        if type(value) in (list, tuple, deque) or (type(value) is set and not strict):
            items = sorted(value, key=repr) if type(value) is set else value
            outlines = [inner(item, f"[{index}]") for index, item in enumerate(items)]
            return [type(value).__name__, outlines, getattr(value, "maxlen", None)]
        if strict and not callable(value):
            raise UnsavableError(f"{where} is a {type(value).__name__}, which has no state_dict and load_state_dict")
        owner = getattr(value, "__self__", value) if callable(value) else value
        if owner is not value and isinstance(owner, (*GENERATORS, list, dict, deque)):  # Such as `generator.normal`.
            return ["method", inner(owner, strict=False)]
        if isinstance(owner, Iterator) and not isinstance(owner, io.IOBase):
            return ["unsaved"]
        return ["object", found] if (found := parts()) else ["code"]

    def _keep(self, array: Any) -> str:
        self.arrays[name := str(len(self.arrays))] = np.asarray(array)
        return name


class _Reader:
    def __init__(self, arrays: Arrays, package: str, algorithm: bool, device: torch.device) -> None:
        self.unrestored: list[str] = []
        self._arrays, self._package, self._algorithm, self._device = arrays, package, algorithm, device
        self._by_number: dict[int, Any] = {}
        self._filled: dict[int, object] = {}

    def rebuild(self, node: Any, made: Any, where: str) -> Any:
        """Returns the value that `node` describes. `made` is what the constructor has left in its place, or None."""
        if node[0] == "same" and node[1] in self._by_number:
            return self._by_number[node[1]]
        if node[0] != "numbered":
            return self._content(node, made, where)
        # Two names that the constructor gave to one object may have parted since.
        if id(made) in self._filled and isinstance(made, np.ndarray | torch.Tensor | list | dict | deque | set):
            made = None
        if made is not None:
            self._by_number[node[1]] = self._filled[id(made)] = made
        self._by_number[node[1]] = self._content(node[2], made, where)
        return self._by_number[node[1]]

    def restore_part(self, node: Any, made: Any, where: str, assign: Callable[[str, Any], None], name: str) -> None:
        try:
            value = self.rebuild(node, made, where)
            if value is not made and not (type(value) in (*_PLAIN, tuple) and _same(value, made)):
                assign(name, value)
        except (UnsavableError, AttributeError, TypeError):
            self.unrestored.append(where)

    def _content(self, node: Any, made: Any, where: str) -> Any:
        kind = node[0]
        if kind == "plain":
            return node[1]
        if kind == "scalar":
            return self._arrays[node[1]][()]
        if kind in ("array", "tensor"):
            return self._array(node, made)
        if kind == "dict":
            result = made if isinstance(made, dict) else {}
            keys = zip(node[1], [*result, *[None] * len(node[1])], strict=False)
            pairs = [(self.rebuild(key, earlier, where), item) for (key, item), earlier in keys]
            items = {key: self.rebuild(item, result.get(key), f"{where}[{key!r}]") for key, item in pairs}
            result.clear()
            for key, item in items.items():  # A Counter's `update` would add.
                result[key] = item
            return result
        if kind in ("list", "tuple", "deque", "set"):
            return self._collection(node, made, where)
        if made is None:
            raise UnsavableError(f"{where}: every module, optimizer, generator and function should be made in __init__")
        if kind == "unsaved":
            self.unrestored.append(where)
        elif kind == "generator":
            _set_generator_state(made, self.rebuild(node[1], None, where))
        elif kind == "method":
            self.rebuild(node[1], made.__self__, where)
        elif kind == "stateful":
            made.load_state_dict(self.rebuild(node[1], None, where))
        if kind == "object" or (kind == "stateful" and node[2:]):
            parts = parts_of(made, self._package, with_globals=self._algorithm)
            for name, part in node[-1].items():
                self.restore_part(part, parts.get(name), f"{where}.{name}", lambda n, v: set_part(made, n, v), name)
        return made

    def _array(self, node: Any, made: Any) -> Any:
        saved = self._arrays[node[1]].copy()
        if node[0] == "array":
            fits = isinstance(made, np.ndarray) and (made.shape, made.dtype) == (saved.shape, saved.dtype)
            if not (self._algorithm and fits and made.flags.writeable and made.flags.owndata):
                return saved
            made[...] = saved
            return made
        tensor = torch.tensor(saved)
        if not isinstance(made, torch.Tensor):
            return tensor if node[2:] == [True] else tensor.to(self._device)
        if (made.shape, made.dtype) != (tensor.shape, tensor.dtype) or not (self._algorithm or made.requires_grad):
            return tensor.to(made.device)
        made.detach().copy_(tensor)
        return made

    def _collection(self, node: Any, made: Any, where: str) -> Any:
        ordered = (
            sorted(made, key=repr) if type(made) is set else made if isinstance(made, list | tuple | deque) else ()
        )
        earlier = dict(enumerate(ordered))
        items = [self.rebuild(item, earlier.get(index), f"{where}[{index}]") for index, item in enumerate(node[1])]
        rebuilt: Any = (
            deque(items, node[2]) if node[0] == "deque" else {"list": list, "tuple": tuple, "set": set}[node[0]](items)
        )
        if type(made) is not type(rebuilt) or node[0] == "tuple" or getattr(made, "maxlen", None) != node[2]:
            return rebuilt
        made.clear()
        (made.update if node[0] == "set" else made.extend)(items)
        return made


def _same(value: Any, made: Any) -> bool:
    if type(value) is not type(made):
        return False
    if type(value) is tuple:
        return len(value) == len(made) and all(map(_same, value, made))
    return value is made or (type(value) in _PLAIN and value == made)


def _generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, random.Random):
        version, words, gauss = generator.getstate()
        return version, np.array(words), gauss
    return generator.get_state()


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate((state[0], tuple(state[1].tolist()), state[2]))
    else:
        generator.set_state(state.cpu() if isinstance(state, torch.Tensor) else state)
