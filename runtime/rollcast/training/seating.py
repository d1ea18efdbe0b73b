"""What every learner's process does before it learns."""

import torch

from rollcast.algorithms.seat import Seat, name_of, open_device
from rollcast.envs.factory import import_from_working_directory
from rollcast.spec.training import NAIVE_COMMANDER, Training
from rollcast.training.torch_fingerprint import learning_fingerprint


def prepare_torch(training: Training, rank: int = 0) -> torch.device:
    torch.set_num_threads(training.threads)
    return open_device(training.device, rank)


def take_seat(training: Training, seat: Seat) -> dict[str, str]:
    """Returns the learner's fingerprint. From here on, the user's modules can be imported."""
    fingerprint = learning_fingerprint() | {"device": name_of(seat.device), "the number of learners": str(seat.size)}
    if training.commander.name != NAIVE_COMMANDER or training.network.custom or training.algorithm.custom:
        import_from_working_directory()
    return fingerprint
