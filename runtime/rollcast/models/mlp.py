"""The multilayer perceptron (MLP) that every built-in policy and critic is made of."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from rollcast.spec.network import Network


def run_layers(layers: Iterable[Callable[[Tensor], Tensor]], activation: str, features: Tensor) -> Tensor:
    """Runs linear layers on features `[B, inputs]`, with the activation between them and none after the last."""
    for index, layer in enumerate(layers):
        if index:
            features = features.tanh() if activation == "tanh" else features.relu()
        features = layer(features)
    return features


class MLP(nn.ModuleList):
    """Linear layers of the job's `network.hidden` widths, with its `network.activation` between them."""

    def __init__(
        self, inputs: int, network: "Network", outputs: int, last_gain: float | None, generator: torch.Generator
    ) -> None:
        """The weights start orthogonal, with `last_gain` for the last layer. With None they start small and uniform."""
        layers = [nn.Linear(*sizes) for sizes in pairwise([inputs, *network.hidden, outputs])]
        for layer in layers:
            if last_gain is None:
                for parameter in layer.parameters():
                    nn.init.uniform_(parameter, -(layer.in_features**-0.5), layer.in_features**-0.5, generator)
            else:
                nn.init.orthogonal_(layer.weight, last_gain if layer is layers[-1] else math.sqrt(2), generator)
                nn.init.zeros_(layer.bias)
        super().__init__(layers)
        self._activation = network.activation

    def forward(self, features: Tensor) -> Tensor:
        """From `[B, inputs]` to `[B, outputs]`."""
        return run_layers(self, self._activation, features)
