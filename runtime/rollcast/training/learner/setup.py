"""What every learner's process sets up before it builds a network."""

import torch

from rollcast.envs.factory import import_from_working_directory
from rollcast.models.devices import device_name, open_device
from rollcast.models.dist_context import DistContext
from rollcast.spec.training import NAIVE_COMMANDER, Training
from rollcast.training.torch_fingerprint import torch_fingerprint


def set_up_torch(training: Training, rank: int = 0) -> torch.device:
    """Sets torch's number of threads, and returns the device of the learner with this rank."""
    torch.set_num_threads(training.threads)
    return open_device(training.device, rank)


def learner_fingerprint(dist: DistContext) -> dict[str, str]:
    """Returns the fingerprint of all that a learner's weights depend on, apart from the job."""
    return torch_fingerprint() | {"device": device_name(dist.device), "the number of learners": str(dist.world_size)}


def allow_user_imports(training: Training) -> None:
    """Lets the learner import from the working directory, if the job has a commander, network or algorithm there."""
    if training.commander.name != NAIVE_COMMANDER or training.network.custom or training.algorithm.settings.user_class:
        import_from_working_directory()
