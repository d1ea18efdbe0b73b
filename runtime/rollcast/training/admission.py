"""A worker gets tasks only once it has built an environment. These are pure rules, like the dispatcher's."""

from collections import Counter
from collections.abc import Callable, Iterable

from rollcast.lifecycle.exits import backoff_seconds
from rollcast.training.dispatcher import MAX_FAILURES, Worker


class Admission:
    def __init__(self) -> None:
        self.ready: set[Worker] = set()
        self.actors = 0
        """How many of them are actors."""
        self.cause = ""
        """Of an actor's latest failure."""
        self._due: dict[Worker, float] = {}
        self._asked: dict[int, Worker] = {}
        self._failures: Counter[Worker] = Counter()
        self._ticket = 0

    def set_workers(self, workers: Iterable[Worker]) -> None:
        present = set(workers)
        self.ready &= present
        self.actors = sum(not worker.evaluator for worker in self.ready)
        self._asked = {ticket: worker for ticket, worker in self._asked.items() if worker in present}
        self._failures = Counter({worker: count for worker, count in self._failures.items() if worker in present})
        unasked = present - self.ready - set(self._asked.values())
        self._due = {worker: self._due.get(worker, 0.0) for worker in sorted(unasked)}

    def probes(self, now: float) -> list[tuple[int, Worker]]:
        """Who is to try now, and under which ticket. These count down, so that they are never the dispatcher's."""
        probes = []
        for worker in [worker for worker, due in self._due.items() if due <= now]:
            self._ticket -= 1
            self._asked[self._ticket] = worker
            del self._due[worker]
            probes.append((self._ticket, worker))
        return probes

    def passed(self, ticket: int) -> bool:
        """False if that is no probe's ticket, or no longer is."""
        if worker := self._asked.pop(ticket, None):
            self.ready.add(worker)
            self.actors += not worker.evaluator
            del self._failures[worker]
        return bool(worker)

    def failed(self, ticket: int, cause: str, now: float) -> int:
        """Returns how often that worker has now failed, or 0 if the ticket is not a probe's."""
        if not (worker := self._asked.pop(ticket, None)):
            return 0
        self._due[worker] = now + backoff_seconds(self._failures[worker])
        self._failures[worker] += 1
        self.cause = self.cause if worker.evaluator else f"On {worker.name}: {cause}"
        return self._failures[worker]

    def all_failed(self, expected: int) -> bool:
        """Whether so many different actors have failed that the rest need not be waited for."""
        return sum(not worker.evaluator for worker in self._failures) >= min(max(expected, 1), MAX_FAILURES)

    def hopeless(self, needed: int, expected: Callable[[], int]) -> bool:
        """Whether actors that keep failing leave fewer than `needed`, even once all `expected` are here."""
        failing = sum(count >= MAX_FAILURES and not worker.evaluator for worker, count in self._failures.items())
        if not failing:
            return False
        present = self.actors + sum(not worker.evaluator for worker in [*self._due, *self._asked.values()])
        return max(expected(), present) - failing < needed
