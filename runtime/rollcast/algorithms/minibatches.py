"""Shuffles an on-policy batch into the minibatches of one epoch, and standardizes each one's advantages."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rollcast.algorithms.sequences import sequence_minibatches
from rollcast.envs.spaces import Array
from rollcast.models.dist_context import DistContext


class Minibatch(NamedTuple):
    """One learner's part of a minibatch."""

    rows: Array
    """`[B]`: the indices of its transitions in this learner's batch."""
    advantages: Array
    """`[B]`: their advantages, standardized over all learners' parts together if that was asked for."""
    batch_fraction: float
    """This learner's fraction of the minibatch. At 0 it contributes a zero gradient."""


def minibatches(
    advantages: Array,
    sequence: Array | None,
    size: int,
    total_rows: int,
    batch_fraction: float,
    dist: DistContext,
    rng: np.random.Generator,
    *,
    standardize: bool = True,
) -> Iterator[Minibatch]:
    """Yields one epoch's minibatches of this learner's rows, whose advantages are `advantages`.

    All learners together have `total_rows` rows, and `size` in a minibatch; this one has `batch_fraction` of each.
    For a recurrent policy, `sequence` has the number of each row's sequence, and a minibatch holds whole sequences.
    """
    own_size = max(math.ceil(size * batch_fraction), 1)
    if sequence is None:
        order = rng.permutation(len(advantages))
        starts = np.arange(0, len(order), own_size)
    else:
        parts = sequence_minibatches(sequence, own_size, rng)
        order, starts = np.concatenate(parts), np.cumsum([0, *map(len, parts[:-1])])
    shuffled, lengths = advantages[order], np.diff(starts, append=len(order))
    own = np.column_stack([lengths, np.add.reduceat(shuffled, starts), np.add.reduceat(shuffled * shuffled, starts)])
    sums = np.zeros((-(-total_rows // size), 3))
    if batch_fraction:
        sums[: len(own)] = own
    counts, totals, squares = dist.all_reduce_array(sums).T
    # A minibatch of one row is left as it is.
    several, divisors = (counts > 1) & standardize, np.maximum(counts, 2)
    means = np.where(several, totals / divisors, 0)
    stds = np.where(several, np.sqrt(np.maximum(squares - totals * means, 0) / (divisors - 1)) + 1e-8, 1)
    used = np.minimum(np.arange(len(own)), len(sums) - 1).repeat(lengths)
    standardized = ((shuffled - means[used]) / stds[used]).astype(np.float32)
    spans = [*map(slice, starts.tolist(), (starts + lengths).tolist())]
    for index, (own_count, count) in enumerate(zip(sums[:, 0].tolist(), counts.tolist(), strict=True)):
        if count:
            span = spans[min(index, len(spans) - 1)]
            yield Minibatch(order[span], standardized[span], own_count / count)
