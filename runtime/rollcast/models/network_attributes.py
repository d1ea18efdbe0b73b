"""What a user's network holds outside its `state_dict`: fixed random tensors, counters, schedules and the like.

Every process can build the *template*, which is the network as its constructor makes it with a seed of 0. So only
the attributes that differ from the template's go to actors and into files, and for most networks there are none.
"""

from typing import Any

import numpy as np
from safetensors.numpy import load, save
from torch import nn

from rollcast.envs.spaces import Array
from rollcast.interfaces import Arrays
from rollcast.models.attributes import load_attributes, save_attributes
from rollcast.models.devices import CPU
from rollcast.models.object_parts import module_attributes, set_part

NO_CHANGES = np.empty(0, np.uint8)


class TemplateAttributes:
    """The attributes of a template, as they were when it was built."""

    def __init__(self, template: nn.Module) -> None:
        self._signatures = signatures(template)
        self._all = _packed(_saved(template, _attributes(template)))

    def changes_in(self, module: nn.Module) -> Array:
        """Returns the attributes of `module` that differ from the template's, as bytes. It is empty if none does."""
        attributes = _attributes(module)
        changed = {
            name: attributes[name] for name, mark in signatures(module).items() if self._signatures.get(name) != mark
        }
        return _packed(_saved(module, changed)) if changed else NO_CHANGES

    def restore(self, module: nn.Module, changes: Array) -> list[str]:
        """Gives `module` the template's attributes with `changes`. Returns the names of any that it could not."""
        for name in _attributes(module).keys() - self._signatures.keys():
            path, _, key = name.rpartition(".")
            delattr(module.get_submodule(path), key)
        device = next((parameter.device for parameter in module.parameters()), CPU)
        before, unrestored = _attributes(module), []
        attributes = dict(before)
        for packed in (self._all, changes):
            if len(packed):
                arrays = load(packed.tobytes())
                unrestored += load_attributes(attributes, arrays, _package(module), algorithm=False, device=device)
        for name, value in attributes.items():
            if name not in before or value is not before[name]:
                set_part(module, name, value)
        return unrestored


def signatures(module: nn.Module) -> dict[str, object]:
    """Returns, for each attribute, a value that is equal to another's only if the attributes are."""
    return {
        name: repr(value) if _is_constant(value) else save(_saved(module, {name: value}))
        for name, value in _attributes(module).items()
    }


def _attributes(module: nn.Module) -> dict[str, Any]:
    """The mode is left out, because it is set before each forward pass."""
    return {name: value for name, value in module_attributes(module).items() if name.rpartition(".")[2] != "training"}


def _saved(module: nn.Module, attributes: dict[str, Any]) -> Arrays:
    known = [*module.modules(), *module.parameters()]
    arrays = save_attributes(attributes, _package(module), algorithm=False, known=known)
    return {name: np.asarray(array, order="C") for name, array in arrays.items()}


def _packed(arrays: Arrays) -> Array:
    return np.frombuffer(save(arrays), np.uint8)


def _is_constant(value: Any) -> bool:
    return (
        value is None
        or type(value) in (bool, int, float, str)
        or (type(value) is tuple and all(map(_is_constant, value)))
    )


def _package(module: nn.Module) -> str:
    package = type(module).__module__.partition(".")[0]
    return "" if package == "torch" else package
