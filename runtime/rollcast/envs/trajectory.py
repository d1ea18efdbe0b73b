"""What a shard gives the learner each round, and what the learner keeps so that it can move the shard."""

from dataclasses import dataclass, field

import numpy as np

from rollcast.envs.infos import Infos
from rollcast.envs.spaces import Array


@dataclass(frozen=True)
class Trajectory:
    """One policy's experience. Arrays are indexed by step, then by column: one agent in one environment."""

    observations: Array
    """Records, one step longer than the rest. After an episode's end comes the next episode's first."""
    actions: Array
    """As the policy drew them, before any clipping."""
    log_probs: Array
    rewards: Array
    done: Array
    truncated: Array
    """Ended, but not in a terminal state."""
    final_observations: Array
    """One for each true `timed_out`, in row-major order."""
    lengths: Array
    """Of each column. Agents that wait or leave take fewer steps, and the rest is padding."""
    columns: Array
    """Each column's number among all of this policy's in the job."""
    rounds: Array
    """For each column, its shard's round."""
    restarted: Array
    """For each column: its environment could not be restored, so this round does not continue the last one."""
    recurrent_state: Array | None = None
    """For each column, a recurrent policy's state before its first step."""

    @property
    def valid(self) -> Array:
        return np.asarray(np.arange(len(self.rewards))[:, None] < self.lengths)


@dataclass(frozen=True)
class Rollout:
    """One round of one shard."""

    trajectories: list[Trajectory]
    """One for each part of the cast."""
    returns: list[float]
    """Of the episodes that ended. With several agents, the mean of theirs."""
    agent_returns: dict[str, list[float]]
    """Empty for a Gymnasium environment."""
    marks: Array
    """For each environment, as the round ends: its episode's number, length and digest."""
    env_kwargs: list[str]
    """For each environment, those with which that episode began."""
    tape: Array | None = None
    """With several agents or a batched simulator: what each step takes to repeat. Otherwise the actions are enough."""
    infos: Infos = field(default_factory=dict)
    recurrent_state: Array | None = None
    """For each of `marks`, a recurrent policy's state."""

    @property
    def nbytes(self) -> int:
        """In bytes."""
        arrays = [array for track in self.trajectories for array in vars(track).values()]
        return sum(array.nbytes for array in [*arrays, self.tape] if array is not None)
