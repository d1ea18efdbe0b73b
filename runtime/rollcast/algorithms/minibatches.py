"""One epoch of PPO's minibatches, as one learner has them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rollcast.algorithms.seat import Seat
from rollcast.algorithms.threads import whole_threads
from rollcast.envs.spaces import Array


class Hand(NamedTuple):
    """One learner's rows of a minibatch."""

    rows: Array
    advantages: Array
    """Standardized over the whole minibatch."""
    share: float
    """Of the whole minibatch. With 0, the rows are borrowed."""


def deal(
    advantages: Array,
    threads: Array | None,
    size: int,
    steps: int,
    share: float,
    seat: Seat,
    generator: np.random.Generator,
) -> Iterator[Hand]:
    """All learners together have `steps` rows, and `size` in a minibatch. This one has `share` of each."""
    own_size = max(math.ceil(size * share), 1)
    if threads is None:
        hands = np.split(generator.permutation(len(advantages)), range(own_size, len(advantages), own_size))
    else:
        hands = whole_threads(threads, own_size, generator)
    sums = np.zeros((-(-steps // size), 3))
    for index, rows in enumerate(hands if share else ()):
        sums[index] = len(rows), advantages[rows].sum(), np.square(advantages[rows]).sum()
    for index, (count, total, squares) in enumerate(seat.total(sums).tolist()):
        if count:
            rows = hands[min(index, len(hands) - 1)]
            own = advantages[rows]
            if count > 1:
                own = (own - total / count) / (math.sqrt(max(squares - total * total / count, 0) / (count - 1)) + 1e-8)
            yield Hand(rows, own, sums[index, 0] / count)
