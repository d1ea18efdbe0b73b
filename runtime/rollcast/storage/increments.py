"""Decides how much of a growing file to upload. Sending all of it with each checkpoint would cost gigabytes a day."""

from typing import NamedTuple
from zlib import crc32

# A file is sent whole once it has grown by this factor, so all its uploads add up to a few times its final size.
_GROWTH = 1.25
# Below this size a whole upload costs no more than an increment.
_SMALL_BYTES = 2**14


class Uploaded(NamedTuple):
    """What a bucket has of a growing file."""

    whole_bytes: int
    """The size of its last whole upload."""
    total_bytes: int
    """That size, with all increments since."""
    checksum: int

    @classmethod
    def whole(cls, data: bytes) -> "Uploaded":
        return cls(len(data), len(data), crc32(data))

    def extended_to(self, data: bytes) -> "Uploaded":
        return Uploaded(self.whole_bytes, len(data), crc32(data))

    def increment_to(self, data: bytes) -> bytes | None:
        """Returns the new end of the file's present `data`, which may be empty. None means that all should be sent."""
        if len(data) < _SMALL_BYTES or len(data) > _GROWTH * self.whole_bytes:
            return None
        return data[self.total_bytes :] if crc32(data[: self.total_bytes]) == self.checksum else None
