"""What every learner's process sets up before it builds a network. It imports torch only to look for a GPU."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rollcast import core, job_warnings
from rollcast.envs.factory import import_from_working_directory
from rollcast.extras import require_torch
from rollcast.lifecycle import variables
from rollcast.models.dist_context import DistContext
from rollcast.spec.training import NAIVE_COMMANDER, Training
from rollcast.training.fingerprint import LEARNERS, numpy_fingerprint
from rollcast.training.learner.memory_estimate import MemoryLimits
from rollcast.training.memory_limit import machine_memory, process_memory

if TYPE_CHECKING:
    import torch


def set_up_device(training: Training, rank: int = 0) -> "torch.device | None":
    """Sets the core's number of threads, and returns the device of the learner with this rank. None is the CPU."""
    core.set_threads(training.threads)
    if training.device == "cpu" or (training.device == "auto" and not find_spec("torch")):
        return None
    require_torch("it learns on a GPU")
    from rollcast.models.devices import open_device

    return open_device(training.device, rank)


def warn_of_missing_gpu(training: Training, dist: DistContext) -> None:
    """Says why a learner with `device: auto` is on the CPU, if it is."""
    if training.device == "auto" and dist.on_cpu:
        cause = "torch is not installed"
        if find_spec("torch"):
            from rollcast.models.devices import why_no_gpu

            cause = why_no_gpu()
        job_warnings.warn(f"spec.training.device is auto, and the learner uses the CPU: {cause}")


def learner_fingerprint(training: Training, dist: DistContext) -> dict[str, str]:
    """Returns the fingerprint of all that a learner's weights depend on, apart from the job and from torch."""
    found = numpy_fingerprint() | {"device": "cpu", LEARNERS: str(dist.world_size)}
    if not dist.on_cpu:  # Remote inference on a GPU has other last bits than an actor's.
        from rollcast.training.torch_fingerprint import gpu_fingerprint

        found |= gpu_fingerprint(dist.device) | {"spec.training.inference": training.inference}
    return found


def memory_limits(dist: DistContext, actor: int, actors: int) -> MemoryLimits:
    """Returns the limits of a job whose `actors` can each use `actor` bytes."""
    gpu = None
    if not dist.on_cpu:
        import torch

        gpu = torch.cuda.get_device_properties(dist.device).total_memory
    one_machine = os.environ.get(variables.HOST, "127.0.0.1") == "127.0.0.1"
    return MemoryLimits(
        process_memory(), actor, actors, dist.world_size, gpu, machine_memory() if one_machine else None
    )


def allow_user_imports(training: Training) -> None:
    """Lets the learner import from the working directory, if it runs any of the user's code."""
    settings, own_commander = training.algorithm.settings, training.commander.name != NAIVE_COMMANDER
    if own_commander or training.network.custom or settings.user_class or settings.hindsight_settings:
        import_from_working_directory()
