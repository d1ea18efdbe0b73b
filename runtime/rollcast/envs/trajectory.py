"""The experience that a shard collects in one round and sends to the learner."""

from dataclasses import dataclass, field

import numpy as np

from rollcast.envs.infos import Infos
from rollcast.envs.spaces import Array


@dataclass(frozen=True)
class Trajectory:
    """The experience of one policy, over T steps and B columns. A column is one agent in one environment.

    A column runs on across the ends of episodes. If it has fewer than T steps, the rest of it is padding.
    """

    observations: Array
    """`[T + 1, B, obs]`: packed observations. After a step that ends an episode comes the next episode's first."""
    actions: Array
    """`[T, B, act]`: the actions as the policy sampled them, before any clipping. Discrete ones are `[T, B]`."""
    log_probs: Array
    """`[T, B]`: the log probability of each action under the policy that sampled it."""
    rewards: Array
    """`[T, B]`: the reward that followed each action."""
    done: Array
    """`[T, B]`: whether the step ended its episode, by termination or by truncation."""
    truncated: Array
    """`[T, B]`: whether the step ended its episode without reaching a terminal state, as a time limit does."""
    final_observations: Array
    """`[K, obs]`: the episode's last observation for each of the K true entries of `truncated`, in row-major order."""
    lengths: Array
    """`[B]`: the number of real steps in each column. An agent that waits for its turn, or leaves, takes fewer."""
    columns: Array
    """`[B]`: each column's index among all of this policy's columns in the job."""
    rounds: Array
    """`[B]`: the number of the round in which each column's shard collected it."""
    restarted: Array
    """`[B]`: whether the column does not continue its last round, as when its environment could not be restored."""
    recurrent_state: Array | None = None
    """`[B, H]`: a recurrent policy's state before each column's first step. None for any other policy."""
    indices: Array | None = None
    """`[T, B, 2]`, if the algorithm asks for it: the number of each step's episode, and the steps before it in that."""
    terminal_observations: Array | None = None
    """For hindsight replay: like `final_observations`, for the steps that are `done` and not `truncated`."""

    @property
    def valid(self) -> Array:
        """`[T, B]`: True for real steps, and False for padding."""
        return np.asarray(np.arange(len(self.rewards))[:, None] < self.lengths)


@dataclass(frozen=True)
class Rollout:
    """Everything that one shard produces in one round.

    `shard_state_after` uses the fields from `open_episodes` on to work out where the shard's next round starts. They
    have an entry for each of the shard's N environments, and a whole vector environment counts as one.
    """

    trajectories: list[Trajectory]
    """One trajectory for each policy, in the order of `EnvSpec.groups`."""
    returns: list[float]
    """The return of each episode that ended. With several agents, it is the mean over those that learn."""
    episode_lengths: list[int]
    """The number of steps in each of those episodes."""
    agent_returns: dict[str, list[float]]
    """Each agent's own returns in those episodes. It is empty for a Gymnasium environment."""
    infos: Infos
    """The numbers that those episodes reported in their `info`."""
    open_episodes: Array
    """`[N, 3]`: the number, length and digest of each environment's unfinished episode at the end of the round."""
    env_kwargs: list[str]
    """The keyword arguments, as JSON, with which each of those episodes began."""
    action_log: Array | None = None
    """`[T, N, ...]`: what it takes to repeat each step. None if the actions of the only trajectory are enough."""
    recurrent_state: Array | None = None
    """`[N, H]`: a recurrent policy's state at the end of the round. A vector environment's states share one row."""
    saved_states: list[bytes] | None = None
    """What each environment's adapter has saved at the end of the round, if the environment has `get_state`."""
    opponents: list[int] | None = None
    """In a league, the opponent in each unfinished episode."""
    games: list[tuple[int, int]] = field(default_factory=list)
    """In a league, the opponent and the outcome of each episode against a snapshot that has ended."""

    @property
    def nbytes(self) -> int:
        """The size of the trajectories, the action log and any saved states, in bytes."""
        arrays = [array for trajectory in self.trajectories for array in vars(trajectory).values()]
        saved = sum(map(len, self.saved_states or ()))
        return saved + sum(array.nbytes for array in [*arrays, self.action_log] if array is not None)


def step_indices(first: Array, done: Array) -> Array:
    """Returns a trajectory's `indices`, from those `[B, 2]` of its first step and from its `done`."""
    steps, starts = np.arange(len(done))[:, None], np.concatenate([np.zeros_like(done[:1]), done[:-1]])
    began_at = np.maximum.accumulate(np.where(starts, steps, -first[:, 1]))
    return np.stack([first[:, 0] + starts.cumsum(axis=0), steps - began_at], axis=2)
