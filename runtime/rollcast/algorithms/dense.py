"""A stack of dense layers on the CPU, as one step of autograd.

It works in place, and leaves tanh to NumPy, whose kernel is several times faster than torch's. It has no second
derivative.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Dense(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tanh: bool, rows: Tensor, *parameters: Tensor) -> Tensor:
        """`parameters` are each layer's weight and bias. Between layers comes tanh, or else ReLU."""
        weights, inputs = parameters[::2], list[Tensor]()
        for weight, bias in zip(weights, parameters[1::2], strict=True):
            if inputs and tanh:
                np.tanh(rows.numpy(), out=rows.numpy())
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
        layers = len(saved) // 2
        gradients: list[Tensor | None] = [None] * len(needed)
        for index in reversed(range(layers)):
            rows, weight, place = saved[index], saved[layers + index], 2 + 2 * index
            if needed[place] or needed[place + 1]:
                gradients[place : place + 2] = gradient.t().mm(rows), gradient.sum(0)
            if index:
                gradient = gradient.mm(weight)
                if context.tanh:
                    torch.ops.aten.tanh_backward.grad_input(gradient, rows, grad_input=gradient)
                else:
                    np.multiply(gradient.numpy(), rows.numpy() > 0, out=gradient.numpy())
            elif needed[1]:
                gradients[1] = gradient.mm(weight)
        return tuple(gradients)
