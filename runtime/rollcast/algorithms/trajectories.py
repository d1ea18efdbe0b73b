"""Small operations on trajectories. `rollcast.envs.trajectory.Trajectory` describes their arrays."""

from collections.abc import Sequence

import numpy as np

from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory


def non_empty(trajectories: Sequence[Trajectory]) -> list[Trajectory]:
    """Leaves out the trajectories that have no steps, as when a policy's agents had no turn in a rollout."""
    return [trajectory for trajectory in trajectories if len(trajectory.rewards)]


def count_transitions(trajectories: Sequence[Trajectory]) -> int:
    """Returns the number of transitions, without padding."""
    return sum(int(trajectory.lengths.sum()) for trajectory in trajectories)


def concatenate(trajectories: Sequence[Trajectory]) -> Trajectory:
    """Joins trajectories along B, in order and in fresh memory, but for their terminal observations.

    Shorter ones are padded along T.
    """
    steps = max(len(trajectory.rewards) for trajectory in trajectories)

    def padded(trajectory: Trajectory, name: str) -> Array:
        array: Array = getattr(trajectory, name)
        if len(trajectory.rewards) == steps:
            return array
        widths = [(0, steps - len(trajectory.rewards)), *[(0, 0)] * (array.ndim - 1)]
        return np.pad(array, widths, "edge" if name == "observations" else "constant")

    by_step: tuple[str, ...] = ("observations", "actions", "log_probs", "rewards", "done", "truncated")
    by_step += () if trajectories[0].indices is None else ("indices",)
    recurrent = [] if trajectories[0].recurrent_state is None else ["recurrent_state"]
    by_column = ("lengths", "columns", "rounds", "restarted", *recurrent)
    steps_of_finals = np.concatenate([one.truncated.nonzero()[0] for one in trajectories])
    finals = np.concatenate([one.final_observations for one in trajectories])
    return Trajectory(
        **{name: np.concatenate([padded(one, name) for one in trajectories], axis=1) for name in by_step},
        **{name: np.concatenate([getattr(one, name) for one in trajectories]) for name in by_column},
        final_observations=finals[steps_of_finals.argsort(kind="stable")],
    )


def next_observations(trajectory: Trajectory) -> Array:
    """Returns the packed observation `[T, B, ...]` that each step led to.

    After a terminal state, which needs no value, that is the first observation of the next episode, unless the
    trajectory has `terminal_observations`.
    """
    observations = trajectory.observations[1:].copy()
    observations[trajectory.truncated] = trajectory.final_observations
    if trajectory.terminal_observations is not None:
        observations[trajectory.done & ~trajectory.truncated] = trajectory.terminal_observations
    return observations


def step_details(trajectory: Trajectory) -> dict[str, Array]:
    """Returns what a user's algorithm is told of each step beside its transition. Each array is `[T, B]`."""
    assert trajectory.indices is not None
    return {
        "log_probs": trajectory.log_probs,
        "truncated": trajectory.truncated,
        "episodes": trajectory.indices[..., 0],
        "times": trajectory.indices[..., 1],
        "columns": np.broadcast_to(trajectory.columns, trajectory.rewards.shape),
    }
