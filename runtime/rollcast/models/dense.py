"""An MLP's forward and backward pass on the CPU, as one step of autograd.

It works in place, has a faster tanh than torch's, and has no second derivative.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# With AVX2, NumPy's tanh takes more than twice as long as a power of 2 and four plain passes. With AVX-512 it is fast.
_SLOW_TANH = torch.backends.cpu.get_cpu_capability() == "AVX2"
_MIN_SIZE_FOR_OWN_TANH = 8192
_FEW_COLUMNS = 16


class Dense(torch.autograd.Function):
    """The autograd function behind `MLP.forward`."""

    @staticmethod
    def forward(context: Any, tanh: bool, rows: Tensor, *parameters: Tensor) -> Tensor:
        """`rows` is `[B, inputs]`, and `parameters` are each layer's weight and bias. Without `tanh` it uses ReLU."""
        weights, inputs = parameters[::2], list[Tensor]()
        for weight, bias in zip(weights, parameters[1::2], strict=True):
            if inputs and tanh:
                _tanh(rows)
            elif inputs:
                rows.relu_()
            inputs.append(rows)
            rows = nn.functional.linear(rows, weight, bias)
        context.tanh = tanh
        context.save_for_backward(*inputs, *weights)
        return rows

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        [gradient], saved, needed = outer, context.saved_tensors, context.needs_input_grad
        inputs, weights = saved[: len(saved) // 2], saved[len(saved) // 2 :]
        if any(needed[2:]):
            return None, *_gradients(context.tanh, inputs, weights, gradient, needed[1:])
        # Behind the minimum of two critics, each has a gradient for about half of the rows. The rest are skipped.
        nonzero = gradient.any(1).nonzero().squeeze(1)
        kept = [rows.index_select(0, nonzero) for rows in inputs]
        inner, *others = _gradients(context.tanh, kept, weights, gradient.index_select(0, nonzero), needed[1:])
        assert inner is not None
        return None, torch.zeros_like(inputs[0]).index_copy_(0, nonzero, inner), *others


def _tanh(rows: Tensor) -> None:
    array = rows.numpy()
    if not _SLOW_TANH or array.size < _MIN_SIZE_FOR_OWN_TANH:
        np.tanh(array, out=array)
        return
    # This computes 1 - 2 / (1 + e^2x), which is within 2e-7 of tanh.
    array *= 2 / math.log(2)
    rows.exp2_()
    array += 1
    np.subtract(1, np.divide(2, array, out=array), out=array)


def _gradients(
    tanh: bool, inputs: Sequence[Tensor], weights: Sequence[Tensor], gradient: Tensor, needed: Sequence[bool]
) -> list[Tensor | None]:
    """Returns the gradient of the input rows, and then of each layer's weight and bias, where `needed` asks for it."""
    gradients: list[Tensor | None] = [None] * len(needed)
    for index in reversed(range(len(weights))):
        rows, weight, place = inputs[index], weights[index], 1 + 2 * index
        if needed[place] or needed[place + 1]:
            # BLAS is several times slower at a product with few columns than at its transpose.
            narrow = rows.shape[1] < _FEW_COLUMNS <= gradient.shape[1]
            gradients[place] = rows.t().mm(gradient).t().contiguous() if narrow else gradient.t().mm(rows)
            gradients[place + 1] = gradient.sum(0)
        if index:
            gradient = gradient.mm(weight)
            if tanh:
                torch.ops.aten.tanh_backward.grad_input(gradient, rows, grad_input=gradient)
            else:
                torch.ops.aten.threshold_backward.grad_input(gradient, rows, 0, grad_input=gradient)
        elif needed[0]:
            gradients[0] = gradient.mm(weight)
    return gradients
