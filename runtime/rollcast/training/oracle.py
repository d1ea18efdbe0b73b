"""Remote inference: the learner runs the policy for actors that have none."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rollcast.algorithms.device_policy import DevicePolicy
from rollcast.algorithms.policy import Policy, Snapshot, Team
from rollcast.algorithms.seat import ALONE, CPU, Seat
from rollcast.envs.spaces import Array
from rollcast.training.orders import Query


class Oracle:
    def __init__(self, seat: Seat = ALONE, *, merge: bool) -> None:
        """Merging several shards' batches is faster, but a row's last bits then depend on its neighbours."""
        self._seat, self._merge = seat, merge
        self._version = -1
        self._policies: Sequence[Policy | DevicePolicy] = ()

    def outputs(self, policy: Snapshot, queries: Sequence[Query]) -> list[Array]:
        if self._version != policy.updates:
            self._version, parts = policy.updates, Team(policy).policies
            self._policies = parts if self._seat.device == CPU else [DevicePolicy(part, self._seat) for part in parts]
        batches: dict[int, list[int]] = {}
        for index, query in enumerate(queries):
            batches.setdefault(query.part if self._merge else index, []).append(index)
        started = [self._start([queries[index] for index in indices]) for indices in batches.values()]
        answers: dict[int, Array] = {}
        for indices, outputs in zip(batches.values(), started, strict=True):
            ends = np.cumsum([len(queries[index].records) for index in indices])
            answers.update(zip(indices, np.split(outputs(), ends[:-1]), strict=True))
        return [answers[index] for index in range(len(queries))]

    def _start(self, batch: Sequence[Query]) -> Callable[[], Array]:
        policy, records = self._policies[batch[0].part], np.concatenate([query.records for query in batch])
        memory = batch[0].memory  # Only PPO has one, and its batches are never merged.
        return partial(policy.outputs, records, memory) if isinstance(policy, Policy) else policy.start(records, memory)
