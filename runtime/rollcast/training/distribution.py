"""Which policy version each actor has, and when it is sent a newer one: with its next task, never in between."""

from collections.abc import Iterable
from dataclasses import replace

from rollcast.algorithms.policy import Snapshot
from rollcast.spec.training import Training
from rollcast.training.dispatcher import Worker


class Distribution:
    policy: Snapshot
    """The latest that was published."""

    def __init__(self, training: Training) -> None:
        self.sent = 0
        self._remote = training.inference == "remote"
        self._to_all = training.mode == "sync" or training.model_distribution == "all"
        self._held: dict[Worker, int] = {}
        self._entitled: set[str] = set()

    def publish(self, policy: Snapshot, consumed: Iterable[str] = ()) -> None:
        """`consumed` names the actors whose rollouts have been learned from or dropped since the last call."""
        self.policy = policy.for_acting()
        self._entitled.update(consumed)

    def set_workers(self, workers: set[Worker]) -> None:
        self._held = {worker: version for worker, version in self._held.items() if worker in workers}

    def for_task(self, actor: Worker) -> tuple[Snapshot | None, int]:
        """What to send with the actor's next task, and the version that will collect it."""
        held, newest = self._held.get(actor), self.policy.updates
        if held == newest or not (held is None or self._remote or self._to_all or actor.name in self._entitled):
            return None, self._held[actor]
        self._held[actor] = newest
        self._entitled.discard(actor.name)
        if self._remote:
            return replace(self.policy, parts=[]) if held is None else None, newest
        self.sent += 1
        return self.policy, newest
