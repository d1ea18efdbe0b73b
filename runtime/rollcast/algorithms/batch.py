"""A round's rollouts as one batch, and the advantages in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollcast.envs.rollout import Rollout
from rollcast.envs.spaces import Array


@dataclass(frozen=True)
class Batch:
    """Like a Rollout, with the environments of all shards side by side."""

    observations: Array
    actions: Array
    log_probs: Array
    rewards: Array
    ended: Array
    timed_out: Array
    final_observations: Array
    restarted: Array


def join(rollouts: Sequence[Rollout]) -> Batch:
    """In shard order, and in fresh memory."""
    by_step = ("observations", "actions", "log_probs", "rewards", "ended", "timed_out")
    steps_of_finals = np.concatenate([rollout.timed_out.nonzero()[0] for rollout in rollouts])
    finals = np.concatenate([rollout.final_observations for rollout in rollouts])
    return Batch(
        **{name: np.concatenate([getattr(rollout, name) for rollout in rollouts], axis=1) for name in by_step},
        final_observations=finals[steps_of_finals.argsort(kind="stable")],
        restarted=np.concatenate([rollout.restarted for rollout in rollouts]),
    )


def advantages(batch: Batch, rewards: Array, values: Array, final_values: Array, gamma: float, lambda_: float) -> Array:
    """Generalized advantage estimation. `values` are of `observations`, and `final_values` of `final_observations`."""
    following = np.where(batch.ended, 0.0, values[1:])
    following[batch.timed_out] = final_values  # A time limit is not a terminal state.
    estimates: Array = rewards + gamma * following - values[:-1]
    decay = gamma * lambda_ * ~batch.ended
    for step in reversed(range(len(estimates) - 1)):
        estimates[step] += decay[step] * estimates[step + 1]
    return estimates
