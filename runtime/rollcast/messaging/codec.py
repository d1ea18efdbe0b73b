"""Encodes payloads as MessagePack, with large arrays in frames of their own.

A value of a type that MessagePack has is encoded as it is, and so is a dict with text keys. Any other value becomes a
list that starts with a number for its kind. Decoding never imports a user's module or calls a user's constructor.
"""

import dataclasses
import pickle
import sys
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from rollcast.messaging import arrays
from rollcast.messaging.errors import CodecError

MAX_DEPTH = 100
MAX_FRAME_BYTES = 2**31 - 1
OWN_FRAME_BYTES = 64 * 1024

Buffer = bytes | memoryview

(_LIST, _FLAT, _TUPLE, _SET, _FROZENSET, _MAP, _BIG_INT, _BYTEARRAY) = range(8)
(_ARRAY, _SCALAR, _TENSOR, _ENUM, _DATACLASS, _NAMEDTUPLE, _PICKLE) = range(8, 15)
_PLAIN = frozenset({type(None), bool, float, str, bytes})
_SCALARS, _TEXT = _PLAIN | {int}, frozenset({str})
_COLLECTIONS: dict[type, int] = {list: _LIST, tuple: _TUPLE, set: _SET, frozenset: _FROZENSET}
_COLLECTION_OF = {kind: collection for collection, kind in _COLLECTIONS.items()}
_UNSET = object()
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder().decode


class Packer:
    """Packs the payloads of one call. An array that several of them share is copied once."""

    def __init__(self, *, allow_pickle: bool = False) -> None:
        self._allow_pickle = allow_pickle
        self._snapshots: dict[int, tuple[Any, memoryview]] = {}
        self._frames: list[Buffer] = []

    def pack(self, value: Any) -> tuple[bytes, list[Buffer]]:
        """Returns the encoded value and the frames of its large arrays. Raises `CodecError` if it cannot be sent."""
        self._frames = []
        try:
            body = _encode(self._tree(value, 0))
        except UnicodeEncodeError:
            raise CodecError("cannot send a str with half of a surrogate pair") from None
        # The rest of the first frame is a header of a few hundred bytes.
        _check_size(len(body) + 65536)
        return body, self._frames

    def _tree(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is int:
            return value if -(2**63) <= value < 2**64 else [_BIG_INT, hex(value)]
        if depth > MAX_DEPTH:
            raise CodecError(f"cannot send a payload nested more than {MAX_DEPTH} deep, or one that contains itself")
        depth += 1
        if kind is dict and _TEXT.issuperset(map(type, value)):
            if _PLAIN.issuperset(map(type, value.values())):
                return value
            return self._values(value, depth)
        if kind is list and _PLAIN.issuperset(map(type, value)):
            return [_FLAT, value]
        if kind in _COLLECTIONS:
            return [_COLLECTIONS[kind], [self._tree(item, depth) for item in value]]
        if kind is np.ndarray or kind is np.memmap:
            return self._array(value, value)
        return self._uncommon(value, depth)

    def _values(self, named: dict[str, Any], depth: int) -> dict[str, Any]:
        return {name: item if type(item) in _PLAIN else self._tree(item, depth) for name, item in named.items()}

    def _uncommon(self, value: Any, depth: int) -> Any:
        kind: type = type(value)
        torch = sys.modules.get("torch")
        if isinstance(value, Enum):
            return [_ENUM, *_name_of(kind), self._tree(value.value, depth)]
        if isinstance(value, np.generic):
            return [_SCALAR, self._array(value, np.asarray(value))]
        if torch and isinstance(value, torch.Tensor):
            dtype, bits = arrays.from_tensor(value)
            return [_TENSOR, dtype, self._array(value, bits), value.requires_grad]
        if (names := _field_names(kind)) is not None:
            fields = {name: item for name in names if (item := getattr(value, name, _UNSET)) is not _UNSET}
            others = {n: v for n, v in getattr(value, "__dict__", {}).items() if n not in fields and n[:2] != "__"}
            return [_DATACLASS, *_name_of(kind), [_TUPLE, [self._values(fields, depth), self._values(others, depth)]]]
        if isinstance(value, Mapping):
            return [_MAP, [self._tree(part, depth) for pair in value.items() for part in pair]]
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return [_NAMEDTUPLE, *_name_of(kind), self._tree(tuple(value), depth - 1)]
        if torch and kind is torch.Size:
            return self._tree(tuple(value), depth)
        if kind is bytearray:
            return [_BYTEARRAY, bytes(value)]
        if not self._allow_pickle:
            raise CodecError(f"cannot send a {kind.__module__}.{kind.__qualname__} without allow_pickle=True")
        try:
            return [_PICKLE, pickle.dumps(value)]
        except Exception as error:
            raise CodecError(f"cannot pickle a {kind.__module__}.{kind.__qualname__}: {error}") from error

    def _array(self, owner: Any, array: Any) -> list[Any]:
        head = [_ARRAY, arrays.describe(array.dtype), array.shape]
        if array.nbytes < OWN_FRAME_BYTES:
            return [*head, array.tobytes()]
        _check_size(array.nbytes)
        if id(owner) not in self._snapshots:
            # The owner is kept too, so that its id cannot pass to another array.
            self._snapshots[id(owner)] = (owner, arrays.snapshot(array))
        self._frames.append(self._snapshots[id(owner)][1])
        return [*head, len(self._frames) - 1]


def unpack(body: Buffer, frames: Sequence[Buffer], *, allow_pickle: bool = False) -> Any:
    """Returns the value that `Packer.pack` was given. Whatever is wrong with the bytes, it raises `CodecError`."""
    try:
        return _value(_decode(body), frames, allow_pickle)
    except CodecError:
        raise
    except Exception as error:
        raise CodecError(f"the payload is malformed: {error!r}") from error


def _value(tree: Any, frames: Sequence[Buffer], allow_pickle: bool) -> Any:
    if type(tree) is dict:
        for key, item in tree.items():
            if type(item) not in _SCALARS:
                tree[key] = _value(item, frames, allow_pickle)
        return tree
    if type(tree) is not list:
        return tree
    kind = tree[0]
    if kind == _FLAT:
        return tree[1]
    if kind in _COLLECTION_OF:
        return _COLLECTION_OF[kind]([_value(item, frames, allow_pickle) for item in tree[1]])
    if kind == _ARRAY:
        return arrays.rebuild(tree[1], tree[2], frames[tree[3]] if type(tree[3]) is int else tree[3])
    if kind == _MAP:
        parts = [_value(part, frames, allow_pickle) for part in tree[1]]
        return dict(zip(parts[::2], parts[1::2], strict=True))
    if kind == _SCALAR:
        return _value(tree[1], frames, allow_pickle)[()]
    if kind == _TENSOR:
        return arrays.to_tensor(tree[1], _value(tree[2], frames, allow_pickle), tree[3])
    if kind in (_ENUM, _DATACLASS, _NAMEDTUPLE):
        return _instance(kind, _imported_class(tree[1], tree[2]), _value(tree[3], frames, allow_pickle))
    if kind == _BIG_INT:
        return int(tree[1], 16)
    if kind == _BYTEARRAY:
        return bytearray(memoryview(tree[1]))
    if kind == _PICKLE and allow_pickle:
        return pickle.loads(tree[1])
    raise CodecError("a pickled value needs allow_pickle=True at both ends" if kind == _PICKLE else "unknown kind")


def _instance(kind: int, cls: type[Any], content: Any) -> Any:
    if kind == _ENUM and issubclass(cls, Enum):
        return cls(content)
    if kind == _NAMEDTUPLE and issubclass(cls, tuple) and len(getattr(cls, "_fields", ())) == len(content):
        return tuple.__new__(cls, content)
    if kind == _DATACLASS and dataclasses.is_dataclass(cls) and set(content[0]) <= set(cls.__dataclass_fields__):
        # This skips __init__, because __post_init__ has already run at the sender.
        instance = object.__new__(cls)
        for name, item in content[0].items():
            object.__setattr__(instance, name, item)
        if content[1]:
            vars(instance).update(content[1])
        return instance
    raise CodecError(f"{cls.__module__}.{cls.__qualname__} is not the same class here as at the sender")


@lru_cache(maxsize=1024)
def _field_names(cls: type) -> tuple[str, ...] | None:
    """Returns the names of a dataclass's fields, or None for another class. Every task and result asks for them."""
    return tuple(field.name for field in dataclasses.fields(cls)) if dataclasses.is_dataclass(cls) else None


def _name_of(cls: type) -> tuple[str, str]:
    if "<locals>" in cls.__qualname__:
        raise CodecError(f"cannot send a {cls.__qualname__}: no peer can name a class defined inside a function")
    return "__main__" if cls.__module__ == "__mp_main__" else cls.__module__, cls.__qualname__


def _imported_class(module: str, qualname: str) -> type:
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        # This reads __dict__, because a module's __getattr__ may import something.
        found = getattr(found, "__dict__", {}).get(part)
    if not isinstance(found, type):
        raise CodecError(f"the receiver has not imported {module}.{qualname}")
    return found


def _check_size(size: int) -> None:
    if size > MAX_FRAME_BYTES:
        raise CodecError("cannot send more than 2 GiB in one array, or in the rest of a payload")
