"""What a shard gives the learner each round, and what the learner keeps so that it can move the shard."""

from dataclasses import dataclass

import numpy as np

from rollcast.envs.spaces import Array


@dataclass(frozen=True)
class Rollout:
    """One round of one shard. Arrays are indexed by step, then by environment."""

    observations: Array
    """One step longer than the rest. After an episode's end comes the next episode's first observation."""
    actions: Array
    """As the policy drew them, before any clipping."""
    log_probs: Array
    rewards: Array
    ended: Array
    timed_out: Array
    """Ended, but not in a terminal state."""
    final_observations: Array
    """One for each true `timed_out`, in row-major order."""
    restarted: Array
    """For each environment: it could not be restored, so this round does not continue the last one."""
    returns: list[float]
    """Of the episodes that ended."""
    marks: Array
    """For each environment, as the round ends: its episode's number, length and digest."""


@dataclass(frozen=True)
class OpenEpisode:
    """What brings a new environment to where an old one stood."""

    number: int
    actions: Array | None
    """None once there are more than `maxReplaySteps`."""
    digest: int


Carry = list[OpenEpisode]
"""One for each environment of a shard. Empty before its first round."""


def carry_after(before: Carry, rollout: Rollout, max_replay_steps: int) -> Carry:
    carry, steps = [], len(rollout.actions)
    for env, (number, length, digest) in enumerate(rollout.marks.tolist()):
        actions: Array | None = None
        if length <= min(steps, max_replay_steps):
            actions = rollout.actions[steps - length :, env].copy()
        elif length <= max_replay_steps and (earlier := before[env].actions) is not None:
            actions = np.concatenate([earlier, rollout.actions[:, env]])
        carry.append(OpenEpisode(number, actions, digest))
    return carry
