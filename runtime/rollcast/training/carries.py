"""The shards' open episodes, as a checkpoint holds them."""

from itertools import islice

import numpy as np

from rollcast.algorithms.policy import Arrays
from rollcast.envs.rollout import Carry, OpenEpisode


def pack_carries(carries: list[Carry]) -> tuple[Arrays, list[str]]:
    """The arrays, and each different text of settings once."""
    episodes = [episode for carry in carries for episode in carry]
    tapes = [episode.tape for episode in episodes if episode.tape is not None]
    settings = {text: index for index, text in enumerate(dict.fromkeys(episode.settings for episode in episodes))}
    arrays = {
        "counts": np.array([len(carry) for carry in carries], np.int64),
        "numbers": np.array([episode.number for episode in episodes], np.int64),
        "digests": np.array([episode.digest for episode in episodes], np.uint64),
        "settings": np.array([settings[episode.settings] for episode in episodes], np.int64),
        "lengths": np.array([-1 if e.tape is None else len(e.tape) for e in episodes], np.int64),
        "tapes": np.concatenate(tapes) if tapes else np.empty(0),
    }
    if memories := [episode.memory for episode in episodes if episode.memory is not None]:
        arrays["memories"] = np.stack(memories)
    return arrays, list(settings)


def unpack_carries(arrays: Arrays, settings: list[str]) -> list[Carry]:
    tapes = np.split(arrays["tapes"], np.maximum(arrays["lengths"], 0).cumsum()[:-1])
    columns = (arrays[name].tolist() for name in ("numbers", "lengths", "digests", "settings"))
    memories = arrays.get("memories", [None] * len(tapes))
    episodes = (
        OpenEpisode(number, None if length < 0 else tape.copy(), digest, settings[index], memory)
        for number, length, digest, index, tape, memory in zip(*columns, tapes, memories, strict=True)
    )
    return [list(islice(episodes, count)) for count in arrays["counts"].tolist()]
