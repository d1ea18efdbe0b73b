"""Runs a user's subclass of a built-in algorithm. It trains the modules that the subclass adds, and saves its state."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load, save
from torch import Tensor, nn

from rollcast.algorithms.autograd.base import TorchAlgorithm
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.user_code import explained_errors, find_subclass, package_of
from rollcast.envs.seeds import Purpose
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Arrays, Metrics, State, UpdateContext
from rollcast.models.attributes import UnsavableError, load_attributes, save_attributes
from rollcast.models.optimizer import Adam
from rollcast.models.target_network import TargetNetwork
from rollcast.policies.weights import add_prefix, strip_prefix
from rollcast.spec.algorithm_bases import BuiltInSettings

_CLASS, _PREFIX = "__class__", "subclass."
_LOSSES = ("loss", "critic_loss", "actor_loss")


class SubclassAdapter:
    """Implements `rollcast.interfaces.Algorithm` around the user's instance."""

    on_core = False

    def __init__(self, base: type[TorchAlgorithm], config: AlgorithmConfig) -> None:
        settings = config.training.algorithm.settings
        assert isinstance(settings, BuiltInSettings)
        self._name, self._dist = str(settings.name), config.dist
        plain = base(config)
        self._built_in_names = frozenset(vars(plain))
        plain.seed_global_generators(int(plain.rng(Purpose.GLOBAL_GENERATORS, 3).integers(2**63)))
        with explained_errors(self._name, "could not be made"):
            cls = find_subclass(self._name, base, f"rollcast.algorithms.{base.__name__}")
            if unused := [name for name in _LOSSES if hasattr(cls, name) and not hasattr(base, name)]:
                used = " and ".join(name for name in _LOSSES if hasattr(base, name))
                raise UnsavableError(
                    f"its method {unused[0]} would never be called, because {base.__name__} has {used}"
                )
            self.instance = cls(config, **copy.deepcopy(settings.config or {}))
            if not self._built_in_names <= vars(self.instance).keys():
                raise UnsavableError("its __init__ should call super().__init__(config)")
            self._adopt_parameters()

    @property
    def replay_size(self) -> int:
        return self.instance.replay_size

    @property
    def not_reproducible(self) -> str | None:
        return self.instance.not_reproducible

    def update(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        with explained_errors(self._name, "failed in an update"):
            metrics = self.instance.update(trajectories, context)
        if self._dist.world_size > 1:  # Its attributes have followed each learner's own rows.
            own = {name: np.asarray(array, order="C") for name, array in self._saved_attributes().items()}
            self._restore_attributes(load(self._dist.broadcast_bytes(np.frombuffer(save(own), np.uint8)).tobytes()))
        return metrics

    def weights(self) -> Arrays:
        return self.instance.weights()

    def load_weights(self, weights: Arrays, steps: int) -> None:
        with explained_errors(self._name, "could not start from initialPolicy"):
            self.instance.load_weights(weights, steps)

    def state_dict(self) -> State:
        state = self.instance.state_dict()
        return State(state.values, state.arrays | add_prefix(_PREFIX, self._saved_attributes()), state.segments)

    def load_state_dict(self, state: State) -> None:
        self.instance.load_state_dict(state)
        self._restore_attributes(strip_prefix(_PREFIX, state.arrays))

    def _own_attributes(self) -> dict[str, Any]:
        """A target network stands for its copy, because the network that it follows is saved elsewhere."""
        own = {name: value for name, value in vars(self.instance).items() if name not in self._built_in_names}
        return {name: value.module if isinstance(value, TargetNetwork) else value for name, value in own.items()}

    def _adopt_parameters(self) -> None:
        """Moves what the subclass has added to the device, and gives an optimizer to the weights that have none."""
        instance, device = self.instance, self._dist.device
        for name, value in self._own_attributes().items():
            if isinstance(value, nn.Parameter):
                value.data = value.data.to(device)
            elif isinstance(value, Tensor):
                setattr(instance, name, value.to(device))
        values, taken = list(vars(instance).values()), list[Any]()
        found = [value for value in values if isinstance(value, nn.Parameter)]
        for value in values:
            if isinstance(value, nn.Module):
                found += value.to(device).parameters()
            elif isinstance(value, TargetNetwork):
                value.module.to(device)
            elif isinstance(value, Adam):
                taken += value.parameters()
            elif isinstance(value, torch.optim.Optimizer):
                if self._dist.world_size > 1:
                    raise UnsavableError("with several learners it cannot have an optimizer of its own")
                taken += [parameter for group in value.param_groups for parameter in group["params"]]
        known = set(map(id, taken))
        if added := {id(one): one for one in found if one.requires_grad and id(one) not in known}:
            instance.added_optimizer = instance.adam(nn.ParameterList(added.values()))

    def _saved_attributes(self) -> Arrays:
        instance = self.instance
        built_in = [vars(instance)[name] for name in self._built_in_names]
        known = [instance, *(one for one in built_in if isinstance(one, nn.Module) or hasattr(one, "__dict__"))]
        attributes = self._own_attributes() | {_CLASS: type(instance)}
        with explained_errors(self._name, "cannot be saved"):
            return save_attributes(attributes, package_of(instance), algorithm=True, known=known)

    def _restore_attributes(self, arrays: Arrays) -> None:
        instance, made = self.instance, self._own_attributes() | {_CLASS: type(self.instance)}
        attributes, device = dict(made), self._dist.device
        with explained_errors(self._name, "cannot be restored"):
            unrestored = load_attributes(attributes, arrays, package_of(instance), algorithm=True, device=device)
        vars(instance).update({name: one for name, one in attributes.items() if made.get(name, made) is not one})
        instance.note_unrestored(f"the algorithm {self._name}", unrestored)
