"""From an observation's rows and images to features: with convolutions, or with the user's own network."""

import json
import math
import traceback
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.algorithms.trunk_plan import TrunkPlan
from rollcast.envs import nesting
from rollcast.envs.spaces import Space
from rollcast.errors import UnfixableError
from rollcast.imports import find_callable

MAX_WEIGHTS = 2**28
# Mnih et al., 2015, and the smallest side that its layers fit.
_LARGE, _LARGE_FEATURES, _LARGE_SIDE = ((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512, 36
# Young and Tian, 2019.
_SMALL, _SMALL_FEATURES = ((16, 3, 1),), 128


def check_weights(layer: str, *factors: int) -> None:
    """Before the layer is made, which could otherwise take all the machine's memory."""
    if (count := math.prod(factors)) > MAX_WEIGHTS:
        raise UnfixableError(f"{layer} would have {count:,} weights, above the limit of {MAX_WEIGHTS:,}")


def _planes(space: Space) -> tuple[int, int, int]:
    """An image's channels, height and width."""
    assert space.image
    height, width = space.shape[space.image.axis : space.image.axis + 2]
    return math.prod(space.shape) // (height * width), height, width


def _pixels(space: Space, images: Tensor) -> Tensor:
    """Channels first, from 0 to 1."""
    assert space.image
    sides = [1 + space.image.axis, 2 + space.image.axis]
    order = [axis for axis in range(1 + len(space.shape)) if axis not in sides] + sides
    return images.permute(order).reshape(-1, *_planes(space)).float() / space.image.brightest


class _Convolutions(nn.ModuleList):
    def __init__(self, space: Space, plan: TrunkPlan) -> None:
        channels, height, width = _planes(space)
        large = min(height, width) >= _LARGE_SIDE
        layers: list[nn.Conv2d | nn.Linear] = []
        for outputs, kernel, stride in (
            (_LARGE if large else _SMALL) if plan.convolutions is None else plan.convolutions
        ):
            if kernel > min(height, width):
                raise UnfixableError(
                    f"network.convolutions[{len(layers)}] has a kernel of {kernel}, "
                    f"but the image {space} is only {height}x{width} there"
                )
            check_weights(f"network.convolutions[{len(layers)}]", channels, outputs, kernel, kernel)
            layers.append(nn.Conv2d(channels, outputs, kernel, stride))
            channels, height, width = outputs, (height - kernel) // stride + 1, (width - kernel) // stride + 1
        self.width = plan.image_features or (_LARGE_FEATURES if large else _SMALL_FEATURES)
        check_weights(f"the layer after the convolutions of {space}", channels, height, width, self.width)
        super().__init__([*layers, nn.Linear(channels * height * width, self.width)])
        self._space = space

    def forward(self, images: Tensor) -> Tensor:
        *convolutions, linear = self
        planes = _pixels(self._space, images).contiguous(memory_format=torch.channels_last)  # Which is faster.
        for layer in convolutions:
            planes = layer(planes).relu()
        return torch.relu(linear(planes.flatten(1)))


class BuiltInEncoder(nn.Module):
    """The rows as they are, and then each image's features."""

    def __init__(self, space: Space, plan: TrunkPlan) -> None:
        super().__init__()
        encoders = [_Convolutions(part, plan) for part in space.parts if part.image]
        self.images, self.width = nn.ModuleList(encoders), space.size + sum(encoder.width for encoder in encoders)

    def forward(self, rows: Tensor, images: Sequence[Tensor]) -> Tensor:
        return torch.cat([rows, *(encoder(image) for encoder, image in zip(self.images, images, strict=True))], 1)


class CustomEncoder(nn.Module):
    """Gives the user's module the observation in its own structure, with every leaf as floats."""

    def __init__(self, space: Space, plan: TrunkPlan) -> None:
        super().__init__()
        self._space, self._name = space, str(plan.custom)
        try:
            module = find_callable(self._name)(_space_of_inputs(space), **json.loads(plan.custom_kwargs))
        except ImportError as error:
            raise UnfixableError(f"cannot import the network {self._name}: {error}") from None
        except Exception:
            raise self._failure("could not be made") from None
        if not isinstance(module, nn.Module):
            raise UnfixableError(f"the network {self._name} should be a torch.nn.Module; it is {type(module).__name__}")
        self.module = module
        with torch.no_grad():  # Which also gives lazy layers their shapes.
            images = [torch.zeros(2, *part.shape, dtype=torch.uint8) for part in space.parts if part.image]
            self.width = self.forward(torch.zeros(2, space.size), images).shape[1]
        for name, weight in module.named_parameters():
            if weight.requires_grad and weight.dtype != torch.float32:
                raise UnfixableError(f"the network {self._name} should learn in float32; {name} is {weight.dtype}")

    def forward(self, rows: Tensor, images: Sequence[Tensor]) -> Tensor:
        leaves, start, pictures = [], 0, iter(images)
        for part in self._space.parts:
            numbers, start = rows[:, start : start + part.size], start + part.size
            leaves.append(_pixels(part, next(pictures)) if part.image else numbers.reshape(-1, *_shape_of(part)))
        # Dropout and batch statistics are for gradient steps, and one row has no statistics.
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


def _shape_of(part: Space) -> tuple[int, ...]:
    return _planes(part) if part.image else (part.shape or (1,)) if part.kind == "Box" else (part.size,)


def _space_of_inputs(space: Space) -> object:
    from gymnasium import spaces

    def convert(node: nesting.Node) -> spaces.Space[object]:
        if isinstance(node, int):
            part = space.parts[node]
            low, high = (-np.inf, np.inf) if part.kind == "Box" and not part.image else (0, 1)
            return spaces.Box(low, high, _shape_of(part), np.float32)
        children = [convert(child) for child in node[2]]
        return spaces.Dict(list(zip(node[1], children, strict=True))) if node[0] == "Dict" else spaces.Tuple(children)

    return convert(space.node)
