"""The shards' open episodes, as a checkpoint holds them."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Rollout


@dataclass(frozen=True)
class OpenEpisode:
    """What brings a new environment to where an old one stood."""

    number: int
    tape: Array | None
    """None once there are more steps than `maxReplaySteps`."""
    digest: int
    env_kwargs: str
    recurrent_state: Array | None = None


ShardState = list[OpenEpisode]
"""One for each environment of a shard, or one for a whole batched simulator. Empty before its first round."""


def shard_state_after(before: ShardState, rollout: Rollout, max_replay_steps: int) -> ShardState:
    tapes = rollout.trajectories[0].actions if rollout.tape is None else rollout.tape
    carry, steps = [], len(tapes)
    for env, (number, length, digest) in enumerate(rollout.marks.tolist()):
        tape: Array | None = None
        if length <= min(steps, max_replay_steps):
            tape = tapes[steps - length :, env].copy()
        elif length <= max_replay_steps and (earlier := before[env].tape) is not None:
            tape = np.concatenate([earlier, tapes[:, env]])
        recurrent_state = None if rollout.recurrent_state is None else rollout.recurrent_state[env].copy()
        carry.append(OpenEpisode(number, tape, digest, rollout.env_kwargs[env], recurrent_state))
    return carry


def pack_shard_states(carries: list[ShardState]) -> tuple[dict[str, Array], list[str]]:
    """The arrays, and each different text of settings once."""
    episodes = [episode for carry in carries for episode in carry]
    tapes = [episode.tape for episode in episodes if episode.tape is not None]
    env_kwargs = {text: index for index, text in enumerate(dict.fromkeys(episode.env_kwargs for episode in episodes))}
    arrays = {
        "counts": np.array([len(carry) for carry in carries], np.int64),
        "numbers": np.array([episode.number for episode in episodes], np.int64),
        "digests": np.array([episode.digest for episode in episodes], np.uint64),
        "settings": np.array([env_kwargs[episode.env_kwargs] for episode in episodes], np.int64),
        "lengths": np.array([-1 if e.tape is None else len(e.tape) for e in episodes], np.int64),
        "tapes": np.concatenate(tapes) if tapes else np.empty(0),
    }
    if memories := [episode.recurrent_state for episode in episodes if episode.recurrent_state is not None]:
        arrays["memories"] = np.stack(memories)
    return arrays, list(env_kwargs)


def unpack_shard_states(arrays: dict[str, Array], env_kwargs: list[str]) -> list[ShardState]:
    tapes = np.split(arrays["tapes"], np.maximum(arrays["lengths"], 0).cumsum()[:-1])
    columns = (arrays[name].tolist() for name in ("numbers", "lengths", "digests", "settings"))
    memories = arrays.get("memories", [None] * len(tapes))
    episodes = (
        OpenEpisode(number, None if length < 0 else tape.copy(), digest, env_kwargs[index], recurrent_state)
        for number, length, digest, index, tape, recurrent_state in zip(*columns, tapes, memories, strict=True)
    )
    return [list(islice(episodes, count)) for count in arrays["counts"].tolist()]
