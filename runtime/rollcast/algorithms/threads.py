"""Cuts a track into the sequences that a recurrent policy learns from, and groups those into minibatches."""

import numpy as np

from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory


def threads_of(track: Trajectory) -> tuple[Array, Array, Array]:
    """The thread and the place of each of `observations`, row by row, and then of each of `final_observations`; and
    each thread's first memory."""
    assert track.recurrent_state is not None
    starts = np.concatenate([np.ones((1, len(track.lengths)), bool), track.done])
    thread = starts.T.cumsum().reshape(starts.T.shape).T - 1
    steps = np.arange(len(starts))[:, None]
    place = steps - np.maximum.accumulate(np.where(starts, steps, 0))
    memory = np.zeros((thread.max() + 1, track.recurrent_state.shape[1]), np.float32)
    memory[thread[0]] = track.recurrent_state
    return (
        np.concatenate([thread.ravel(), thread[:-1][track.truncated]]),
        np.concatenate([place.ravel(), place[:-1][track.truncated] + 1]),
        memory,
    )


def whole_threads(thread: Array, size: int, generator: np.random.Generator) -> list[Array]:
    """The rows of each minibatch. Threads are shuffled, and join one until it has at least `size` rows."""
    order = generator.permutation(thread.max() + 1)[thread].argsort(kind="stable")
    cuts = [0]
    for start in (np.flatnonzero(np.diff(thread[order])) + 1).tolist():
        if start - cuts[-1] >= size:
            cuts.append(start)
    return np.split(order, cuts[1:])
