"""What an algorithm knows of where it runs: its device, and its rank among the job's learners.

The methods import torch only when they need it, because a single learner on the compiled core runs without it.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from rollcast.envs.spaces import Array

if TYPE_CHECKING:
    import torch

T = TypeVar("T")


class DistContext:
    """One learner's device and rank, with the collectives that data-parallel learning needs.

    This class is for a job's only learner, so its collectives do nothing. `training/parallel/group.py` has the
    subclass for one learner among several.
    """

    rank, world_size = 0, 1

    def __init__(self, device: "torch.device | None" = None) -> None:
        """Without a device, it learns on the CPU."""
        self._device, self.on_cpu = device, device is None or device.type == "cpu"

    @cached_property
    def device(self) -> "torch.device":
        import torch

        return self._device or torch.device("cpu")

    def to_device(self, tensor: "torch.Tensor") -> "torch.Tensor":
        """Moves a tensor to the learner's device. From pinned memory, the CPU can work on while a GPU copies it."""
        if self.on_cpu:
            return tensor
        return (tensor.pin_memory() if self.device.type == "cuda" else tensor).to(self.device, non_blocking=True)

    def tensor(self, array: Array) -> "torch.Tensor":
        """Copies an array to the device, as float32 or int64.

        It always copies, because torch's results differ for memory that lies where a file or a message left it.
        """
        import torch

        return self.to_device(torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else torch.int64))

    def local_part(self, items: Sequence[T]) -> Sequence[T]:
        """Returns the items that fall to this learner when all learners take them in turn."""
        return items[self.rank :: self.world_size]

    def all_reduce(self, tensor: "torch.Tensor") -> None:
        """Replaces a tensor with its sum over all learners, who all get the same bits."""

    def broadcast(self, tensor: "torch.Tensor") -> None:
        """Replaces a tensor with learner 0's."""

    def all_reduce_array(self, array: Array) -> Array:
        """Returns an array's sum over all learners."""
        if self.world_size == 1:
            return array
        import torch

        self.all_reduce(tensor := self.to_device(torch.tensor(array)))
        return np.asarray(tensor.cpu())

    def broadcast_bytes(self, data: Array) -> Array:
        """Returns learner 0's array of bytes, whose length may differ from this learner's."""
        import torch

        self.broadcast(length := self.to_device(torch.tensor([len(data)])))
        tensor = self.to_device(torch.tensor(data) if self.rank == 0 else torch.empty(int(length), dtype=torch.uint8))
        if len(tensor):
            self.broadcast(tensor)
        return np.asarray(tensor.cpu())


SINGLE_LEARNER = DistContext()
"""The context of a job's only learner, on the CPU."""
