"""Encodes a run's metrics as the records of a TensorBoard event file.

TensorBoard's own writers open their files themselves, which would bypass the fence, and cannot take back the steps that
a resume repeats. The format is small: a TFRecord around an `Event` protocol buffer.
"""

import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import google_crc32c

from rollcast.envs.spaces import LARGEST

_pack_float = struct.Struct("<f").pack


def first_record(wall_time: float) -> bytes:
    """Returns the record that starts every event file and gives its version."""
    return _record(struct.pack("<Bd", 1 << 3 | 1, wall_time) + _field(3, b"brain.Event:2"))


def row_record(row: Mapping[str, Any], wall_time: float) -> bytes:
    """Returns a record with all the scalars of a row of `metrics.jsonl`."""
    summary = b"".join([_value_prefix(tag) + _pack_float(value) for tag, value in scalars(row)])
    return _record(struct.pack("<BdB", 1 << 3 | 1, wall_time, 2 << 3) + _varint(row["steps"]) + _field(5, summary))


def scalars(row: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """Yields the tag and value of each number in a row except `steps`. A nested one has a tag such as info/success."""
    for name, value in row.items():
        if isinstance(value, dict):
            yield from scalars({f"{name}/{key}": item for key, item in value.items() if not isinstance(item, dict)})
        elif isinstance(value, (int, float)) and name != "steps":
            yield name, value if -LARGEST <= value <= LARGEST else min(max(value, -LARGEST), LARGEST)


@lru_cache(maxsize=1024)
def _value_prefix(tag: str) -> bytes:
    """Returns a scalar's field in a summary, up to the four bytes of its value."""
    return _field(1, _field(1, tag.encode()) + bytes([2 << 3 | 5, 0, 0, 0, 0]))[:-4]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _field(number: int, data: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _record(data: bytes) -> bytes:
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
