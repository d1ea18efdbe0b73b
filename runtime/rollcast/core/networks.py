"""Several MLPs that learn together on the core, and their optimizer. Their arrays have the names that torch's have."""

import copy
import math
from collections.abc import Callable, Mapping

import numpy as np

from rollcast.core.functions import Array, native
from rollcast.core.mlp import CoreMLP


class CoreVector:
    """Parameters that belong to no MLP, such as a policy's log standard deviations."""

    def __init__(self, size: int, value: float) -> None:
        self.parameters = np.full(size, value, np.float32)
        self.gradient: Array = np.zeros(size, np.float32)


class CoreNetworks:
    """Moves the parameters of some parts into one vector, and their gradients into another."""

    def __init__(self, parts: Mapping[str, CoreMLP | CoreVector | None]) -> None:
        """Parts that are None are left out."""
        self.parts = {name: part for name, part in parts.items() if part is not None}
        self.mlps = [part for part in self.parts.values() if isinstance(part, CoreMLP)]
        self.parameters = np.concatenate([part.parameters for part in self.parts.values()])
        self.gradient = np.zeros(len(self.parameters), np.float32)
        for name, span in self._spans().items():
            self.parts[name].parameters, self.parts[name].gradient = self.parameters[span], self.gradient[span]

    def views(self, vector: Array | None = None) -> dict[str, Array]:
        """Returns views of `parameters`, or of another vector like it, by their names in a `state_dict`."""
        vector, named = self.parameters if vector is None else vector, dict[str, Array]()
        for name, span in self._spans().items():
            if isinstance(part := self.parts[name], CoreMLP):
                named |= {f"{name}.{key}": view for key, view in part.views(vector[span]).items()}
            else:
                named[name] = vector[span]
        return named

    def copy(self) -> "CoreNetworks":
        """Returns networks with the same weights in memory of their own, for use as target networks."""
        return CoreNetworks({name: copy.deepcopy(part) for name, part in self.parts.items()})

    def follow(self, online: "CoreNetworks", tau: float = 1) -> None:
        """Moves each weight the fraction `tau` of the way to that of `online` (Polyak averaging)."""
        native.lerp(self.parameters, online.parameters, tau)

    def _spans(self) -> dict[str, slice]:
        ends = np.cumsum([len(part.parameters) for part in self.parts.values()]).tolist()
        return {name: slice(start, end) for name, start, end in zip(self.parts, [0, *ends], ends, strict=False)}


class CoreAdam:
    """The Adam optimizer with gradient clipping, like `rollcast.models.optimizer.Adam`."""

    def __init__(
        self,
        networks: CoreNetworks,
        all_reduce: Callable[[Array], Array] | None = None,
        epsilon: float = 1e-5,
        weight_decay: float = 0,
    ) -> None:
        """With several learners, `all_reduce` returns an array's sum over them."""
        self._networks, self._all_reduce = networks, all_reduce
        self._epsilon, self._weight_decay = epsilon, weight_decay
        self._means, self._squares = np.zeros((2, len(networks.parameters)), np.float32)
        self._steps = np.zeros((), np.float32)

    def views(self) -> dict[str, Array]:
        """Returns the moments and the step count themselves, not copies: copy into them to restore the optimizer."""
        means, squares = self._networks.views(self._means), self._networks.views(self._squares)
        parts = {"mean": means, "square": squares, "steps": dict.fromkeys(means, self._steps)}
        return {f"{part}.{name}": value for part, named in parts.items() for name, value in named.items()}

    def step(self, learning_rate: float, max_norm: float | None = None, batch_fraction: float = 1) -> float:
        """Takes one step along the networks' gradient, whose rows are `batch_fraction` of all learners' rows.

        Returns the norm of the gradient before it was clipped.
        """
        weights, gradient = self._networks.parameters, self._networks.gradient
        if self._all_reduce:
            gradient = self._all_reduce(gradient * float(batch_fraction))
        self._steps[()] = steps = int(self._steps) + 1
        limit = math.inf if max_norm is None else max_norm
        if self._weight_decay:
            weights *= 1 - learning_rate * self._weight_decay
        return native.adam(weights, gradient, self._means, self._squares, steps, learning_rate, self._epsilon, limit)
