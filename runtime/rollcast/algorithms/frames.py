"""Stores the images of a replay buffer so that each frame is kept once.

A transition's observation is the previous one's next observation, and a stack of frames gains only one in each step.
So an image is cut into frames, and each is compared with those just before it. Nothing is assumed about their order.
"""

import math
from dataclasses import dataclass

import numpy as np

from rollcast.envs.spaces import Array, Spaces
from rollcast.interfaces import Arrays

# Smaller frames are not worth their numbers, and more of them would take too long to compare.
_MIN_FRAME_BYTES, _MAX_FRAMES = 1024, 32


@dataclass(frozen=True)
class FrameLayout:
    """Where one image lies among the bytes of a packed observation, and how it is cut into frames."""

    start: int
    before: int
    """The number of frames along the axes before the height."""
    pixels: int
    after: int
    """The number of frames along the axes after the width."""
    pixel_bytes: int

    @property
    def count(self) -> int:
        """The number of frames in one image."""
        return self.before * self.after

    @property
    def frame_bytes(self) -> int:
        return self.pixels * self.pixel_bytes

    @property
    def span(self) -> slice:
        """The image's place among the bytes of a packed observation."""
        return slice(self.start, self.start + self.count * self.frame_bytes)

    def cut(self, packed: Array) -> Array:
        """From the bytes `[B, bytes]` of packed observations to frames `[B, count, frame_bytes]`."""
        image = packed[:, self.span].reshape(len(packed), self.before, self.pixels, self.after, self.pixel_bytes)
        return image.swapaxes(2, 3).reshape(len(packed), self.count, self.frame_bytes)

    def join(self, frames: Array) -> Array:
        """From the bytes of B images' frames, end to end, to those images' bytes `[B, bytes]`."""
        image = frames.reshape(-1, self.before, self.after, self.pixels, self.pixel_bytes)
        return image.swapaxes(2, 3).reshape(len(image), -1)


def frame_layouts(spaces: Spaces) -> list[FrameLayout]:
    """Returns a layout for each image that is large enough to be stored as frames."""
    layouts, start = [], 0
    for part in spaces.observation.parts:
        size, item_bytes = math.prod(part.shape), np.dtype(part.dtype).itemsize
        if part.image and size * item_bytes >= _MIN_FRAME_BYTES:
            axis = part.image.axis
            before, after = math.prod(part.shape[:axis]), math.prod(part.shape[axis + 2 :])
            colours = 3 if part.shape[axis + 2 :][-1:] == (3,) else 1
            layout = FrameLayout(start, before, size // (before * after), after // colours, item_bytes * colours)
            whole = layout.frame_bytes < _MIN_FRAME_BYTES or layout.count > _MAX_FRAMES
            layouts.append(FrameLayout(start, 1, size, 1, item_bytes) if whole else layout)
        start += size * item_bytes
    return layouts


class FrameStore:
    """The frames of one image of the observation. They are numbered as they arrive, and never change."""

    def __init__(self, layout: FrameLayout, capacity: int) -> None:
        self.layout = layout
        self.oldest = self.added = 0
        """The number of the oldest frame that is still here, and that of the next."""
        self._frames: dict[int, bytes] = {}
        # A frame that never changes is stored anew now and then, or it would keep all later ones alive.
        self._max_age = max(capacity // 4, 4096)

    def add(self, frames: Array, earlier: list[int]) -> list[int]:
        """Returns the numbers of an image's frames `[count, frame_bytes]`. It stores those not among `earlier`."""
        known = [number for number in earlier if number >= self.added - self._max_age]
        contents, numbers = [self._frames[number] for number in known], []
        for frame in frames:
            data = frame.tobytes()
            try:
                numbers.append(known[contents.index(data)])
            except ValueError:
                self._frames[self.added] = data
                numbers.append(self.added)
                known.append(self.added)
                contents.append(data)
                self.added += 1
        return numbers

    def read(self, numbers: Array) -> Array:
        """From frame numbers `[B, count]` to the bytes of B images."""
        return self.layout.join(self._joined(numbers.ravel().tolist()))

    def drop_before(self, number: int) -> None:
        """Frees the frames that no transition needs any more."""
        for old in range(self.oldest, number):
            self._frames.pop(old, None)
        self.oldest = max(self.oldest, number)

    def segment(self, start: int, end: int) -> Arrays:
        """Returns a copy of the frames with the numbers from `start` to `end`, as far as they are still here."""
        start = max(start, self.oldest)
        frames = self._joined(list(range(start, end))).reshape(-1, self.layout.frame_bytes)
        return {"start": np.array([start]), "frames": frames}

    def load(self, segment: Arrays, oldest: int) -> None:
        """Adds a segment's frames from number `oldest` on. If one before it is missing, only this one's are kept."""
        if (start := int(segment["start"][0])) != self.added:
            self._frames, self.oldest = {}, start
        self._frames.update((n, frame.tobytes()) for n, frame in enumerate(segment["frames"], start) if n >= oldest)
        self.oldest, self.added = max(self.oldest, oldest), start + len(segment["frames"])

    def _joined(self, numbers: list[int]) -> Array:
        return np.frombuffer(bytearray().join([self._frames[number] for number in numbers]), np.uint8)
