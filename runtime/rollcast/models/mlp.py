"""The multilayer perceptron (MLP) that every built-in policy and critic is made of."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from rollcast.core.layered_mlp import LAYER_NORM_EPSILON

if TYPE_CHECKING:
    from rollcast.spec.network import Network

Layer = Callable[[Tensor], Tensor]
_ACTIVATIONS: dict[str, Layer] = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "elu": nn.functional.elu,
    "silu": nn.functional.silu,
}


def run_layers(layers: Iterable[Layer], activation: str, features: Tensor) -> Tensor:
    """Runs linear layers on features `[B, inputs]`, with the activation between them and none after the last."""
    for index, layer in enumerate(layers):
        features = layer(_ACTIVATIONS[activation](features) if index else features)
    return features


def fixed_layer(weight: Tensor, bias: Tensor, *norm: Tensor) -> Layer:
    """Returns the layer with a weight `[inputs, outputs]`, a bias, and perhaps a normalization's scale and shift."""
    width = bias.numel()

    def layer(features: Tensor) -> Tensor:
        features = torch.addmm(bias, features, weight)
        return nn.functional.layer_norm(features, [width], norm[0], norm[1], LAYER_NORM_EPSILON) if norm else features

    return layer


class _NormalizedLinear(nn.Linear):
    """A linear layer and its layer normalization."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.scale, self.shift = nn.Parameter(torch.ones(outputs)), nn.Parameter(torch.zeros(outputs))

    def forward(self, features: Tensor) -> Tensor:
        shape = [self.out_features]
        return nn.functional.layer_norm(super().forward(features), shape, self.scale, self.shift, LAYER_NORM_EPSILON)


class MLP(nn.ModuleList):
    """Linear layers of the job's `network.hidden` widths, with its `network.activation` between them."""

    def __init__(
        self, inputs: int, network: "Network", outputs: int, last_gain: float | None, generator: torch.Generator
    ) -> None:
        """The weights start orthogonal, with `last_gain` for the last layer. With None they start small and uniform."""
        *hidden, last = pairwise([inputs, *network.hidden, outputs])
        layers = [(_NormalizedLinear if network.layer_norm else nn.Linear)(*sizes) for sizes in hidden]
        layers.append(nn.Linear(*last))
        for layer in layers:
            if last_gain is None:
                for parameter in (layer.weight, layer.bias):
                    nn.init.uniform_(parameter, -(layer.in_features**-0.5), layer.in_features**-0.5, generator)
            else:
                nn.init.orthogonal_(layer.weight, last_gain if layer is layers[-1] else math.sqrt(2), generator)
                nn.init.zeros_(layer.bias)
        super().__init__(layers)
        self._activation = network.activation

    def forward(self, features: Tensor) -> Tensor:
        """From `[B, inputs]` to `[B, outputs]`."""
        return run_layers(self, self._activation, features)
