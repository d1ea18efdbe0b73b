"""Decides which worker runs which task. These are pure rules: the dispatcher has no socket, and is told the time.

A task is finished exactly once. Each attempt at it has a ticket, at most one ticket is valid at a time, and only the
response to that ticket counts. A shard stays on one actor for as long as it can, because moving it means resimulating
its open episodes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rollcast.lifecycle.exits import backoff_seconds
from rollcast.lifecycle.reports import ExitRecord
from rollcast.training.protocol import RolloutTask, SpotCheckTask, Task

MAX_FAILURES = 3
"""The job fails when one task has failed this often in a row."""
EXIT_RECORD_SECONDS = 5.0
"""How long a supervisor may take to say whether a lost worker crashed by itself."""


class Worker(NamedTuple):
    """One unbroken connection to an actor or an evaluator."""

    name: str
    incarnation: int = 1
    epoch: int = 0
    """The learner's count of connections to this name."""
    evaluator: bool = False


class Assignment(NamedTuple):
    """The dispatcher's decision that a worker attempts a task."""

    ticket: int
    task: Task
    worker: Worker
    moved: bool
    """Whether the worker lacks the shard's environments, and so must be sent their state."""
    release: tuple[int, ...]
    """The shards that have left the worker since its last rollout."""


@dataclass
class _Attempts:
    """What has gone wrong with one task so far."""

    failed_on: list[str] = field(default_factory=list)
    lost_with: dict[tuple[str, int], float] = field(default_factory=dict)
    """The name and incarnation of each process that was lost while it ran the task, and when."""
    not_before: float = 0.0

    def must_wait(self, now: float) -> bool:
        # A task that kills its worker would otherwise go through all of them before the first exit record came.
        undecided = sum(now - at < EXIT_RECORD_SECONDS for at in self.lost_with.values())
        return now < self.not_before or len(self.failed_on) + undecided >= MAX_FAILURES


class Dispatcher:
    """Places shards on actors, assigns tasks to workers, and retries the tasks that fail."""

    def __init__(self, shards: int) -> None:
        self.failure: str | None = None
        """Why the job must fail, once a task has failed too often."""
        self._shards = shards
        self._tasks_of: dict[Worker, dict[int, Task]] = {}
        """For each worker, its tasks by ticket, in the order in which it runs them."""
        self._worker_of_ticket: dict[int, Worker] = {}
        self._shards_of: dict[Worker, set[int]] = {}
        """For each actor, the shards that are placed on it."""
        self._actor_of_shard: dict[int, Worker] = {}
        self._unbuilt: set[int] = set()
        """The shards that have had no task since they were placed."""
        self._to_release: dict[Worker, list[int]] = {}
        self._waiting: list[Task] = []
        self._attempts: dict[Task, _Attempts] = {}
        self._ticket = 0

    def worker_of(self, ticket: int) -> Worker | None:
        """Returns the worker that holds a ticket, or None if the ticket is no longer valid."""
        return self._worker_of_ticket.get(ticket)

    def submit(self, task: Task) -> None:
        """Queues a task for the next call of `assign`."""
        self._waiting.append(task)

    def rebalance(self) -> None:
        """Takes idle shards away from actors that have more than their share. No other shard moves."""
        share, extra = divmod(self._shards, len(self._shards_of) or 1)
        for rank, actor in enumerate(sorted(self._shards_of, key=lambda actor: -len(self._shards_of[actor]))):
            if (surplus := len(self._shards_of[actor]) - share - (rank < extra)) > 0:
                busy = {task.shard for task in self._tasks_of[actor].values() if isinstance(task, RolloutTask)}
                for shard in sorted(self._shards_of[actor] - busy)[-surplus:]:
                    self._evict(shard)

    def available_shards(self, idle: Iterable[int], depth: int) -> list[int]:
        """Returns the `idle` shards that would leave no actor with more than `depth` tasks, the least busy first."""
        backlogs, available = {actor: len(self._tasks_of[actor]) for actor in self._shards_of}, []
        for shard in idle if backlogs else ():
            if shard not in self._actor_of_shard:
                self._place(shard, min(self._shards_of, key=lambda actor: len(self._shards_of[actor])))
            if (backlog := backlogs[self._actor_of_shard[shard]]) < depth:
                available.append((backlog, shard))
                backlogs[self._actor_of_shard[shard]] += 1
        return [shard for _, shard in sorted(available, key=lambda pair: pair[0])]

    def set_workers(self, workers: Iterable[Worker], now: float) -> list[tuple[Task, Worker]]:
        """Sets who is ready. The shards and tasks of workers that are gone are taken back; it returns those tasks."""
        workers, lost = set(workers), []
        for worker in sorted(self._tasks_of.keys() - workers):
            tasks = [self._take_back(ticket) for ticket in list(self._tasks_of[worker])]
            # A worker runs its tasks in order, so it was at the first.
            if tasks and not isinstance(tasks[0], SpotCheckTask):
                self._attempts_at(tasks[0]).lost_with[worker.name, worker.incarnation] = now
            self._waiting += [task for task in tasks if not isinstance(task, SpotCheckTask)]
            lost += [(task, worker) for task in tasks]
            for shard in self._shards_of.pop(worker, ()):
                del self._actor_of_shard[shard]
            del self._tasks_of[worker]
            self._to_release.pop(worker, None)
        for worker in sorted(workers - self._tasks_of.keys()):
            self._tasks_of[worker] = {}
            if not worker.evaluator:
                self._shards_of[worker] = set()
        return lost

    def assign(self, now: float) -> list[Assignment]:
        """Assigns every waiting task that can start now."""
        assignments, waiting, self._waiting = [], self._waiting, []
        for task in waiting:
            attempts = self._attempts.get(task) if self._attempts else None
            worker = None if attempts and attempts.must_wait(now) else self._choose_worker(task, attempts)
            if worker is None:
                self._waiting.append(task)
                continue
            moved, release = False, []
            if isinstance(task, RolloutTask):
                if task.shard not in self._actor_of_shard:
                    self._place(task.shard, worker)
                moved, release = task.shard in self._unbuilt, self._to_release.pop(worker, [])
                self._unbuilt.discard(task.shard)
            self._ticket += 1
            self._worker_of_ticket[self._ticket], self._tasks_of[worker][self._ticket] = worker, task
            assignments.append(Assignment(self._ticket, task, worker, moved, tuple(release)))
        return assignments

    def finish(self, ticket: int) -> Task | None:
        """Records a success. Returns the ticket's task, or None if the ticket is no longer valid."""
        if ticket not in self._worker_of_ticket:
            return None
        task = self._take_back(ticket)
        self._attempts.pop(task, None)
        return task

    def resend(self, ticket: int) -> None:
        """Queues a rollout that its actor has declined. It is sent with its shard's state, and counts as no failure."""
        if ticket in self._worker_of_ticket and isinstance(task := self._take_back(ticket), RolloutTask):
            self._evict(task.shard)
            self._waiting.append(task)

    def task_of(self, ticket: int) -> Task | None:
        """Returns the task of a ticket, or None if the ticket is no longer valid."""
        return self._tasks_of[worker][ticket] if (worker := self.worker_of(ticket)) else None

    def fail(self, ticket: int, cause: str, now: float) -> Task | None:
        """Records that a task raised an error on a live worker, and queues it again. Returns as `finish` does."""
        if ticket not in self._worker_of_ticket:
            return None
        name, task = self._worker_of_ticket[ticket].name, self._take_back(ticket)
        if isinstance(task, RolloutTask):
            self._evict(task.shard)
        self._attempts_at(task).not_before = now + backoff_seconds(len(self._attempts_at(task).failed_on))
        self._count_failure(task, name, f"On {name}: {cause}")
        self._waiting.append(task)
        return task

    def record_exits(self, exits: Mapping[str, ExitRecord]) -> None:
        """A worker that crashed by itself counts against its task. One that was killed or evicted does not."""
        for task, attempts in self._attempts.items():
            for name, incarnation in list(attempts.lost_with):
                if (record := exits.get(name)) and record.incarnation >= incarnation:
                    del attempts.lost_with[name, incarnation]
                    if record.own_fault and record.incarnation == incarnation:
                        self._count_failure(task, name, record.cause)

    def _choose_worker(self, task: Task, attempts: _Attempts | None) -> Worker | None:
        if isinstance(task, RolloutTask) and task.shard in self._actor_of_shard:
            return self._actor_of_shard[task.shard]
        if isinstance(task, SpotCheckTask):  # Another process shows more than the one that collected the rollout.
            return min(
                self._shards_of, key=lambda w: (w.name == task.collected_by, len(self._tasks_of[w])), default=None
            )
        collecting = isinstance(task, RolloutTask)
        evaluators = [] if collecting else [worker for worker in self._tasks_of if worker.evaluator]
        loads = self._shards_of if collecting else self._tasks_of
        failed_on = attempts.failed_on if attempts else []
        return min(evaluators or self._shards_of, key=lambda w: (w.name in failed_on, len(loads[w])), default=None)

    def _count_failure(self, task: Task, name: str, cause: str) -> None:
        failed_on = self._attempts_at(task).failed_on
        failed_on.append(name)
        if len(failed_on) >= MAX_FAILURES:
            self.failure = self.failure or f"{task} failed {MAX_FAILURES} times in a row. {cause}"

    def _attempts_at(self, task: Task) -> _Attempts:
        return self._attempts.setdefault(task, _Attempts())

    def _take_back(self, ticket: int) -> Task:
        return self._tasks_of[self._worker_of_ticket.pop(ticket)].pop(ticket)

    def _place(self, shard: int, actor: Worker) -> None:
        self._actor_of_shard[shard] = actor
        self._shards_of[actor].add(shard)
        self._unbuilt.add(shard)

    def _evict(self, shard: int) -> None:
        actor = self._actor_of_shard.pop(shard)
        self._shards_of[actor].remove(shard)
        self._to_release.setdefault(actor, []).append(shard)
