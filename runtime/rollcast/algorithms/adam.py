"""Adam, with its state as named tensors.

It calls torch's function and not its class, whose first use imports the compiler and doubles a learner's start.
"""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam:
    def __init__(self, module: nn.Module) -> None:
        self._parameters = {name: p for name, p in module.named_parameters() if p.requires_grad}
        for parameter in self._parameters.values():
            parameter.data = parameter.data.contiguous()
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters.values()]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters.values()]
        self._steps = [torch.zeros(()) for _ in self._parameters]

    def tensors(self) -> dict[str, Tensor]:
        """The state itself, not a copy."""
        parts = {"mean": self._means, "square": self._squares, "steps": self._steps}
        return {f"{part}.{name}": parts[part][index] for part in parts for index, name in enumerate(self._parameters)}

    def descend(self, loss: Tensor, learning_rate: float, max_norm: float | None = None) -> None:
        parameters: list[Tensor] = list(self._parameters.values())
        gradients = list(torch.autograd.grad(loss, parameters, materialize_grads=True))
        # The fused kernel walks a weight and its gradient in memory order, and a convolution's may be channels last.
        gradients = [gradient.contiguous() for gradient in gradients]
        with torch.no_grad():
            if max_norm is not None:
                scale = (max_norm / (nn.utils.get_total_norm(gradients, foreach=True) + 1e-6)).clamp(max=1)
                gradients = [gradient * scale for gradient in gradients]
            adam(
                parameters,
                gradients,
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=learning_rate,
                weight_decay=0,
                eps=1e-5,
                maximize=False,
            )
