"""What every learner's process sets up before it builds a network."""

import os

import torch

from rollcast.envs.factory import import_from_working_directory
from rollcast.lifecycle import variables
from rollcast.models.devices import device_name, open_device
from rollcast.models.dist_context import DistContext
from rollcast.spec.training import NAIVE_COMMANDER, Training
from rollcast.training.learner.memory_estimate import MemoryLimits
from rollcast.training.memory_limit import machine_memory, process_memory
from rollcast.training.torch_fingerprint import gpu_fingerprint, torch_fingerprint


def set_up_torch(training: Training, rank: int = 0) -> torch.device:
    """Sets torch's number of threads, and returns the device of the learner with this rank."""
    torch.set_num_threads(training.threads)
    return open_device(training.device, rank)


def learner_fingerprint(training: Training, dist: DistContext) -> dict[str, str]:
    """Returns the fingerprint of all that a learner's weights depend on, apart from the job."""
    found = torch_fingerprint() | {"device": device_name(dist.device), "the number of learners": str(dist.world_size)}
    if dist.device.type == "cuda":  # Remote inference on a GPU has other last bits than an actor's.
        found |= gpu_fingerprint(dist.device) | {"spec.training.inference": training.inference}
    return found


def memory_limits(dist: DistContext, actor: int, actors: int) -> MemoryLimits:
    """Returns the limits of a job whose `actors` can each use `actor` bytes."""
    gpu = torch.cuda.get_device_properties(dist.device).total_memory if dist.device.type == "cuda" else None
    one_machine = os.environ.get(variables.HOST, "127.0.0.1") == "127.0.0.1"
    return MemoryLimits(
        process_memory(), actor, actors, dist.world_size, gpu, machine_memory() if one_machine else None
    )


def allow_user_imports(training: Training) -> None:
    """Lets the learner import from the working directory, if the job has a commander, network or algorithm there."""
    if training.commander.name != NAIVE_COMMANDER or training.network.custom or training.algorithm.settings.user_class:
        import_from_working_directory()
