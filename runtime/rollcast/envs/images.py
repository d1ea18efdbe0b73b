"""Decides which Boxes of observations are images, and which of their axes are the height and the width."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from rollcast.envs.spaces import Image, Space

MIN_IMAGE_SIDE = 8
_MIN_REQUESTED_SIDE = 3
ChannelAxis = Literal["first", "last"] | None


def default_image(shape: tuple[int, ...], dtype: str, largest: float) -> Image | None:
    """Without any setting, an image is a Box of bytes or booleans with sides of at least MIN_IMAGE_SIDE."""
    if dtype not in ("uint8", "bool") or not 2 <= len(shape) <= 4:
        return None
    axis = _height_axis(shape, None)
    return Image(axis, max(largest, 1)) if min(shape[axis : axis + 2]) >= MIN_IMAGE_SIDE else None


def with_requested_images(space: Space, channel_axis: ChannelAxis, kernels: Sequence[tuple[int, int]]) -> Space:
    """Marks the images of a job that asks for convolutions: Boxes of any dtype that are large enough for `kernels`.

    `kernels` has each layer's size and stride.
    """
    smallest = 1
    for size, stride in reversed(kernels):
        smallest = (smallest - 1) * stride + size
    # Beside a real image, a small matrix is more likely to be a table of numbers.
    has_image = any(part.image or (part.kind == "Box" and len(part.shape) > 2) for part in space.parts)

    def marked(part: Space) -> Space:
        if part.kind != "Box" or not 2 <= len(part.shape) <= 4:
            return part
        axis = _height_axis(part.shape, channel_axis)
        needed = max(smallest, MIN_IMAGE_SIDE if has_image and len(part.shape) == 2 else _MIN_REQUESTED_SIDE)
        fits = min(part.shape[axis : axis + 2]) >= needed
        return replace(part, image=Image(axis, max(part.largest, 1))) if part.image or fits else part

    return replace(space, leaves=tuple(map(marked, space.leaves))) if space.leaves else marked(space)


def _height_axis(shape: tuple[int, ...], channel_axis: ChannelAxis) -> int:
    if channel_axis:
        return max(len(shape) - (2 if channel_axis == "first" else 3), 0)
    # The two longest adjacent axes. Of equally long pairs a square wins, as in (12, 8, 8), and then the earlier.
    return max(range(len(shape) - 1), key=lambda axis: (min(shape[axis : axis + 2]), shape[axis] == shape[axis + 1]))
