"""Acting with a built-in policy, in NumPy. `networks` has the same arithmetic in torch, for learning."""

import math
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np

from rollcast.algorithms.normalizers import standardize
from rollcast.envs.spaces import Array, Spaces

Arrays = dict[str, Array]


@dataclass(frozen=True)
class Snapshot:
    """One version of a policy, with its normalizer."""

    steps: int
    """The environment steps that it has learned from."""
    spaces: Spaces
    activation: str
    arrays: Arrays

    def for_acting(self) -> "Snapshot":
        arrays = {name: array for name, array in self.arrays.items() if not name.startswith("critic.")}
        return Snapshot(self.steps, self.spaces, self.activation, arrays)


def features(spaces: Spaces, normalizer: Arrays, observations: Array) -> Array:
    """A batch of observations as a network takes them."""
    rows = spaces.observation.flatten(observations)
    if "normalizer.mean" in normalizer:
        rows = standardize(rows, normalizer["normalizer.mean"], normalizer["normalizer.std"])
    return rows.astype(np.float32)


class Policy:
    """A trained policy. It needs neither torch nor Gymnasium."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.steps = snapshot.steps
        self.spaces = snapshot.spaces
        self._tanh = snapshot.activation == "tanh"
        # Copied: the last bits of a product depend on where in memory its factors lie.
        self._arrays = {name: array.copy() for name, array in snapshot.arrays.items()}
        self._actor, self._critic = self._layers("policy"), self._layers("critic")

    def act(self, observation: Any) -> Any:
        """The deterministic action, in the environment's own space."""
        outputs = self._forward(self._actor, self._batch_of(observation))
        return self.spaces.action.members(outputs.argmax(axis=1) if self.spaces.action.discrete else outputs)[0]

    def value(self, observation: Any) -> float:
        """The critic's output. With `normalize.rewards`, it is in units of the scaled reward."""
        return float(self._forward(self._critic, self._batch_of(observation))[0, 0])

    def sample(self, observations: Array, generator: np.random.Generator) -> tuple[Array, Array]:
        """Actions for a batch, before any clipping, and their log probabilities."""
        outputs = self._forward(self._actor, observations)
        if self.spaces.action.discrete:
            actions = (outputs + generator.gumbel(size=outputs.shape)).argmax(axis=1)
            outputs -= outputs.max(axis=1, keepdims=True)
            return actions, outputs[np.arange(len(actions)), actions] - np.log(np.exp(outputs).sum(axis=1))
        log_std, noise = self._arrays["log_std"], generator.standard_normal(outputs.shape, np.float32)
        log_densities = -0.5 * noise * noise - log_std - 0.5 * math.log(2 * math.pi)
        return outputs + noise * np.exp(log_std), log_densities.sum(axis=1)

    def _layers(self, network: str) -> list[tuple[Array, Array]]:
        names = takewhile(lambda name: f"{name}.bias" in self._arrays, (f"{network}.{index}" for index in count()))
        return [(self._arrays.pop(f"{name}.weight").T.copy(), self._arrays[f"{name}.bias"]) for name in names]

    def _forward(self, layers: list[tuple[Array, Array]], observations: Array) -> Array:
        rows = features(self.spaces, self._arrays, observations)
        for index, (weight, bias) in enumerate(layers):
            if index:
                rows = np.tanh(rows) if self._tanh else np.maximum(rows, 0)
            rows = rows @ weight + bias
        return rows

    def _batch_of(self, observation: Any) -> Array:
        space = self.spaces.observation
        array = np.asarray(observation, space.dtype)
        if array.shape != space.shape:
            raise ValueError(f"expected one observation in {space}; found the shape {array.shape}")
        return array[None]
