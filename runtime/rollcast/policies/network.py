"""A policy's networks for acting. The MLPs run on the compiled core, and any trunk in torch."""

from importlib import import_module
from itertools import count, takewhile
from typing import TYPE_CHECKING

import numpy as np

from rollcast.core.layered_mlp import mlp_from_layers
from rollcast.core.mlp import CoreMLP
from rollcast.envs.spaces import Array
from rollcast.extras import require
from rollcast.imports import without_users_folders
from rollcast.policies.preprocessing import preprocess
from rollcast.policies.weights import PolicyWeights, strip_prefix

if TYPE_CHECKING:
    from rollcast.models.trunk import InferenceTrunk

TRUNK_MODULE = "rollcast.models.trunk"
"""It imports torch, so it is imported only for a policy that has a trunk."""
_PARTS = ("weight", "bias", "scale", "shift")


class InferenceNetwork:
    """One version of one policy's networks, from packed observations to the outputs that an action head takes."""

    def __init__(self, weights: PolicyWeights, group: int = 0) -> None:
        self.spec, arrays = weights.spec, weights.arrays[group]
        self.spaces = self.spec.env_spec.groups[group].spaces
        self.arrays = {name: array for name, array in arrays.items() if not name.startswith("trunk.")}
        """The arrays that are neither in `mlps` nor in the trunk: the normalizer, and `log_std`."""
        self.mlps = {name: self._take_layers(name) for name in ("policy", "critic", "critic2")}
        """Each layer's weight `[inputs, outputs]` and bias, and any scale and shift. An absent MLP has no layers."""
        self._on_core: dict[str, CoreMLP] = {}
        self.trunk: InferenceTrunk | None = None
        if self.spec.trunk.is_needed_for(self.spaces):
            require("train", "torch")
            with without_users_folders():
                module = import_module(TRUNK_MODULE)
            self.trunk = module.InferenceTrunk(self.spaces, self.spec.trunk, strip_prefix("trunk.", arrays))

    def reset(self) -> None:
        """Undoes whatever a user's network has changed in itself while acting."""
        if self.trunk:
            self.trunk.reset()

    def forward(self, packed: Array, recurrent_state: Array | None = None) -> tuple[Array, Array | None]:
        """From packed observations `[B, ...]`, returns the outputs `[B, outputs]` and the next recurrent state.

        The recurrent state is `[B, recurrent_size]`, or None for a policy without an LSTM.
        """
        features, recurrent_state = self.encode(packed, recurrent_state)
        return self.head_inputs(packed, self.mlp("policy", features)), recurrent_state

    def encode(self, packed: Array, recurrent_state: Array | None) -> tuple[Array, Array | None]:
        """Returns the features `[B, features]` that the MLPs take, and the next recurrent state."""
        rows = preprocess(self.spaces, self.arrays, packed)
        if self.trunk is None:
            return rows, None
        return self.trunk.step(rows, self.spaces.images(packed), recurrent_state)

    def mlp(self, name: str, features: Array) -> Array:
        """Runs one of `mlps` on features `[B, features]`."""
        if name not in self._on_core:
            if not (layers := self.mlps[name]):
                raise ValueError(f"the policy has no MLP named {name}")
            self._on_core[name] = mlp_from_layers(layers, self.spec.activation)
        return self._on_core[name].infer(np.ascontiguousarray(features, np.float32))

    def head_inputs(self, packed: Array, outputs: Array) -> Array:
        """Completes the policy MLP's outputs: masked actions get -inf, and any `log_std` is appended to each row."""
        if (allowed := self.spaces.action_mask(packed)) is not None:
            outputs[:, : allowed.shape[1]][~allowed] = -np.inf
        if "log_std" in self.arrays:
            outputs = np.concatenate([outputs, self.arrays["log_std"][None].repeat(len(outputs), axis=0)], axis=1)
        return outputs

    def _take_layers(self, mlp: str) -> list[tuple[Array, ...]]:
        names = takewhile(lambda name: f"{name}.bias" in self.arrays, (f"{mlp}.{index}" for index in count()))
        return [
            tuple(self.arrays.pop(f"{name}.{part}").T for part in _PARTS[: 4 if f"{name}.scale" in self.arrays else 2])
            for name in names
        ]


def inference_networks(weights: PolicyWeights) -> dict[int, InferenceNetwork]:
    """Returns the network of each policy that `weights` has arrays for, by the policy's number."""
    return {group: InferenceNetwork(weights, group) for group, arrays in enumerate(weights.arrays) if arrays}
