"""The built-in encoder, which turns the images of an observation into features with convolutions."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rollcast.envs.spaces import Space
from rollcast.errors import UnfixableError
from rollcast.models.trunk_layout import NATURE_MIN_SIDE, convolutions_for, image_shape
from rollcast.policies.weights import TrunkSpec

MAX_WEIGHTS = 2**28
_NATURE_FEATURES, _MINATAR_FEATURES = 512, 128


def check_layer_size(layer: str, *factors: int) -> None:
    """Refuses a layer with too many weights before it is made, when it could take all the machine's memory."""
    if (count := math.prod(factors)) > MAX_WEIGHTS:
        raise UnfixableError(f"{layer} would have {count:,} weights, above the limit of {MAX_WEIGHTS:,}")


def to_float_images(space: Space, images: Tensor) -> Tensor:
    """From images `[B, ...]` as the environment gave them, to `[B, channels, height, width]` from 0 to 1."""
    assert space.image
    sides = [1 + space.image.axis, 2 + space.image.axis]
    order = [axis for axis in range(1 + len(space.shape)) if axis not in sides] + sides
    return images.permute(order).reshape(-1, *image_shape(space)).float() / space.image.brightest


class _CNN(nn.ModuleList):
    def __init__(self, space: Space, spec: TrunkSpec) -> None:
        channels, height, width = image_shape(space)
        large = min(height, width) >= NATURE_MIN_SIDE
        layers: list[nn.Conv2d | nn.Linear] = []
        for outputs, kernel, stride in convolutions_for(space, spec):
            if kernel > min(height, width):
                raise UnfixableError(
                    f"network.convolutions[{len(layers)}] has a kernel of {kernel}, "
                    f"but the image {space} is only {height}x{width} there"
                )
            check_layer_size(f"network.convolutions[{len(layers)}]", channels, outputs, kernel, kernel)
            layers.append(nn.Conv2d(channels, outputs, kernel, stride))
            channels, height, width = outputs, (height - kernel) // stride + 1, (width - kernel) // stride + 1
        self.width = spec.image_features or (_NATURE_FEATURES if large else _MINATAR_FEATURES)
        check_layer_size(f"the layer after the convolutions of {space}", channels, height, width, self.width)
        super().__init__([*layers, nn.Linear(channels * height * width, self.width)])
        self._space = space

    def forward(self, images: Tensor) -> Tensor:
        *convolutions, linear = self
        maps = to_float_images(self._space, images).contiguous(memory_format=torch.channels_last)  # It is faster.
        for layer in convolutions:
            maps = layer(maps).relu()
        return torch.relu(linear(maps.flatten(1)))


class BuiltInEncoder(nn.Module):
    """Gives each image of an observation its own CNN, and appends their features to the rest of the observation."""

    def __init__(self, space: Space, spec: TrunkSpec) -> None:
        super().__init__()
        cnns = [_CNN(part, spec) for part in space.parts if part.image]
        self.images, self.width = nn.ModuleList(cnns), space.size + sum(cnn.width for cnn in cnns)

    def forward(self, rows: Tensor, images: Sequence[Tensor]) -> Tensor:
        """From the `rows` and `images` of an `ObsBatch` to features `[B, width]`."""
        return torch.cat([rows, *(cnn(image) for cnn, image in zip(self.images, images, strict=True))], 1)
