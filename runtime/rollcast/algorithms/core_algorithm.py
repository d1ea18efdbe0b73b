"""The base class of the algorithms that learn on the compiled core."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rollcast.algorithms.base import AlgorithmConfig, BaseAlgorithm, saved_array
from rollcast.core.layered_mlp import make_mlp
from rollcast.core.mlp import CoreMLP
from rollcast.core.networks import CoreAdam, CoreNetworks
from rollcast.envs.seeds import Purpose
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Arrays, Metrics, State, UpdateContext
from rollcast.policies.preprocessing import preprocess, preprocess_for_critic
from rollcast.spec.network import Network


class CoreObsBatch(NamedTuple):
    """A batch of B observations, like an `ObsBatch` but in NumPy."""

    rows: Array
    """`[B, obs]`, float32: flattened and normalized."""
    action_mask: Array | None = None
    """`[B, options]`, true where a discrete option is allowed. It is None if the environment has no masks."""
    critic_rows: Array | None = None
    """`[B, n]`: the inputs that only the critic has, if it has any."""

    @property
    def for_critic(self) -> Array:
        """`rows`, followed by any `critic_rows`."""
        return self.rows if self.critic_rows is None else np.concatenate([self.rows, self.critic_rows], axis=1)

    def select(self, chosen: Array) -> "CoreObsBatch":
        """Returns the rows with the indices `chosen`."""
        rows, mask, own = self
        return CoreObsBatch(
            rows.take(chosen, 0), None if mask is None else mask[chosen], None if own is None else own.take(chosen, 0)
        )

    def masked(self, scores: Array) -> Array:
        """Sets the logits or Q values `[B, options]` of the options that are not allowed to -inf, in place."""
        if self.action_mask is not None:
            scores[~self.action_mask] = -np.inf
        return scores


def mean(values: Array) -> float:
    """Returns the mean of a vector, in a third of the time that its own method takes."""
    return float(np.add.reduce(values)) / len(values)


class CoreAlgorithm(BaseAlgorithm):
    """A subclass builds its networks with `policy_mlp` and `critic_mlp`, and computes the gradient of its loss by hand.

    Its arrays have the same names as those of its counterpart in torch, so each can resume the other's checkpoint.
    """

    on_core = True
    networks: Sequence[CoreNetworks]
    """The networks that go into the policy file."""

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self._init_rng = self.rng(Purpose.WEIGHTS)

    def policy_mlp(self, outputs: int, last_gain: float | None = None) -> CoreMLP:
        """Returns a new MLP that takes the observation. `CoreMLP.initialize` explains `last_gain`."""
        return self._mlp(self.config.training.network, self.spaces.observation.size, outputs, last_gain)

    def critic_mlp(self, last_gain: float | None = None, actions: int = 0) -> CoreMLP:
        """Returns a new MLP from `CoreObsBatch.for_critic`, and then so many values of an action, to one value."""
        inputs = self.spaces.observation.size + self.spaces.critic_size + actions
        return self._mlp(self.config.training.network.for_critic(), inputs, 1, last_gain)

    def adam(self, networks: CoreNetworks, *, decay: bool = True) -> CoreAdam:
        """Returns an optimizer that sums its gradient over the job's learners."""
        all_reduce = self.dist.all_reduce_array if self.dist.world_size > 1 else None
        return CoreAdam(networks, all_reduce, *self.adam_settings(decay=decay))

    def extra_arrays(self) -> Mapping[str, Arrays]:
        """Returns views of the arrays beside `networks` that a checkpoint must hold, by the prefix of their names."""
        return {}

    def tensor(self, array: Array) -> Array:
        return array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)

    def obs_batch(self, packed: Array) -> CoreObsBatch:
        spaces, weights = self.spaces, self.normalizer.weights()
        rows, own = preprocess(spaces, weights, packed), preprocess_for_critic(spaces, weights, packed)
        return CoreObsBatch(rows, spaces.action_mask(packed), own)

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

    def _mlp(self, network: Network, inputs: int, outputs: int, last_gain: float | None) -> CoreMLP:
        mlp = make_mlp([inputs, *network.hidden, outputs], network.activation, layer_norm=network.layer_norm)
        return mlp.initialize(self._init_rng, last_gain)

    def _weights(self) -> Arrays:
        return {name: view for networks in self.networks for name, view in networks.views().items()}

    def _arrays(self) -> Arrays:
        groups = {"weights": self._weights(), **self.extra_arrays()}
        return {f"{prefix}.{name}": view for prefix, group in groups.items() for name, view in group.items()}

    def _to_numpy(self, scalars: list[Any]) -> Array:
        return np.array(scalars, float)

    def _weights_are_finite(self) -> bool:
        return all(np.isfinite(networks.parameters).all() for networks in self.networks)
