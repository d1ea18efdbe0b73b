"""MLPs with ELU, SiLU or layer normalization. The core runs each linear layer, and exact NumPy what lies between."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from rollcast.core.functions import Array, exp, tanh
from rollcast.core.mlp import CoreMLP, Pairs

LAYER_NORM_EPSILON = 1e-5


def make_mlp(sizes: Sequence[int], activation: str, *, layer_norm: bool = False) -> CoreMLP:
    """Returns the quickest kind of MLP that has these settings. Its weights are 0."""
    if activation in ("tanh", "relu") and not layer_norm:
        return CoreMLP(sizes, activation)
    return LayeredMLP(sizes, activation, layer_norm=layer_norm)


def mlp_from_layers(layers: Sequence[tuple[Array, ...]], activation: str) -> CoreMLP:
    """Copies each layer's weight `[inputs, outputs]` and bias, and then any scale and shift of its normalization."""
    sizes = [len(layers[0][0]), *(len(layer[1]) for layer in layers)]
    mlp = make_mlp(sizes, activation, layer_norm=len(layers[0]) > 2)
    arrays = chain(*(layer[:2] for layer in layers), *(layer[2:] for layer in layers))
    for view, array in zip(mlp.views(mlp.parameters).values(), arrays, strict=True):
        view.T[...] = array
    return mlp


class _Layer(NamedTuple):
    """What the backward pass needs of one layer. The arrays are `[B, outputs]`, and None where a step is absent."""

    linear: CoreMLP
    standardized: Array | None
    inverse_std: Array | None
    slopes: Array | None
    """The derivative of the activation."""


class LayeredMLP(CoreMLP):
    """Its vector of parameters has every linear layer, and then the scale and shift of each hidden layer."""

    def __init__(self, sizes: Sequence[int], activation: str, *, layer_norm: bool) -> None:
        super().__init__(sizes, activation)
        self._activation, self._layer_norm, self._linear_size = activation, layer_norm, len(self.parameters)
        norms = [np.repeat(np.float32([1, 0]), width) for width in sizes[1:-1] if layer_norm]  # type: ignore[arg-type]
        self.parameters = np.concatenate([self.parameters, *norms])
        self._layers: list[_Layer] = []

    def views(self, vector: Array) -> dict[str, Array]:
        named = super().views(vector)
        for index in range(len(self.sizes) - 2 if self._layer_norm else 0):
            named[f"{index}.scale"], named[f"{index}.shift"] = self._norm(vector, index)
        return named

    def infer(self, inputs: Array) -> Array:
        return self._run(inputs)[0]

    @staticmethod
    def forward_all(pairs: Pairs) -> list[Array]:
        results = []
        for mlp, inputs in pairs:
            outputs, mlp._layers = mlp._run(inputs)
            results.append(outputs)
        return results

    @staticmethod
    def backward_all(pairs: Pairs, *, of_inputs: bool) -> list[Array]:
        return [mlp._run_backward(outer, of_inputs=of_inputs) for mlp, outer in pairs]

    def _norm(self, vector: Array, index: int) -> Array:
        """Returns `[2, width]`: the part of a vector that has one hidden layer's scale and shift."""
        start = self._linear_size + 2 * sum(self.sizes[1 : index + 1])
        return vector[start : start + 2 * self.sizes[index + 1]].reshape(2, -1)

    def _run(self, values: Array) -> tuple[Array, list[_Layer]]:
        layers, end = [], 0
        for index, sizes in enumerate(pairwise(self.sizes)):
            span = slice(end, end := end + (sizes[0] + 1) * sizes[1])
            linear = CoreMLP(sizes, "relu", self.parameters[span])
            linear.gradient = None if self.gradient is None else self.gradient[span]
            [values] = CoreMLP.forward_all([(linear, values)])
            standardized = inverse_std = slopes = None
            if index < len(self.sizes) - 2:
                if self._layer_norm:
                    centred, (scale, shift) = values - _row_means(values), self._norm(self.parameters, index)
                    inverse_std = 1 / np.sqrt(_row_means(centred * centred) + LAYER_NORM_EPSILON)
                    values = (standardized := centred * inverse_std) * scale + shift
                values, slopes = _activate(self._activation, values)
            layers.append(_Layer(linear, standardized, inverse_std, slopes))
        return values, layers

    def _run_backward(self, outer: Array, *, of_inputs: bool) -> Array:
        for index, (linear, standardized, inverse_std, slopes) in reversed(list(enumerate(self._layers))):
            if slopes is not None:
                outer = outer * slopes
            if standardized is not None:
                if self.gradient is not None and not of_inputs:
                    self._norm(self.gradient, index)[:] = np.add.reduce(outer * standardized), np.add.reduce(outer)
                outer = outer * self._norm(self.parameters, index)[0]
                outer = (outer - _row_means(outer) - standardized * _row_means(outer * standardized)) * inverse_std
            if not of_inputs:
                CoreMLP.backward_all([(linear, outer)], of_inputs=False)
            if index or of_inputs:
                [outer] = CoreMLP.backward_all([(linear, outer)], of_inputs=True)
        return outer


def _row_means(values: Array) -> Array:
    return np.asarray(np.add.reduce(values, axis=1, keepdims=True) / values.shape[1])


def _activate(activation: str, values: Array) -> tuple[Array, Array]:
    """Returns the activation of each value, and its derivative."""
    if activation == "relu":
        return np.maximum(values, 0), values > 0
    if activation == "tanh":
        return (results := tanh(values)), 1 - results * results
    if activation == "elu":
        slopes = exp(np.minimum(values, 0))
        return np.where(values > 0, values, slopes - 1), slopes
    sigmoids = 0.5 + 0.5 * tanh(0.5 * values)
    return (results := values * sigmoids), sigmoids + results * (1 - sigmoids)
