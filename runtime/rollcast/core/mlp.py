"""An MLP on the core: its forward and backward pass, and its initial weights."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from rollcast.core.functions import Array, matmul, native, normal

_BLOCK = 32
Pairs = Sequence[tuple[Any, Array]]
"""Some MLPs of one class, each with an array."""


class CoreMLP:
    """Linear layers with tanh or ReLU between them. Its parameters and their gradient are one vector each."""

    def __init__(self, sizes: Sequence[int], activation: str, parameters: Array | None = None) -> None:
        """`sizes` are the widths from the input to the output. Without `parameters`, the weights start at 0."""
        self.sizes, self._tanh = tuple(sizes), activation == "tanh"
        count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        self.parameters = np.zeros(count, np.float32) if parameters is None else parameters
        self.gradient: Array | None = None
        """Where `backward` writes. `CoreNetworks` sets it."""
        self._width = sum(sizes[1:-1])
        self._inputs = self._hidden = self._scratch = np.empty(0, np.float32)

    def views(self, vector: Array) -> dict[str, Array]:
        """Names the parts of a vector like `parameters`, as torch does. A weight is a transposed view."""
        named, start = dict[str, Array](), 0
        for index, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            layer, start = vector[start : start + (inputs + 1) * outputs], start + (inputs + 1) * outputs
            named |= {f"{index}.weight": layer[:-outputs].reshape(inputs, outputs).T, f"{index}.bias": layer[-outputs:]}
        return named

    def initialize(self, rng: np.random.Generator, last_gain: float | None) -> "CoreMLP":
        """Makes the weights orthogonal, with `last_gain` for the last layer, or with None small and uniform."""
        views = self.views(self.parameters)
        for index, inputs in enumerate(self.sizes[:-1]):
            weight, bias = views[f"{index}.weight"], views[f"{index}.bias"]
            if last_gain is None:
                for array in (weight, bias):
                    array[...] = (2 * rng.random(array.shape, np.float32) - 1) / math.sqrt(inputs)
            else:
                gain = last_gain if index == len(self.sizes) - 2 else math.sqrt(2)
                weight[...] = gain * _orthogonal(rng, *weight.shape)
        return self

    def infer(self, inputs: Array) -> Array:
        """From float32 `[B, inputs]` to `[B, outputs]`. It keeps nothing, so several threads can call it at once."""
        rows = len(inputs)
        hidden, outputs = np.empty(rows * self._width, np.float32), np.empty((rows, self.sizes[-1]), np.float32)
        native.mlp_forward((self.sizes, self._tanh, self.parameters, inputs, hidden, outputs))
        return outputs

    @staticmethod
    def forward_all(pairs: Pairs) -> list[Array]:
        """Carries out `forward`."""
        calls = [mlp._forward_call(inputs) for mlp, inputs in pairs]
        native.mlp_forward(*calls)
        return [call[-1] for call in calls]

    @staticmethod
    def backward_all(pairs: Pairs, *, of_inputs: bool) -> list[Array]:
        """Carries out `backward`, or with `of_inputs` `input_gradients`."""
        if not of_inputs:
            native.mlp_backward(*[mlp._backward_call(outer, mlp.gradient, None) for mlp, outer in pairs])
            return []
        calls = [mlp._backward_call(outer, None, np.empty_like(mlp._inputs)) for mlp, outer in pairs]
        native.mlp_backward(*calls)
        return [call[-1] for call in calls]

    def _forward_call(self, inputs: Array) -> Any:
        rows = len(inputs)
        if len(self._hidden) != rows * self._width:
            self._hidden = np.empty(rows * self._width, np.float32)
        self._inputs, outputs = inputs, np.empty((rows, self.sizes[-1]), np.float32)
        return self.sizes, self._tanh, self.parameters, inputs, self._hidden, outputs

    def _backward_call(self, outer: Array, own: Array | None, inner: Array | None) -> Any:
        if len(self._scratch) != len(self._hidden):
            self._scratch = np.empty_like(self._hidden)
        return self.sizes, self._tanh, self.parameters, self._inputs, self._hidden, outer, self._scratch, own, inner


def forward(*pairs: tuple[CoreMLP, Array]) -> list[Array]:
    """Runs up to four MLPs side by side, each on its inputs `[B, inputs]`, and returns their outputs `[B, outputs]`.

    Each MLP keeps what `backward` needs, until it is given here again.
    """
    return pairs[0][0].forward_all(pairs)


def backward(*pairs: tuple[CoreMLP, Array]) -> None:
    """Takes MLPs with the loss's gradient for their last outputs, and writes the gradients of their parameters."""
    pairs[0][0].backward_all(pairs, of_inputs=False)


def input_gradients(*pairs: tuple[CoreMLP, Array]) -> list[Array]:
    """Like `backward`, but returns the gradient `[B, inputs]` of each MLP's inputs, and computes no other."""
    return pairs[0][0].backward_all(pairs, of_inputs=True)


def _orthogonal(rng: np.random.Generator, rows: int, columns: int) -> Array:
    """Returns a random matrix whose shorter axis is orthonormal, by block Gram-Schmidt. LAPACK's QR differs by CPU."""
    matrix = normal(rng, (min(rows, columns), max(rows, columns)))
    for start in range(0, len(matrix), _BLOCK):
        done, block = matrix[:start], matrix[start : start + _BLOCK]
        for _ in range(2):  # The second pass removes what rounding has left of the earlier rows.
            if start:
                block -= matmul(matmul(block, done.T), done)
            for index, row in enumerate(block):
                row /= math.sqrt(np.add.reduce(row * row))
                block[index + 1 :] -= np.add.reduce(block[index + 1 :] * row, axis=1, keepdims=True) * row
    return matrix if rows <= columns else matrix.T
