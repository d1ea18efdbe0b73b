"""The rollouts that wait to be learned from. In async mode the queue is bounded in bytes and in policy lag."""

from collections import deque
from typing import NamedTuple

from rollcast.envs.trajectory import Rollout
from rollcast.errors import UnfixableError
from rollcast.spec.training import Training

# Unless the job sets maxPolicyLag, it is the number of updates in this many rounds.
_DEFAULT_LAG_ROUNDS = 8


class QueuedRollout(NamedTuple):
    """A rollout, and where it came from."""

    rollout: Rollout
    policy_version: int
    """The `updates` of the weights that collected it."""
    actor: str


class RolloutQueue:
    """A first-in, first-out queue of rollouts."""

    def __init__(self, training: Training) -> None:
        self.nbytes = 0
        """The size of the queued rollouts."""
        self.batch_size = training.algorithm.settings.rollouts_per_update
        """The number of rollouts in one update of async mode."""
        lag, updates_per_round = training.max_policy_lag, -(-training.shards // self.batch_size)
        self._max_lag = _DEFAULT_LAG_ROUNDS * updates_per_round if lag is None else lag
        self._max_bytes, self._bounded = training.max_queue_bytes, training.mode == "async"
        self._largest = 0
        """The size of the largest rollout so far."""
        self._items: deque[QueuedRollout] = deque()

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: QueuedRollout) -> None:
        """Adds a rollout. Raises UnfixableError if the queue could never hold one update's."""
        size = item.rollout.nbytes
        self._items.append(item)
        self.nbytes, self._largest = self.nbytes + size, max(self._largest, size)
        if self._bounded and (needed := self.batch_size * size) > self._max_bytes:
            raise UnfixableError(
                f"the rollouts of one update take {needed:,} bytes, above maxQueueBytes ({self._max_bytes:,})"
            )

    def take(self, count: int) -> list[QueuedRollout]:
        """Removes and returns the oldest `count` rollouts."""
        taken = [self._items.popleft() for _ in range(count)]
        self.nbytes -= sum(item.rollout.nbytes for item in taken)
        return taken

    def drop_stale(self, version: int) -> list[QueuedRollout]:
        """Removes and returns the rollouts that are more than `maxPolicyLag` updates behind `version`."""
        oldest = version - self._max_lag
        if stale := [item for item in self._items if item.policy_version < oldest]:
            self._items = deque(item for item in self._items if item.policy_version >= oldest)
            self.nbytes -= sum(item.rollout.nbytes for item in stale)
        return stale

    def has_room(self, in_flight: int) -> bool:
        """Whether one more rollout, after the `in_flight` ones, would fit in `maxQueueBytes` and not become stale."""
        if (ahead := len(self) + in_flight) < self.batch_size:
            return True
        fits = bool(self._largest) and self.nbytes + (in_flight + 1) * self._largest <= self._max_bytes
        return fits and ahead // self.batch_size <= self._max_lag
