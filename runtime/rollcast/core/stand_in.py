"""The parts of `_native` that acting needs, in NumPy, for an installation without a compiler.

Its results agree with the core's apart from rounding, and they do depend on the CPU.
"""

from itertools import pairwise
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_quantiles = np.vectorize(lambda uniform: NormalDist().inv_cdf(float(uniform) + 2**-25), [np.float32])
_FUNCTIONS: list[Any] = [np.exp, np.log, np.tanh, lambda values: np.maximum(values, 0), _quantiles]


def apply(function: int, values: Array, results: Array, /) -> None:
    results[...] = _FUNCTIONS[function](values)


def mlp_forward(network: tuple[tuple[int, ...], bool, Array, Array, Array, Array], /) -> None:
    sizes, tanh, parameters, inputs, _, outputs = network
    for index, (rows, columns) in enumerate(pairwise(sizes)):
        if index:
            inputs = np.tanh(inputs) if tanh else np.maximum(inputs, 0)
        layer, parameters = parameters[: (rows + 1) * columns].reshape(-1, columns), parameters[(rows + 1) * columns :]
        inputs = inputs.dot(layer[:-1]) + layer[-1]
    outputs[...] = inputs


def sample(logits: Array, uniforms: Array, choices: Array, logs: Array, /) -> None:
    shifted = logits - logits.max(axis=1, keepdims=True)
    sums = np.exp(shifted).cumsum(axis=1, dtype=np.float64)
    choices[...] = (sums <= uniforms[:, None] * sums[:, -1:]).sum(axis=1)
    logs[...] = shifted[np.arange(len(logits)), choices] - np.log(sums[:, -1])
