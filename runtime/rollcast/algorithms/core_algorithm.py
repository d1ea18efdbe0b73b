"""The base class of the algorithms that learn on the compiled core."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rollcast.algorithms.base import AlgorithmConfig, BaseAlgorithm, saved_array
from rollcast.core.mlp import CoreMLP
from rollcast.core.networks import CoreAdam, CoreNetworks
from rollcast.envs.seeds import Purpose
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Arrays, Metrics, State, UpdateContext
from rollcast.policies.preprocessing import preprocess


class CoreObsBatch(NamedTuple):
    """A batch of B observations, like an `ObsBatch` but in NumPy."""

    rows: Array
    """`[B, obs]`, float32: flattened and normalized."""
    action_mask: Array | None = None
    """`[B, options]`, true where a discrete option is allowed. It is None if the environment has no masks."""

    def select(self, chosen: Array) -> "CoreObsBatch":
        """Returns the rows with the indices `chosen`."""
        return CoreObsBatch(self.rows.take(chosen, 0), None if self.action_mask is None else self.action_mask[chosen])

    def masked(self, scores: Array) -> Array:
        """Sets the logits or Q values `[B, options]` of the options that are not allowed to -inf, in place."""
        if self.action_mask is not None:
            scores[~self.action_mask] = -np.inf
        return scores


def mean(values: Array) -> float:
    """Returns the mean of a vector, in a third of the time that its own method takes."""
    return float(np.add.reduce(values)) / len(values)


class CoreAlgorithm(BaseAlgorithm):
    """A subclass builds its networks with `mlp`, and computes the gradient of its loss by hand.

    Its arrays have the same names as those of its counterpart in torch, so each can resume the other's checkpoint.
    """

    on_core = True
    networks: Sequence[CoreNetworks]
    """The networks that go into the policy file."""

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self._init_rng = self.rng(Purpose.WEIGHTS)

    def mlp(self, inputs: int, outputs: int, last_gain: float | None = None) -> CoreMLP:
        """Returns a new MLP of the job's shape. `CoreMLP.initialize` explains `last_gain`."""
        network = self.config.training.network
        return CoreMLP([inputs, *network.hidden, outputs], network.activation).initialize(self._init_rng, last_gain)

    def adam(self, networks: CoreNetworks) -> CoreAdam:
        """Returns an optimizer that sums its gradient over the job's learners."""
        return CoreAdam(networks, self.dist.all_reduce_array if self.dist.world_size > 1 else None)

    def extra_arrays(self) -> Mapping[str, Arrays]:
        """Returns views of the arrays beside `networks` that a checkpoint must hold, by the prefix of their names."""
        return {}

    def tensor(self, array: Array) -> Array:
        return array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)

    def obs_batch(self, packed: Array) -> CoreObsBatch:
        return CoreObsBatch(preprocess(self.spaces, self.normalizer.weights(), packed), self.spaces.action_mask(packed))

    def update(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        with np.errstate(all="ignore"):  # A loss that overflows ends the job, with a better message than NumPy's.
            return super().update(trajectories, context)

    def weights(self) -> Arrays:
        return {name: view.copy() for name, view in self._weights().items()} | self.normalizer.weights()

    def load_weights(self, weights: Arrays, steps: int) -> None:
        for name, view in self._weights().items():
            view[...] = weights[name]
        self.normalizer.load_weights(weights, steps)

    def state_dict(self) -> State:
        return State(arrays={name: view.copy() for name, view in self._arrays().items()} | super().state_dict().arrays)

    def load_state_dict(self, state: State) -> None:
        for name, view in self._arrays().items():
            view[...] = saved_array(state, name, view.shape)
        super().load_state_dict(state)

    def _weights(self) -> Arrays:
        return {name: view for networks in self.networks for name, view in networks.views().items()}

    def _arrays(self) -> Arrays:
        groups = {"weights": self._weights(), **self.extra_arrays()}
        return {f"{prefix}.{name}": view for prefix, group in groups.items() for name, view in group.items()}

    def _to_numpy(self, scalars: list[Any]) -> Array:
        return np.array(scalars, float)

    def _weights_are_finite(self) -> bool:
        return all(np.isfinite(networks.parameters).all() for networks in self.networks)
