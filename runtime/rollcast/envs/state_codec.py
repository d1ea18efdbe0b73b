"""Turns what an environment's `get_state` returns into bytes and back, without pickle."""

from typing import Any

import msgspec
import numpy as np

MAX_DEPTH, MAX_BYTES = 32, 2**26
_KINDS = "bytes, text, numbers, NumPy arrays of numbers, and lists, tuples and dicts of them"


def encode_state(state: Any) -> bytes:
    """Raises ValueError, which names the cause, if the state cannot be encoded."""
    data = msgspec.msgpack.encode(_tagged(state, 0))
    if len(data) > MAX_BYTES:
        raise ValueError(f"it has {len(data):,} bytes, above the limit of {MAX_BYTES:,}")
    return data


def decode_state(data: bytes) -> Any:
    """Returns a copy of what `encode_state` was given, with the same types."""
    return _untagged(msgspec.msgpack.decode(data))


def _tagged(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        return ["array" if isinstance(value, np.ndarray) else "scalar", value.dtype.str, value.shape, value.tobytes()]
    if value is None or type(value) in (bool, float, str, bytes):
        return value
    if type(value) is int:  # The state of a NumPy generator has more bits than MessagePack allows.
        return value if abs(value) < 2**63 else ["int", hex(value)]
    if isinstance(value, dict):
        return ["dict", *(_tagged(item, depth) for item in value.items())]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", *(_tagged(item, depth + 1) for item in value)]
    raise ValueError(f"it has a {type(value).__name__}, and can have only {_KINDS}")


def _untagged(node: Any) -> Any:
    if not isinstance(node, list):
        return node
    kind, *parts = node
    if kind in ("array", "scalar"):
        array = np.frombuffer(parts[2], parts[0]).reshape(parts[1]).copy()
        return array if kind == "array" else array[()]
    if kind == "int":
        return int(parts[0], 16)
    return {"dict": dict, "list": list, "tuple": tuple}[kind](map(_untagged, parts))
