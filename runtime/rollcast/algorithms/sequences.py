"""Cuts a trajectory into the sequences that a recurrent policy learns from, and groups those into minibatches."""

import numpy as np

from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory


def split_sequences(trajectory: Trajectory) -> tuple[Array, Array, Array]:
    """Returns the three arrays of a `rollcast.models.obs_batch.Sequences`.

    Their rows are the trajectory's `observations`, flattened from `[T + 1, B]`, and then its `final_observations`.
    """
    assert trajectory.recurrent_state is not None
    starts = np.concatenate([np.ones((1, len(trajectory.lengths)), bool), trajectory.done])
    sequence = starts.T.cumsum().reshape(starts.T.shape).T - 1
    steps = np.arange(len(starts))[:, None]
    position = steps - np.maximum.accumulate(np.where(starts, steps, 0))
    initial_state = np.zeros((sequence.max() + 1, trajectory.recurrent_state.shape[1]), np.float32)
    initial_state[sequence[0]] = trajectory.recurrent_state
    return (
        np.concatenate([sequence.ravel(), sequence[:-1][trajectory.truncated]]),
        np.concatenate([position.ravel(), position[:-1][trajectory.truncated] + 1]),
        initial_state,
    )


def sequence_minibatches(sequence: Array, size: int, rng: np.random.Generator) -> list[Array]:
    """Returns the rows of each minibatch, given the number `[B]` of each row's sequence.

    Sequences are shuffled, and a minibatch takes whole ones until it has at least `size` rows.
    """
    order = rng.permutation(sequence.max() + 1)[sequence].argsort(kind="stable")
    cuts = [0]
    for start in (np.flatnonzero(np.diff(sequence[order])) + 1).tolist():
        if start - cuts[-1] >= size:
            cuts.append(start)
    return np.split(order, cuts[1:])
