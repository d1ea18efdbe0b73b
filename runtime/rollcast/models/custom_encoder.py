"""The encoder that runs a user's `network.custom`."""

import json
import traceback
from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.envs import nesting
from rollcast.envs.spaces import Space
from rollcast.errors import UnfixableError, is_machine_failure
from rollcast.imports import find_callable
from rollcast.models.encoders import to_float_images
from rollcast.models.trunk_layout import image_shape
from rollcast.policies.weights import TrunkSpec


class CustomEncoder(nn.Module):
    """Wraps the user's `network.custom`, and gives it the observation in its own structure, with floats as leaves."""

    def __init__(self, space: Space, spec: TrunkSpec) -> None:
        super().__init__()
        self._space, self._name = space, str(spec.custom)
        try:
            module = find_callable(self._name)(_space_of_inputs(space), **json.loads(spec.custom_kwargs))
        except ImportError as error:
            raise UnfixableError(f"cannot import the network {self._name}: {error}") from None
        except Exception as error:
            self._fail("could not be made", error)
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
            leaf = to_float_images(part, next(remaining)) if part.image else numbers.reshape(-1, *_input_shape(part))
            leaves.append(leaf)
        # Dropout and batch statistics are for gradient steps, and a single row has no statistics.
        self.module.train(torch.is_grad_enabled() and rows.shape[0] > 1)
        try:
            features = self.module(nesting.assembled(self._space.node, leaves, choose=False))
        except Exception as error:
            self._fail("failed", error)
        if not isinstance(features, Tensor) or features.ndim != 2 or features.shape[0] != rows.shape[0]:
            found = f"the shape {tuple(features.shape)}" if isinstance(features, Tensor) else type(features).__name__
            raise UnfixableError(
                f"the network {self._name} should return a tensor with a row of features for each of the "
                f"{len(rows)} observations; it returned {found}"
            )
        return features.float()

    def _fail(self, what: str, error: Exception) -> NoReturn:
        if isinstance(error, UnfixableError) or is_machine_failure(error):
            raise error
        raise UnfixableError(f"the network {self._name} {what}:\n{traceback.format_exc().strip()}") from None


def _input_shape(part: Space) -> tuple[int, ...]:
    return image_shape(part) if part.image else (part.shape or (1,)) if part.kind == "Box" else (part.size,)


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
