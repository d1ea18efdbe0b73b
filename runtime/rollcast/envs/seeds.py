"""Derives every random stream of a job from its seed and from counters, so no generator's state needs saving."""

from enum import IntEnum
from functools import lru_cache
from hashlib import blake2b

import numpy as np


class Purpose(IntEnum):
    """What a random stream is used for. Changing one of these values would change the result of every job."""

    WEIGHTS = 0
    ACTIONS = 1
    MINIBATCHES = 2
    TRAINING_EPISODES = 3
    EVALUATION_EPISODES = 4
    REPLAY = 5
    GLOBAL_GENERATORS = 6
    EVALUATION_ACTIONS = 7
    OPPONENTS = 8
    SCRIPTED_ACTIONS = 9


def stream(seed: int, purpose: Purpose, *counters: int) -> np.random.Generator:
    """Returns a new generator that depends only on the arguments. Counters are numbers such as a shard and a round."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *counters)))


def episode_seed(seed: int, purpose: Purpose, env_index: int, episode: int) -> int:
    """Returns the seed with which one environment is reset for one episode.

    It is below 2^31, which every simulator accepts. No two environments get the same seed for the same episode number.
    """
    return (_episode_base(seed, purpose, episode) + env_index * 0x9E3779B1) % 2**31


@lru_cache(maxsize=1024)
def _episode_base(seed: int, purpose: Purpose, episode: int) -> int:
    return int.from_bytes(blake2b(f"{seed}/{purpose.value}/{episode}".encode(), digest_size=4).digest())
