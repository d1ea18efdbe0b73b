"""Where a shard stands between two rounds. The learner keeps this, so that any actor can take the shard over.

Environments cannot be copied in general. So the state of one is the number of its unfinished episode, which fixes the
seed, and the actions taken in it. An actor resimulates the episode from those, and checks the result against a digest.
An environment that has `get_state` and `set_state` is copied instead.
"""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from rollcast.envs.seating import CURRENT
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Rollout

# In a checkpoint, these stand for the length of an episode that has no actions.
_TOO_LONG, _ABANDONED = -1, -2


@dataclass(frozen=True)
class OpenEpisode:
    """An unfinished episode, with all that is needed to bring a new environment to the same point."""

    number: int
    """How many episodes its environment began before this one."""
    actions: Array | None
    """`[steps, ...]`: the actions so far. None once there are more than `maxReplaySteps` of them."""
    digest: int
    """A checksum of the observations and rewards so far."""
    env_kwargs: str
    """The keyword arguments, as JSON, with which the episode began. Empty if they are the job's own."""
    recurrent_state: Array | None = None
    """`[H]`: a recurrent policy's state after those actions."""
    abandoned: bool = False
    """Whether the next episode starts in its place, because a fork has another seed or environment."""
    saved: bytes | None = None
    """What `ReplayableEnv.save` returned, which takes the place of `actions`."""
    opponent: int = CURRENT
    """In a league, the snapshot that plays against the current version."""

    @property
    def can_be_restored(self) -> bool:
        return self.actions is not None or self.saved is not None


ShardState = list[OpenEpisode]
"""An open episode for each environment of a shard, or one for a whole vector environment. Empty before round 0."""


def shard_state_after(before: ShardState, rollout: Rollout, max_replay_steps: int) -> ShardState:
    """Returns the state of a shard that started from `before` and then collected `rollout`."""
    action_log = rollout.trajectories[0].actions if rollout.action_log is None else rollout.action_log
    state, steps = [], len(action_log)
    for env, (number, length, digest) in enumerate(rollout.open_episodes.tolist()):
        actions: Array | None = None
        if saved := rollout.saved_states[env] if rollout.saved_states else None:
            pass
        elif length <= min(steps, max_replay_steps):  # The episode began in this round.
            actions = action_log[steps - length :, env].copy()
        elif length <= max_replay_steps and (earlier := before[env].actions) is not None:
            actions = np.concatenate([earlier, action_log[:, env]])
        recurrent_state = None if rollout.recurrent_state is None else rollout.recurrent_state[env].copy()
        opponent = rollout.opponents[env] if rollout.opponents else CURRENT
        state.append(
            OpenEpisode(number, actions, digest, rollout.env_kwargs[env], recurrent_state, False, saved, opponent)
        )
    return state


def resimulation_steps(state: ShardState) -> int:
    """Returns how often restoring a shard calls `step`. One call steps a whole vector environment."""
    return sum(len(episode.actions) for episode in state if episode.actions is not None)


def pack_shard_states(states: list[ShardState]) -> tuple[dict[str, Array], list[str]]:
    """Returns the states of all shards as a checkpoint stores them: named arrays, and the distinct `env_kwargs`."""
    episodes = [episode for state in states for episode in state]
    actions = [episode.actions for episode in episodes if episode.actions is not None]
    kwargs_index = {text: index for index, text in enumerate(dict.fromkeys(episode.env_kwargs for episode in episodes))}
    # These keys are part of the checkpoint format.
    arrays = {
        "counts": np.array([len(state) for state in states], np.int64),
        "numbers": np.array([episode.number for episode in episodes], np.int64),
        "digests": np.array([episode.digest for episode in episodes], np.uint64),
        "settings": np.array([kwargs_index[episode.env_kwargs] for episode in episodes], np.int64),
        "lengths": np.array([_stored_length(episode) for episode in episodes], np.int64),
        "tapes": np.concatenate(actions) if actions else np.empty(0),
    }
    if recurrent_states := [episode.recurrent_state for episode in episodes if episode.recurrent_state is not None]:
        arrays["memories"] = np.stack(recurrent_states)
    if any(saved := [episode.saved or b"" for episode in episodes]):
        arrays["saved"] = np.frombuffer(b"".join(saved), np.uint8)
        arrays["saved_lengths"] = np.array([len(data) for data in saved], np.int64)
    if any(episode.opponent != CURRENT for episode in episodes):
        arrays["opponents"] = np.array([episode.opponent for episode in episodes], np.int64)
    return arrays, list(kwargs_index)


def _stored_length(episode: OpenEpisode) -> int:
    if episode.actions is None:
        return _ABANDONED if episode.abandoned else _TOO_LONG
    return len(episode.actions)


def unpack_shard_states(arrays: dict[str, Array], env_kwargs: list[str]) -> list[ShardState]:
    """Rebuilds the states of all shards from what `pack_shard_states` returned."""
    all_actions = np.split(arrays["tapes"], np.maximum(arrays["lengths"], 0).cumsum()[:-1])
    columns = (arrays[name].tolist() for name in ("numbers", "lengths", "digests", "settings"))
    rows = zip(*columns, all_actions, arrays.get("memories", [None] * len(all_actions)), strict=True)
    episodes = (
        OpenEpisode(number, None if length < 0 else actions.copy(), digest, env_kwargs[at], state, length == _ABANDONED)
        for number, length, digest, at, actions, state in rows
    )
    if "saved" in arrays:
        saved = np.split(arrays["saved"], arrays["saved_lengths"].cumsum()[:-1])
        episodes = (replace(one, saved=data.tobytes() or None) for one, data in zip(episodes, saved, strict=True))
    if "opponents" in arrays:
        pairs = zip(episodes, arrays["opponents"].tolist(), strict=True)
        episodes = (replace(one, opponent=opponent) for one, opponent in pairs)
    return [list(islice(episodes, count)) for count in arrays["counts"].tolist()]
