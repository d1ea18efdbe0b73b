"""Where one learner sits: on which device, and at which rank among the job's learners."""

import os
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from rollcast.envs.spaces import Array
from rollcast.errors import UnfixableError

CPU = torch.device("cpu")

T = TypeVar("T")


class Seat:
    """That of a job's only learner. `Partners` is that of one among several."""

    rank, size = 0, 1

    def __init__(self, device: torch.device = CPU) -> None:
        self.device = device

    def put(self, tensor: Tensor) -> Tensor:
        """From pinned memory, the copy goes on while the CPU prepares what comes next."""
        if self.device == CPU:
            return tensor
        return (tensor.pin_memory() if self.device.type == "cuda" else tensor).to(self.device, non_blocking=True)

    def tensor(self, array: Array) -> Tensor:
        """A copy: torch's results differ for memory that lies where a file or a message left it."""
        return self.put(torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else torch.int64))

    def own(self, items: Sequence[T]) -> Sequence[T]:
        """Those that fall to this learner."""
        return items[self.rank :: self.size]

    def add_up(self, tensor: Tensor) -> None:
        """Replaces it with the sum over all learners, who all get the same bits."""

    def take_first(self, tensor: Tensor) -> None:
        """Replaces it with learner 0's."""

    def total(self, array: Array) -> Array:
        """The sum over all learners."""
        if self.size == 1:
            return array
        self.add_up(tensor := self.put(torch.tensor(array)))
        return array_of(tensor)


ALONE = Seat()


def array_of(tensor: Tensor) -> Array:
    """On the CPU it shares the tensor's memory."""
    return np.asarray(tensor.detach().cpu().numpy())


def open_device(name: str, rank: int) -> torch.device:
    """The device that `training.device` means for this learner, set to give the same bits on every run."""
    count = 0 if name == "cpu" else torch.cuda.device_count()
    if name in ("cpu", "auto") and not (count and torch.cuda.is_available()):
        return CPU
    index = int(name.partition(":")[2] or rank % max(count, 1))
    if index >= count:
        cause = f"it sees {count} GPU(s)" if torch.backends.cuda.is_built() else "its torch was built without CUDA"  # type: ignore[no-untyped-call]
        raise UnfixableError(f"spec.training.device is {name}, but this learner cannot use it: {cause}")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def seed_torch(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def name_of(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def gpu_id(device: torch.device) -> str | None:
    return str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else None


def refuse_shared_gpu(gpus: Mapping[str, str | None]) -> None:
    """By learner. NCCL would refuse too, but only in the first update, and as an error that is retried."""
    users: dict[str, str] = {}
    for name, gpu in gpus.items():
        if gpu and users.setdefault(gpu, name) != name:
            raise UnfixableError(
                f"{users[gpu]} and {name} are on the same GPU, and each learner needs its own: "
                "lower learner.replicas, or set training.device to cpu"
            )
