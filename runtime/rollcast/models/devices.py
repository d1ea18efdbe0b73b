"""Choosing the CPU or a GPU, and setting it up to give the same bits on every run."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollcast.envs.spaces import Array
from rollcast.errors import UnfixableError

CPU = torch.device("cpu")
_NO_KERNEL = "does not have a deterministic implementation"


def open_device(name: str, rank: int) -> torch.device:
    """Returns the device that `training.device` means for the learner of this rank. A GPU is made deterministic."""
    count = 0 if name == "cpu" else torch.cuda.device_count()
    if name in ("cpu", "auto") and not (count and torch.cuda.is_available()):
        return CPU
    index = int(name.partition(":")[2] or rank % max(count, 1))
    if index >= count:
        cause = f"it sees {count} GPU(s)" if count else why_no_gpu()
        raise UnfixableError(f"spec.training.device is {name}, but this learner cannot use it: {cause}")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    # An operation without a deterministic kernel still runs, and `nondeterministic_operations` reports it.
    torch.use_deterministic_algorithms(True, warn_only=True)
    # In that mode the fused attention kernels keep their nondeterministic backward pass. The plain one has none.
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def why_no_gpu() -> str:
    """Says why torch has found no GPU."""
    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        return "its torch was built without CUDA"
    return "it sees 0 GPU(s); check that it was given one, and that the driver's libraries are on LD_LIBRARY_PATH"


@contextmanager
def nondeterministic_operations(device: torch.device) -> Iterator[list[str]]:
    """Yields a list that gets the name of each operation in the `with` block that has no deterministic GPU kernel."""
    found: list[str] = []
    if device.type != "cuda":
        yield found
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("always", f".*{_NO_KERNEL}")
        show = warnings.showwarning

        def note(message: Warning | str, *rest: Any, **named: Any) -> None:
            name, matched, _ = str(message).partition(_NO_KERNEL)
            found.append(name.strip()) if matched else show(message, *rest, **named)

        warnings.showwarning = note
        yield found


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
