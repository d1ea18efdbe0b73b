"""The base classes of the algorithms that learn with torch."""

import random
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.algorithms.base import AlgorithmConfig, BaseAlgorithm, saved_array
from rollcast.algorithms.on_policy import OnPolicyAlgorithm
from rollcast.algorithms.sequences import split_sequences
from rollcast.envs.seeds import Purpose
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Arrays, Metrics, State, UpdateContext
from rollcast.models.devices import nondeterministic_operations, seed_torch, to_numpy
from rollcast.models.network_attributes import NO_CHANGES
from rollcast.models.networks import ActorCritic
from rollcast.models.obs_batch import ObsBatch, Sequences
from rollcast.models.optimizer import Adam
from rollcast.models.target_network import TargetNetwork
from rollcast.models.trunk import Trunk, is_repeatable
from rollcast.models.trunk_layout import trunk_spec_of
from rollcast.policies.preprocessing import preprocess, preprocess_for_critic
from rollcast.policies.weights import ATTRIBUTES
from rollcast.spec.algorithm_bases import OnPolicySettings

Loss = tuple[Tensor, dict[str, Tensor]]
"""A mean over a batch that is to be minimized, and the step's metrics. A metric may also be a plain number."""
TensorGroups = Mapping[str, Mapping[str, Tensor]]
"""Several `state_dict`s, by the prefix that each has in a checkpoint."""


class TorchAlgorithm(BaseAlgorithm):
    """A subclass builds `networks` in its constructor, and names its other tensors in `extra_tensors`."""

    on_core = False
    networks: nn.Module
    """The networks that go into the policy file."""

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        torch.set_num_threads(config.training.threads)
        self.init_generator = torch.Generator().manual_seed(int(self.rng(Purpose.WEIGHTS).integers(2**63)))
        """Draws the initial weights."""
        self.added_optimizers: dict[str, Adam] = {}
        """They train what a user's subclass has added, and have the names of its attributes."""
        network = config.training.network
        if network.custom and not is_repeatable(self.spaces, trunk_spec_of(network)):
            self.not_reproducible = (
                f"the network {network.custom.name} computes something else each time that it is built with the same "
                "seed. Draw its random numbers from the global generators, and keep its state in its own attributes"
            )

    def extra_tensors(self) -> TensorGroups:
        """Returns the tensors beside `networks` that a checkpoint must hold, such as optimizers and target networks.

        They must be the tensors themselves, because `load_state_dict` copies into them.
        """
        return {}

    def adam(self, module: nn.Module, *, decay: bool = True) -> Adam:
        """Returns an optimizer that sums its gradient over the job's learners."""
        return Adam(module, self.dist, *self.adam_settings(decay=decay))

    def minimize(
        self, optimizer: Adam, result: Loss, learning_rate: float, max_norm: float | None, batch_fraction: float
    ) -> dict[str, Tensor]:
        """Takes one gradient step on what a loss method has returned. Returns its metrics, and the gradient's norm."""
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise TypeError("a loss method should return the loss and a dict of metrics")
        loss, metrics = result
        gradients = [(added, added.gradient_if_used(loss)) for added in self.added_optimizers.values()]
        found = {str(name): torch.as_tensor(value).detach().to(loss).reshape(()) for name, value in metrics.items()}
        found["gradientNorm"] = optimizer.minimize(loss, learning_rate, max_norm, batch_fraction)
        for added, gradient in gradients:
            if gradient is not None:
                added.step(gradient, learning_rate, max_norm, batch_fraction)
        return found

    def update(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        user_network = self.config.training.network.custom
        if user_network or self.settings.user_class:  # It may draw from the global generators, as dropout does.
            seed = self.rng(Purpose.GLOBAL_GENERATORS, 2, context.update).integers(2**63)
            self.seed_global_generators(int(seed) + self.dist.rank)
        with nondeterministic_operations(self.dist.device) as operations:
            metrics = super().update(trajectories, context)
        if operations and not self.not_reproducible:
            self.not_reproducible = f"the update uses {operations[0]}, which has no deterministic kernel on a GPU"
        if user_network and self.dist.world_size > 1:  # Its batch statistics have followed each learner's own rows.
            for tensor in self._tensors().values():
                self.dist.broadcast(tensor)
            for trunk in self._user_trunks().values():
                trunk.restore_attributes(self.dist.broadcast_bytes(trunk.changed_attributes()))
        return metrics

    def weights(self) -> Arrays:
        weights = {name: to_numpy(tensor).copy() for name, tensor in self.networks.state_dict().items()}
        if (trunk := self._user_trunks().get("weights")) and len(attributes := trunk.changed_attributes()):
            weights[f"trunk.{ATTRIBUTES}"] = attributes
        return weights | self.normalizer.weights()

    def load_weights(self, weights: Arrays, steps: int) -> None:
        self.networks.load_state_dict({name: torch.tensor(weights[name]) for name in self.networks.state_dict()})
        self.normalizer.load_weights(weights, steps)
        if trunk := self._user_trunks().get("weights"):
            trunk.restore_attributes(weights.get(f"trunk.{ATTRIBUTES}", NO_CHANGES))
        for attribute in vars(self).values():
            if isinstance(attribute, TargetNetwork):
                attribute.hard_update()

    def state_dict(self) -> State:
        tensors = {name: to_numpy(tensor) for name, tensor in self._tensors().items()}
        tensors |= {f"{ATTRIBUTES}.{name}": trunk.changed_attributes() for name, trunk in self._user_trunks().items()}
        return State(arrays=tensors | super().state_dict().arrays)

    def load_state_dict(self, state: State) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.tensor(saved_array(state, name, tuple(tensor.shape))))
        for name, trunk in self._user_trunks().items():
            if (changes := state.arrays.get(f"{ATTRIBUTES}.{name}")) is not None:  # Older formats have none.
                self.note_unrestored("the network", trunk.restore_attributes(changes))
        super().load_state_dict(state)

    def note_unrestored(self, owner: str, names: Sequence[str]) -> None:
        """Marks the run as not reproducible if a resume has left any of a user's attributes as they first were."""
        if names and not self.not_reproducible:
            self.not_reproducible = (
                f"{owner} keeps state in {names[0]}, which could not be restored from the checkpoint. "
                "Make it in __init__, and keep its state in numbers, arrays or tensors"
            )

    def seed_global_generators(self, seed: int) -> None:
        """A user's code may then draw from them, and their state needs no saving."""
        random.seed(seed)
        np.random.seed(seed % 2**32)
        seed_torch(seed, self.dist.device)

    def tensor(self, array: Array) -> Tensor:
        return self.dist.tensor(array)

    def obs_batch(self, packed: Array) -> ObsBatch:
        dist, allowed, weights = self.dist, self.spaces.action_mask(packed), self.normalizer.weights()
        rows = dist.tensor(preprocess(self.spaces, weights, packed))
        own = preprocess_for_critic(self.spaces, weights, packed)
        images = tuple(dist.to_device(torch.from_numpy(image)) for image in self.spaces.images(packed))
        mask = None if allowed is None else dist.to_device(torch.from_numpy(allowed))
        return ObsBatch(rows, mask, images, critic_rows=None if own is None else dist.tensor(own))

    def _to_numpy(self, scalars: list[Tensor]) -> Array:
        return to_numpy(torch.stack(scalars))

    def _user_trunks(self) -> dict[str, Trunk]:
        """Returns each copy of a user's network: the policy's own as "weights", and those of target networks."""
        targets = {name: one.module for name, one in vars(self).items() if isinstance(one, TargetNetwork)}
        owners = {"weights": self.networks, **targets} if self.config.training.network.custom else {}
        return {name: trunk for name, one in owners.items() if isinstance(trunk := getattr(one, "trunk", None), Trunk)}

    def _tensors(self) -> dict[str, Tensor]:
        groups = {"weights": self.networks.state_dict(), **self.extra_tensors()}
        groups |= {f"adam.added.{name}": added.state_dict() for name, added in self.added_optimizers.items()}
        return {f"{prefix}.{name}": tensor for prefix, group in groups.items() for name, tensor in group.items()}

    def _weights_are_finite(self) -> bool:
        return all(parameter.isfinite().all() for parameter in self.networks.parameters())


class TorchOnPolicyAlgorithm(OnPolicyAlgorithm, TorchAlgorithm):
    """The base of the built-in algorithms that train an `ActorCritic`."""

    settings: OnPolicySettings
    networks: ActorCritic

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        network, log_std = config.training.network, self.settings.initial_log_std
        made = ActorCritic(self.spaces, network, log_std, self.init_generator, orthogonal=self.settings.orthogonal_init)
        self.networks = made.to(self.dist.device)
        self.optimizer = self.adam(self.networks)

    def extra_tensors(self) -> TensorGroups:
        return {"adam": self.optimizer.state_dict()}

    def log_stds(self) -> Array | None:
        return None if self.networks.log_std is None else to_numpy(self.networks.log_std)

    def observations_and_values(self, packed: Array, trajectory: Trajectory) -> tuple[ObsBatch, Array]:
        observations = self.obs_batch(packed)
        if trajectory.recurrent_state is not None:
            observations = observations._replace(sequences=Sequences(*map(self.tensor, split_sequences(trajectory))))
        with torch.no_grad():
            return observations, to_numpy(self.networks.values(observations))
