"""Remote inference: the learner runs the policy for actors that have none."""

from collections.abc import Sequence

import numpy as np

from rollcast.algorithms.policy import Snapshot, Team
from rollcast.envs.spaces import Array
from rollcast.training.orders import Query


class Oracle:
    def __init__(self, *, merge: bool) -> None:
        """Merging several shards' batches is faster, but a row's last bits then depend on its neighbours."""
        self._merge = merge
        self._loaded: tuple[int, Team] | None = None

    def outputs(self, policy: Snapshot, queries: Sequence[Query]) -> list[Array]:
        if self._loaded is None or self._loaded[0] != policy.updates:
            self._loaded = policy.updates, Team(policy)
        batches: dict[int, list[int]] = {}
        for index, query in enumerate(queries):
            batches.setdefault(query.part if self._merge else index, []).append(index)
        answers: dict[int, Array] = {}
        for indices in batches.values():
            records = [queries[index].records for index in indices]
            first = queries[indices[0]]  # Only PPO has a memory, and its batches are never merged.
            outputs = self._loaded[1].policies[first.part].outputs(np.concatenate(records), first.memory)
            answers.update(zip(indices, np.split(outputs, np.cumsum(list(map(len, records)))[:-1]), strict=True))
        return [answers[index] for index in range(len(queries))]
