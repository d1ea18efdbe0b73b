"""Who does which task. These are pure rules: the dispatcher has no socket, and is told the time.

A task is finished exactly once. It is out under at most one ticket, and only the answer to that ticket counts.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from rollcast.lifecycle.exits import backoff_seconds
from rollcast.lifecycle.reports import ExitRecord

MAX_FAILURES = 3
# How long a supervisor may take to say whether a lost worker crashed by itself.
VERDICT_SECONDS = 5.0


class Worker(NamedTuple):
    """One unbroken connection to an actor or an evaluator."""

    name: str
    incarnation: int = 1
    epoch: int = 0
    evaluator: bool = False


class Kind(Enum):
    COLLECT = auto()
    EVALUATE = auto()


class Task(NamedTuple):
    kind: Kind
    number: int = 0
    """The round to collect, or the steps of the policy to evaluate."""
    shard: int = 0

    def __str__(self) -> str:
        if self.kind is Kind.COLLECT:
            return f"round {self.number} of shard {self.shard}"
        return f"the evaluation at step {self.number}"


class Assignment(NamedTuple):
    ticket: int
    task: Task
    worker: Worker
    moved: bool
    """The worker does not have the shard's environments."""
    release: tuple[int, ...]
    """Shards that have left the worker since its last rollout."""


@dataclass
class _History:
    failed_on: list[str] = field(default_factory=list)
    lost_with: dict[tuple[str, int], float] = field(default_factory=dict)
    """The processes that were lost while at this task, and when."""
    not_before: float = 0.0

    def holds_back(self, now: float) -> bool:
        # A task that kills its worker would otherwise go through all of them before the first verdict came.
        undecided = sum(now - at < VERDICT_SECONDS for at in self.lost_with.values())
        return now < self.not_before or len(self.failed_on) + undecided >= MAX_FAILURES


class Dispatcher:
    def __init__(self, shards: int) -> None:
        self.failure: str | None = None
        """Why the job must fail."""
        self._shards = shards
        self._queues: dict[Worker, dict[int, Task]] = {}
        self._holders: dict[int, Worker] = {}
        self._residents: dict[Worker, set[int]] = {}
        """For each actor, the shards that live there."""
        self._homes: dict[int, Worker] = {}
        self._unbuilt: set[int] = set()
        """Shards that have had no task in their present home."""
        self._left: dict[Worker, list[int]] = {}
        self._waiting: list[Task] = []
        self._histories: dict[Task, _History] = {}
        self._ticket = 0

    def holder(self, ticket: int) -> Worker | None:
        return self._holders.get(ticket)

    def submit(self, task: Task) -> None:
        self._waiting.append(task)

    def rebalance(self) -> None:
        """Actors with more than their share give up the rest, as far as it is idle. Only those shards move."""
        share, extra = divmod(self._shards, len(self._residents) or 1)
        for rank, actor in enumerate(sorted(self._residents, key=lambda actor: -len(self._residents[actor]))):
            if (surplus := len(self._residents[actor]) - share - (rank < extra)) > 0:
                busy = {task.shard for task in self._queues[actor].values() if task.kind is Kind.COLLECT}
                for shard in sorted(self._residents[actor] - busy)[-surplus:]:
                    self._evict(shard)

    def offer(self, idle: Iterable[int], depth: int) -> list[int]:
        """Those of these shards that would leave no actor with more than `depth` tasks, the least busy one's first."""
        backlogs, offers = {actor: len(self._queues[actor]) for actor in self._residents}, []
        for shard in idle if backlogs else ():
            if shard not in self._homes:
                self._settle(shard, min(self._residents, key=lambda actor: len(self._residents[actor])))
            if (backlog := backlogs[self._homes[shard]]) < depth:
                offers.append((backlog, shard))
                backlogs[self._homes[shard]] += 1
        return [shard for _, shard in sorted(offers, key=lambda offer: offer[0])]

    def set_workers(self, workers: Iterable[Worker], now: float) -> list[tuple[Task, Worker]]:
        """Takes back the shards of those who are gone, and their tasks, which it returns."""
        workers, lost = set(workers), []
        for worker in sorted(self._queues.keys() - workers):
            tasks = [self._take_back(ticket) for ticket in list(self._queues[worker])]
            if tasks:  # It works in order, so it was at the first.
                self._history(tasks[0]).lost_with[worker.name, worker.incarnation] = now
            self._waiting += tasks
            lost += [(task, worker) for task in tasks]
            for shard in self._residents.pop(worker, ()):
                del self._homes[shard]
            del self._queues[worker]
            self._left.pop(worker, None)
        for worker in sorted(workers - self._queues.keys()):
            self._queues[worker] = {}
            if not worker.evaluator:
                self._residents[worker] = set()
        return lost

    def assign(self, now: float) -> list[Assignment]:
        """Hands out every task that can go."""
        assignments, waiting, self._waiting = [], self._waiting, []
        for task in waiting:
            history = self._histories.get(task)
            worker = None if history and history.holds_back(now) else self._worker_for(task, history)
            if worker is None:
                self._waiting.append(task)
                continue
            moved, release = False, []
            if task.kind is Kind.COLLECT:
                if task.shard not in self._homes:
                    self._settle(task.shard, worker)
                moved, release = task.shard in self._unbuilt, self._left.pop(worker, [])
                self._unbuilt.discard(task.shard)
            self._ticket += 1
            self._holders[self._ticket], self._queues[worker][self._ticket] = worker, task
            assignments.append(Assignment(self._ticket, task, worker, moved, tuple(release)))
        return assignments

    def finish(self, ticket: int) -> Task | None:
        """The task that this answer completes, or None if the ticket has been taken back."""
        if ticket not in self._holders:
            return None
        task = self._take_back(ticket)
        self._histories.pop(task, None)
        return task

    def fail(self, ticket: int, cause: str, now: float) -> Task | None:
        """The worker lives, but the task raised an error. Returns as `finish` does."""
        if ticket not in self._holders:
            return None
        name, task = self._holders[ticket].name, self._take_back(ticket)
        if task.kind is Kind.COLLECT:
            self._evict(task.shard)
        self._history(task).not_before = now + backoff_seconds(len(self._history(task).failed_on))
        self._count(task, name, f"On {name}: {cause}")
        self._waiting.append(task)
        return task

    def judge(self, endings: Mapping[str, ExitRecord]) -> None:
        """A worker that crashed by itself counts against its task. One that was killed or evicted does not."""
        for task, history in self._histories.items():
            for name, incarnation in list(history.lost_with):
                if (ending := endings.get(name)) and ending.incarnation >= incarnation:
                    del history.lost_with[name, incarnation]
                    if ending.own_fault and ending.incarnation == incarnation:
                        self._count(task, name, ending.cause)

    def _worker_for(self, task: Task, history: _History | None) -> Worker | None:
        if task.kind is Kind.COLLECT and task.shard in self._homes:
            return self._homes[task.shard]
        evaluators = [worker for worker in self._queues if worker.evaluator] if task.kind is Kind.EVALUATE else []
        loads = self._residents if task.kind is Kind.COLLECT else self._queues
        failed_on = history.failed_on if history else []
        return min(evaluators or self._residents, key=lambda w: (w.name in failed_on, len(loads[w])), default=None)

    def _count(self, task: Task, name: str, cause: str) -> None:
        failed_on = self._history(task).failed_on
        failed_on.append(name)
        if len(failed_on) >= MAX_FAILURES:
            self.failure = self.failure or f"{task} failed {MAX_FAILURES} times in a row. {cause}"

    def _history(self, task: Task) -> _History:
        return self._histories.setdefault(task, _History())

    def _take_back(self, ticket: int) -> Task:
        return self._queues[self._holders.pop(ticket)].pop(ticket)

    def _settle(self, shard: int, actor: Worker) -> None:
        self._homes[shard] = actor
        self._residents[actor].add(shard)
        self._unbuilt.add(shard)

    def _evict(self, shard: int) -> None:
        actor = self._homes.pop(shard)
        self._residents[actor].remove(shard)
        self._left.setdefault(actor, []).append(shard)
