"""Choosing the CPU or a GPU, and setting it up to give the same bits on every run."""

import os
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from rollcast.envs.spaces import Array
from rollcast.errors import UnfixableError

CPU = torch.device("cpu")


def open_device(name: str, rank: int) -> torch.device:
    """Returns the device that `training.device` means for the learner of this rank. A GPU is made deterministic."""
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


def to_numpy(tensor: Tensor) -> Array:
    """Returns a tensor's values as an array. For a tensor on the CPU, the two share their memory."""
    return np.asarray(tensor.detach().cpu().numpy())


def seed_torch(seed: int, device: torch.device) -> None:
    """Seeds torch's global generators: the CPU's, and the GPU's if `device` is one."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def device_name(device: torch.device) -> str:
    """Returns a GPU's model name, or "cpu"."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def gpu_id(device: torch.device) -> str | None:
    """Returns a GPU's UUID, or None for the CPU."""
    return str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else None


def refuse_shared_gpu(gpus: Mapping[str, str | None]) -> None:
    """Raises UnfixableError if two learners have the same GPU. `gpus` maps each learner's name to its `gpu_id`.

    NCCL would refuse too, but only in the first update, and with an error that is retried.
    """
    users: dict[str, str] = {}
    for name, gpu in gpus.items():
        if gpu and users.setdefault(gpu, name) != name:
            raise UnfixableError(
                f"{users[gpu]} and {name} are on the same GPU, and each learner needs its own: "
                "lower learner.replicas, or set training.device to cpu"
            )
