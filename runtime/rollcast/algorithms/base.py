"""The base class of the algorithms that learn with torch."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.algorithms.normalizers import Normalizer
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.spaces import Array
from rollcast.envs.spec import PolicyGroup
from rollcast.envs.trajectory import Trajectory
from rollcast.errors import UnfixableError
from rollcast.interfaces import Arrays, Metrics, State, UpdateContext
from rollcast.models.devices import nondeterministic_operations, seed_torch, to_numpy
from rollcast.models.dist_context import SINGLE_LEARNER, DistContext
from rollcast.models.network_attributes import NO_CHANGES
from rollcast.models.networks import trunk_spec_of
from rollcast.models.obs_batch import ObsBatch
from rollcast.models.target_network import TargetNetwork
from rollcast.models.trunk import Trunk, is_repeatable
from rollcast.policies.preprocessing import preprocess
from rollcast.policies.weights import ATTRIBUTES
from rollcast.spec.algorithms import AlgorithmSettings
from rollcast.spec.training import Training

TensorGroups = Mapping[str, Mapping[str, Tensor]]
"""Several `state_dict`s, by the prefix that each has in a checkpoint."""


@dataclass(frozen=True)
class AlgorithmConfig:
    """All that an algorithm is built from. A job has one algorithm instance for each of its policies."""

    training: Training
    """The job's `spec.training`."""
    group: PolicyGroup
    """The agents that act with this policy, and their spaces."""
    index: int = 0
    """The policy's number among the job's policies."""
    dist: DistContext = SINGLE_LEARNER

    @property
    def columns(self) -> int:
        """The number of agents that act with this policy, over all the job's environments."""
        return self.training.shards * self.training.envs_per_shard * len(self.group.agents)


class TorchAlgorithm(ABC):
    """Implements `rollcast.interfaces.Algorithm`, apart from the learning itself.

    A subclass builds `networks` in its constructor, learns in `train`, and names its other tensors in `extra_tensors`.
    With several learners, all have the same state and get the same trajectories, and each computes the gradient of
    its own rows.
    """

    settings: AlgorithmSettings
    """The algorithm's part of the job file."""
    networks: nn.Module
    """The networks that go into the policy file."""

    def __init__(self, config: AlgorithmConfig) -> None:
        self.config, self.spaces, self.dist = config, config.group.spaces, config.dist
        self.settings = config.training.algorithm.settings
        self.normalizer = Normalizer(config.training, self.spaces, config.columns)
        self.init_generator = torch.Generator().manual_seed(int(self.rng(Purpose.WEIGHTS).integers(2**63)))
        """Draws the initial weights."""
        self.not_reproducible: str | None = None
        network = config.training.network
        if network.custom and not is_repeatable(self.spaces, trunk_spec_of(network)):
            self.not_reproducible = (
                f"the network {network.custom.name} computes something else each time that it is built with the same "
                "seed. Draw its random numbers from the global generators, and keep its state in its own attributes"
            )

    @abstractmethod
    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        """Takes the gradient steps of one update. Rewards are already clipped.

        A trajectory has no steps if this policy's agents had no turn in its rollout.
        """

    def extra_tensors(self) -> TensorGroups:
        """Returns the tensors beside `networks` that a checkpoint must hold, such as optimizers and target networks.

        They must be the tensors themselves, because `load_state_dict` copies into them.
        """
        return {}

    @property
    def replay_size(self) -> int:
        return 0

    def update(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        user_network = self.config.training.network.custom
        if user_network:  # It may draw from the global generators, as dropout does.
            seed = self.rng(Purpose.GLOBAL_GENERATORS, 2, context.update).integers(2**63)
            self.seed_global_generators(int(seed) + self.dist.rank)
        with nondeterministic_operations(self.dist.device) as operations:
            metrics = self.train(self.normalizer.clip_rewards(trajectories), context)
        if operations and not self.not_reproducible:
            self.not_reproducible = f"the update uses {operations[0]}, which has no deterministic kernel on a GPU"
        if user_network and self.dist.world_size > 1:  # Its batch statistics have followed each learner's own rows.
            for tensor in self._tensors().values():
                self.dist.broadcast(tensor)
            for trunk in self._user_trunks().values():
                trunk.restore_attributes(self.dist.broadcast_bytes(trunk.changed_attributes()))
        self._check_finite(metrics, context)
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
        return State(arrays=tensors | self.normalizer.state_dict().arrays)

    def load_state_dict(self, state: State) -> None:
        for name, tensor in self._tensors().items():
            if (saved := state.arrays[name].shape if name in state.arrays else "absent") != tensor.shape:
                raise UnfixableError(
                    f"the network has changed: {name} is {saved} in the checkpoint, and now {(*tensor.shape,)}"
                )
            tensor.copy_(torch.tensor(state.arrays[name]))
        for name, trunk in self._user_trunks().items():
            if (changes := state.arrays.get(f"{ATTRIBUTES}.{name}")) is not None:  # Older formats have none.
                self.note_unrestored("the network", trunk.restore_attributes(changes))
        self.normalizer.load_state_dict(state)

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

    def rng(self, purpose: Purpose, *counters: int) -> np.random.Generator:
        """Returns a new generator that depends only on the job's seed and these arguments, so it needs no saving."""
        index = self.config.index
        return stream(self.config.training.seed, purpose, *counters, *([index] if index else []))

    def obs_batch(self, packed: Array) -> ObsBatch:
        """Normalizes packed observations `[B, ...]`, and moves them to the learner's device."""
        dist, allowed = self.dist, self.spaces.action_mask(packed)
        rows = dist.tensor(preprocess(self.spaces, self.normalizer.weights(), packed))
        images = tuple(dist.to_device(torch.from_numpy(image)) for image in self.spaces.images(packed))
        return ObsBatch(rows, None if allowed is None else dist.to_device(torch.from_numpy(allowed)), images)

    def mean_metrics(self, steps: Sequence[Mapping[str, Tensor]], batch_fractions: Sequence[float]) -> Metrics:
        """Averages each metric over the gradient steps that have it, and over all learners.

        `batch_fractions` has this learner's fraction of each step's batch.
        """
        if not steps:
            return {}
        column_of: dict[str, int] = {}
        rows = [row for row, step in enumerate(steps) for _ in step]
        columns = [column_of.setdefault(name, len(column_of)) for step in steps for name in step]
        table = np.zeros((len(steps), len(column_of)))
        table[rows, columns] = to_numpy(torch.stack([value for step in steps for value in step.values()]))
        means = (table * np.array(batch_fractions, float)[:, None]).sum(axis=0) / np.bincount(columns)
        return dict(zip(column_of, self.dist.all_reduce_array(means).tolist(), strict=True))

    def _user_trunks(self) -> dict[str, Trunk]:
        """Returns each copy of a user's network: the policy's own as "weights", and those of target networks."""
        targets = {name: one.module for name, one in vars(self).items() if isinstance(one, TargetNetwork)}
        owners = {"weights": self.networks, **targets} if self.config.training.network.custom else {}
        return {name: trunk for name, one in owners.items() if isinstance(trunk := getattr(one, "trunk", None), Trunk)}

    def _tensors(self) -> dict[str, Tensor]:
        groups = {"weights": self.networks.state_dict(), **self.extra_tensors()}
        return {f"{prefix}.{name}": tensor for prefix, group in groups.items() for name, tensor in group.items()}

    def _check_finite(self, metrics: Metrics, context: UpdateContext) -> None:
        names = [name for name, value in metrics.items() if not np.isfinite(value)]
        if names or not all(parameter.isfinite().all() for parameter in self.networks.parameters()):
            raise UnfixableError(
                f"the loss is NaN or infinite ({', '.join(names) or 'its gradient'}) at step {context.steps_after}; "
                "try a lower learningRate, or normalize"
            )
