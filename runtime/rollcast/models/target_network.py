"""A target network: a copy of a network that follows it slowly, so that bootstrapped targets stay steady."""

import copy
from typing import Generic, TypeVar, cast

import torch
from torch import nn

from rollcast.models.trunk import Trunk

Module = TypeVar("Module", bound=nn.Module)


class TargetNetwork(Generic[Module]):
    """Holds the copy, and moves it toward the online network when it is told to. `initialPolicy` resets it."""

    def __init__(self, online: Module) -> None:
        self.module: Module = copy.deepcopy(online)
        """The copy. Compute targets with it."""
        self._online = online
        self._parameters = list(zip(self.module.parameters(), online.parameters(), strict=True))
        self._has_trunk = getattr(online, "trunk", None) is not None

    def hard_update(self) -> None:
        """Makes the target equal to the online network."""
        self.module.load_state_dict(self._online.state_dict())
        if isinstance(trunk := getattr(self.module, "trunk", None), Trunk):
            trunk.restore_attributes(cast(Trunk, self._online.trunk).changed_attributes())

    def soft_update(self, tau: float) -> None:
        """Moves each weight the fraction `tau` of the way to the online network's (Polyak averaging)."""
        with torch.no_grad():
            for target, online in self._parameters:
                target.lerp_(online, tau)
            if self._has_trunk:  # Only a user's trunk can have buffers, such as batch statistics. They are copied.
                for target_buffer, buffer in zip(self.module.buffers(), self._online.buffers(), strict=True):
                    target_buffer.copy_(buffer)
