"""The Adam optimizer, with gradient clipping, the all-reduce between learners, and its state as named tensors.

It calls torch's function and not its class, whose first use imports the compiler and doubles a learner's start-up.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from rollcast.models.dist_context import SINGLE_LEARNER, DistContext

# The moments of a weight without a gradient, as behind a dead ReLU, decay into subnormal numbers and stay there.
# Intel CPUs compute with those many times slower. So moments that are too small to move a weight are set to zero.
_NEGLIGIBLE_MOMENT, _STEPS_BETWEEN_FLUSHES = 1e-25, 32


class Adam:
    """Optimizes one module. Its weights become views of one vector, so a step takes a few calls for any network."""

    def __init__(
        self, module: nn.Module, dist: DistContext = SINGLE_LEARNER, epsilon: float = 1e-5, weight_decay: float = 0
    ) -> None:
        self._parameters = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self._dist, self._epsilon, self._weight_decay = dist, epsilon, weight_decay
        self._weights = torch.cat([parameter.detach().reshape(-1) for parameter in self._parameters.values()])
        for name, view in self._views(self._weights).items():
            self._parameters[name].data = view
        self._addresses = [parameter.data_ptr() for parameter in self._parameters.values()]
        self._means, self._squares = torch.zeros_like(self._weights), torch.zeros_like(self._weights)
        self._steps = self._weights.new_zeros(())

    def parameters(self) -> list[nn.Parameter]:
        """Returns the weights that it trains."""
        return list(self._parameters.values())

    def state_dict(self) -> dict[str, Tensor]:
        """Returns the moments and the step count themselves, not copies: copy into them to restore the optimizer."""
        steps = dict.fromkeys(self._parameters, self._steps)
        parts = {"mean": self._views(self._means), "square": self._views(self._squares), "steps": steps}
        return {f"{part}.{name}": value for part, named in parts.items() for name, value in named.items()}

    def minimize(
        self, loss: Tensor, learning_rate: float, max_norm: float | None = None, batch_fraction: float = 1
    ) -> Tensor:
        """Takes one gradient step on `loss`, with the gradient's norm clipped to `max_norm`. Returns the norm before.

        With several learners, `loss` is a mean over this learner's rows, which are `batch_fraction` of the batch.
        """
        gradients = torch.autograd.grad(loss, list(self._parameters.values()), materialize_grads=True)
        return self.step(torch.cat([one.reshape(-1) for one in gradients]), learning_rate, max_norm, batch_fraction)

    def gradient_if_used(self, loss: Tensor) -> Tensor | None:
        """Returns the gradient for `step`, or None if the loss does not depend on these weights. The graph is kept."""
        parameters = self.parameters()
        gradients: Sequence[Tensor | None] = torch.autograd.grad(loss, parameters, retain_graph=True, allow_unused=True)
        if all(one is None for one in gradients):
            return None
        pairs = zip(parameters, gradients, strict=True)
        return torch.cat([(torch.zeros_like(weight) if one is None else one).reshape(-1) for weight, one in pairs])

    def step(
        self, gradient: Tensor, learning_rate: float, max_norm: float | None = None, batch_fraction: float = 1
    ) -> Tensor:
        """Like `minimize`, but takes the gradient of all the weights as one vector, which it overwrites."""
        if [parameter.data_ptr() for parameter in self._parameters.values()] != self._addresses:
            self._take_back_weights()
        if self._dist.world_size > 1:
            self._dist.all_reduce(gradient.mul_(batch_fraction))
        norm: Tensor = torch.linalg.vector_norm(gradient)
        if max_norm is not None:
            gradient.mul_((max_norm / (norm + 1e-6)).clamp_(max=1))
        if self._weight_decay:
            self._weights.mul_(1 - learning_rate * self._weight_decay)
        adam(
            [self._weights],
            [gradient],
            [self._means],
            [self._squares],
            [],
            [self._steps],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0,
            eps=self._epsilon,
            maximize=False,
        )
        if self._dist.device.type == "cpu" and int(self._steps) % _STEPS_BETWEEN_FLUSHES == 0:
            for moments in (self._means, self._squares):
                moments.masked_fill_(moments.abs() < _NEGLIGIBLE_MOMENT, 0)
        return norm

    def _take_back_weights(self) -> None:
        """A user's network can move its weights out of the vector, as `flatten_parameters()` does on a GPU."""
        for name, view in self._views(self._weights).items():
            self._parameters[name].data = view.copy_(self._parameters[name].detach())

    def _views(self, vector: Tensor) -> dict[str, Tensor]:
        parts = torch.split(vector, [parameter.numel() for parameter in self._parameters.values()])
        return {name: part.view(p.shape) for (name, p), part in zip(self._parameters.items(), parts, strict=True)}
