"""Decides which workers are ready: a worker gets tasks only once it has passed a probe by building the environment.

These are pure rules, like the dispatcher's.
"""

from collections import Counter
from collections.abc import Callable, Iterable

from rollcast.lifecycle.exits import backoff_seconds
from rollcast.training.pool.dispatcher import MAX_FAILURES, Worker


class Readiness:
    """Tracks each connected worker's probes, and repeats those that fail after a backoff."""

    def __init__(self) -> None:
        self.ready: set[Worker] = set()
        """The workers that have built the environment."""
        self.actors = 0
        """How many of the ready workers are actors."""
        self.last_error = ""
        """The cause of the latest probe that failed on an actor."""
        self._due: dict[Worker, float] = {}
        self._probing: dict[int, Worker] = {}
        self._failures: Counter[Worker] = Counter()
        self._ticket = 0

    def set_workers(self, workers: Iterable[Worker]) -> None:
        """Sets who is connected. A new worker is due for a probe at once."""
        present = set(workers)
        self.ready &= present
        self.actors = sum(not worker.evaluator for worker in self.ready)
        self._probing = {ticket: worker for ticket, worker in self._probing.items() if worker in present}
        self._failures = Counter({worker: count for worker, count in self._failures.items() if worker in present})
        unprobed = present - self.ready - set(self._probing.values())
        self._due = {worker: self._due.get(worker, 0.0) for worker in sorted(unprobed)}

    def start_probes(self, now: float) -> list[tuple[int, Worker]]:
        """Returns a ticket for each worker whose probe is due. They are negative, so never one of the dispatcher's."""
        probes = []
        for worker in [worker for worker, due in self._due.items() if due <= now]:
            self._ticket -= 1
            self._probing[self._ticket] = worker
            del self._due[worker]
            probes.append((self._ticket, worker))
        return probes

    def worker_of(self, ticket: int) -> Worker | None:
        """Returns the worker that a probe in progress went to, or None for any other ticket."""
        return self._probing.get(ticket)

    def passed(self, ticket: int) -> bool:
        """Records a success. Returns False if the ticket is not that of a probe in progress."""
        if worker := self._probing.pop(ticket, None):
            self.ready.add(worker)
            self.actors += not worker.evaluator
            del self._failures[worker]
        return bool(worker)

    def failed(self, ticket: int, cause: str, now: float) -> int:
        """Records a failure. Returns how often that worker has now failed, or 0 if the ticket is not a probe's."""
        if not (worker := self._probing.pop(ticket, None)):
            return 0
        self._due[worker] = now + backoff_seconds(self._failures[worker])
        self._failures[worker] += 1
        self.last_error = self.last_error if worker.evaluator else f"On {worker.name}: {cause}"
        return self._failures[worker]

    def all_failed(self, expected: int) -> bool:
        """Whether so many different actors, of the `expected` number, have failed that the rest need not be awaited."""
        return sum(not worker.evaluator for worker in self._failures) >= min(max(expected, 1), MAX_FAILURES)

    def cannot_reach(self, needed: int, expected: Callable[[], int]) -> bool:
        """Whether actors that keep failing leave fewer than `needed`, even once all `expected()` have connected."""
        failing = sum(count >= MAX_FAILURES and not worker.evaluator for worker, count in self._failures.items())
        if not failing:
            return False
        present = self.actors + sum(not worker.evaluator for worker in [*self._due, *self._probing.values()])
        return max(expected(), present) - failing < needed
