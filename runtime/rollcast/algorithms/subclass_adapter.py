"""Runs a user's subclass of a built-in algorithm. It trains the modules that the subclass adds, and saves its state."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load, save
from torch import Tensor, nn

from rollcast.algorithms.autograd.base import TorchAlgorithm
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.user_code import (
    CLASS,
    GRADIENTS,
    explained_errors,
    find_subclass,
    gradients_in,
    package_of,
    restore_gradients,
)
from rollcast.envs.seeds import Purpose
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Arrays, Metrics, State, UpdateContext
from rollcast.models.attributes import MAX_DEPTH, UnsavableError, load_attributes, save_attributes
from rollcast.models.optimizer import Adam
from rollcast.models.target_network import TargetNetwork
from rollcast.policies.weights import add_prefix, strip_prefix
from rollcast.spec.algorithm_bases import BuiltInSettings

_PREFIX = "subclass."
_LOSSES = ("loss", "critic_loss", "actor_loss")


class SubclassAdapter:
    """Implements `rollcast.interfaces.Algorithm` around the user's instance."""

    on_core = False

    def __init__(self, base: type[TorchAlgorithm], config: AlgorithmConfig) -> None:
        settings = config.training.algorithm.settings
        assert isinstance(settings, BuiltInSettings)
        self._name, self._dist = str(settings.name), config.dist
        plain = base(config)
        plain.seed_global_generators(int(plain.rng(Purpose.GLOBAL_GENERATORS, 3).integers(2**63)))
        with explained_errors(self._name, "could not be made"):
            cls = find_subclass(self._name, base, f"rollcast.algorithms.{base.__name__}")
            if unused := [name for name in _LOSSES if hasattr(cls, name) and not hasattr(base, name)]:
                used = " and ".join(name for name in _LOSSES if hasattr(base, name))
                raise UnsavableError(
                    f"its method {unused[0]} would never be called, because {base.__name__} has {used}"
                )
            self.instance = cls(config, **copy.deepcopy(settings.config or {}))
            if not vars(plain).keys() <= vars(self.instance).keys():
                raise UnsavableError("its __init__ should call super().__init__(config)")
            self._adopt_parameters()
        self._built_in = {name: vars(self.instance)[name] for name in vars(plain)}
        """The attributes that the built-in class has too, as the subclass has made them."""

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
        """Returns those that the subclass has added, or has given another value since it was made.

        A target network stands for its copy, because the network that it follows is saved elsewhere.
        """
        own = {
            name: value
            for name, value in vars(self.instance).items()
            if name not in self._built_in or (value is not self._built_in[name] and _is_open_to_subclasses(name))
        }
        own["init_generator"] = self.instance.init_generator
        return {name: value.module if isinstance(value, TargetNetwork) else value for name, value in own.items()}

    def _adopt_parameters(self) -> None:
        """Moves what the subclass has added to the device, and gives an optimizer to each attribute that needs one."""
        instance, device = self.instance, self._dist.device
        parts = {name: list(_parts_of(value)) for name, value in vars(instance).items()}
        taken = {id(weight) for own in parts.values() for part in own for weight in self._optimized_by(part)}
        for name, own in parts.items():
            added = []
            for weight in (weight for part in own for weight in _weights_on(device, part)):
                if weight.requires_grad and id(weight) not in taken:
                    if not isinstance(weight, nn.Parameter):
                        raise UnsavableError(f"self.{name} would not be trained. Make it a torch.nn.Parameter")
                    taken.add(id(weight))
                    added.append(weight)
            if added:
                instance.added_optimizers[name] = instance.adam(nn.ParameterList(added))
            if type(value := vars(instance)[name]) is Tensor:
                setattr(instance, name, value.to(device))

    def _optimized_by(self, part: object) -> Sequence[Tensor]:
        if isinstance(part, Adam):
            if not all(weight.requires_grad for weight in part.parameters()):
                raise UnsavableError(
                    "a built-in network cannot be frozen. Leave it out of the loss, or detach it there"
                )
            return part.parameters()
        if not isinstance(part, torch.optim.Optimizer):
            return []
        if self._dist.world_size > 1:
            raise UnsavableError("with several learners it cannot have an optimizer of its own")
        return [weight for group in part.param_groups for weight in group["params"]]

    def _gradient_owners(self) -> list[object]:
        own = sorted(self._own_attributes().items())
        return [self.instance.networks, *(part for _, value in own for part in _parts_of(value))]

    def _saved_attributes(self) -> Arrays:
        instance = self.instance
        known = [instance, *(one for one in self._built_in.values() if hasattr(one, "__dict__"))]
        attributes = self._own_attributes() | {CLASS: type(instance), GRADIENTS: gradients_in(self._gradient_owners())}
        with explained_errors(self._name, "cannot be saved"):
            return save_attributes(attributes, package_of(instance), algorithm=True, known=known)

    def _restore_attributes(self, arrays: Arrays) -> None:
        instance, made = self.instance, self._own_attributes() | {CLASS: type(self.instance)}
        attributes, device = dict(made), self._dist.device
        with explained_errors(self._name, "cannot be restored"):
            unrestored = load_attributes(attributes, arrays, package_of(instance), algorithm=True, device=device)
            gradients = attributes.pop(GRADIENTS)
            vars(instance).update({name: one for name, one in attributes.items() if made.get(name, made) is not one})
            restore_gradients(self._gradient_owners(), gradients)
        instance.note_unrestored(f"the algorithm {self._name}", unrestored)


def _is_open_to_subclasses(name: str) -> bool:
    """The built-in class changes the others itself, and saves those that need it."""
    return not (name.startswith("_") or name in ("gradient_steps", "not_reproducible"))


def _parts_of(value: object, depth: int = 0) -> Iterator[object]:
    """Yields an attribute, or what its lists, tuples and dicts hold."""
    if isinstance(value, list | tuple | dict) and depth < MAX_DEPTH:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts_of(item, depth + 1)
    else:
        yield value


def _weights_on(device: torch.device, part: object) -> Sequence[Tensor]:
    """Moves a module or a parameter to the device. Returns the weights in it that a loss could train."""
    if isinstance(part, nn.Module):
        return list(part.to(device).parameters())
    if isinstance(part, TargetNetwork):
        part.module.to(device)
    if isinstance(part, nn.Parameter):
        part.data = part.data.to(device)
    return [part] if isinstance(part, Tensor) and part.is_leaf else []
