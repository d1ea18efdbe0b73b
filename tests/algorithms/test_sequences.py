"""Minibatches for a recurrent policy."""

import numpy as np

from rollcast.algorithms.sequences import sequence_minibatches


def test_minibatches_hold_whole_sequences_and_every_row_once():
    sequence = np.array([0, 3, 0, 3, 1, 3, 1, 3, 1, 7])
    batches = sequence_minibatches(sequence, 3, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(10))
    assert all(len(rows) >= 3 for rows in batches[:-1]) and len(batches) > 1
    assert sum(len(set(sequence[rows])) for rows in batches) == 4
