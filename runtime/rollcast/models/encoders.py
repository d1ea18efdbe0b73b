"""Encoders, which turn an observation into features: with convolutions, or with the user's own network."""

import json
import math
import traceback
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.envs import nesting
from rollcast.envs.spaces import Space
from rollcast.errors import UnfixableError
from rollcast.imports import find_callable
from rollcast.policies.weights import TrunkSpec

MAX_WEIGHTS = 2**28
# The CNN of Mnih et al., 2015, as (channels, kernel, stride), and the smallest side of an image that it fits.
_NATURE_CNN, _NATURE_FEATURES, _NATURE_MIN_SIDE = ((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512, 36
# The CNN of Young and Tian, 2019, for smaller images.
_MINATAR_CNN, _MINATAR_FEATURES = ((16, 3, 1),), 128


def check_layer_size(layer: str, *factors: int) -> None:
    """Refuses a layer with too many weights before it is made, when it could take all the machine's memory."""
    if (count := math.prod(factors)) > MAX_WEIGHTS:
        raise UnfixableError(f"{layer} would have {count:,} weights, above the limit of {MAX_WEIGHTS:,}")


def _image_shape(space: Space) -> tuple[int, int, int]:
    """Returns an image's channels, height and width."""
    assert space.image
    height, width = space.shape[space.image.axis : space.image.axis + 2]
    return math.prod(space.shape) // (height * width), height, width


def _to_float_images(space: Space, images: Tensor) -> Tensor:
    """From images `[B, ...]` as the environment gave them, to `[B, channels, height, width]` from 0 to 1."""
    assert space.image
    sides = [1 + space.image.axis, 2 + space.image.axis]
    order = [axis for axis in range(1 + len(space.shape)) if axis not in sides] + sides
    return images.permute(order).reshape(-1, *_image_shape(space)).float() / space.image.brightest


class _CNN(nn.ModuleList):
    def __init__(self, space: Space, spec: TrunkSpec) -> None:
        channels, height, width = _image_shape(space)
        large = min(height, width) >= _NATURE_MIN_SIDE
        layers: list[nn.Conv2d | nn.Linear] = []
        default = _NATURE_CNN if large else _MINATAR_CNN
        for outputs, kernel, stride in default if spec.convolutions is None else spec.convolutions:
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
        maps = _to_float_images(self._space, images).contiguous(memory_format=torch.channels_last)  # It is faster.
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


class CustomEncoder(nn.Module):
    """Wraps the user's `network.custom`, and gives it the observation in its own structure, with floats as leaves."""

    def __init__(self, space: Space, spec: TrunkSpec) -> None:
        super().__init__()
        self._space, self._name = space, str(spec.custom)
        try:
            module = find_callable(self._name)(_space_of_inputs(space), **json.loads(spec.custom_kwargs))
        except ImportError as error:
            raise UnfixableError(f"cannot import the network {self._name}: {error}") from None
        except Exception:
            raise self._failure("could not be made") from None
        if not isinstance(module, nn.Module):
            raise UnfixableError(f"the network {self._name} should be a torch.nn.Module; it is {type(module).__name__}")
        self.module = module
        with torch.no_grad():  # A trial batch shows the width, and gives lazy layers their shapes.
            images = [torch.zeros(2, *part.shape, dtype=torch.uint8) for part in space.parts if part.image]
            self.width = self.forward(torch.zeros(2, space.size), images).shape[1]
        for name, weight in module.named_parameters():
            if weight.requires_grad and weight.dtype != torch.float32:
                raise UnfixableError(f"the network {self._name} should learn in float32; {name} is {weight.dtype}")

    def forward(self, rows: Tensor, images: Sequence[Tensor]) -> Tensor:
        """From the `rows` and `images` of an `ObsBatch` to features `[B, width]`."""
        leaves, start, remaining = [], 0, iter(images)
        for part in self._space.parts:
            numbers, start = rows[:, start : start + part.size], start + part.size
            leaf = _to_float_images(part, next(remaining)) if part.image else numbers.reshape(-1, *_input_shape(part))
            leaves.append(leaf)
        # Dropout and batch statistics are for gradient steps, and a single row has no statistics.
        self.module.train(torch.is_grad_enabled() and rows.shape[0] > 1)
        try:
            features = self.module(nesting.assembled(self._space.node, leaves, choose=False))
        except Exception:
            raise self._failure("failed") from None
        if not isinstance(features, Tensor) or features.ndim != 2 or features.shape[0] != rows.shape[0]:
            found = f"the shape {tuple(features.shape)}" if isinstance(features, Tensor) else type(features).__name__
            raise UnfixableError(
                f"the network {self._name} should return a tensor with a row of features for each of the "
                f"{len(rows)} observations; it returned {found}"
            )
        return features.float()

    def _failure(self, what: str) -> UnfixableError:
        return UnfixableError(f"the network {self._name} {what}:\n{traceback.format_exc().strip()}")


def _input_shape(part: Space) -> tuple[int, ...]:
    return _image_shape(part) if part.image else (part.shape or (1,)) if part.kind == "Box" else (part.size,)


def _space_of_inputs(space: Space) -> object:
    """Returns the Gymnasium space that describes what a user's network is given."""
    from gymnasium import spaces

    def convert(node: nesting.Node) -> spaces.Space[object]:
        if isinstance(node, int):
            part = space.parts[node]
            low, high = (-np.inf, np.inf) if part.kind == "Box" and not part.image else (0, 1)
            return spaces.Box(low, high, _input_shape(part), np.float32)
        children = [convert(child) for child in node[2]]
        return spaces.Dict(list(zip(node[1], children, strict=True))) if node[0] == "Dict" else spaces.Tuple(children)

    return convert(space.node)
