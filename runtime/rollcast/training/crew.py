"""Drives the commander with a proxy: turns its assignments into orders, and answers into results."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rollcast.algorithms.policy import Snapshot
from rollcast.envs.rollout import Carry
from rollcast.errors import UnfixableError
from rollcast.lifecycle.exit_codes import KILL_ALL_EXIT_CODE
from rollcast.messaging.errors import FatalError
from rollcast.messaging.message import Message
from rollcast.messaging.proxy import Proxy
from rollcast.training.commander import Assignment, Commander, Kind, Task, Worker
from rollcast.training.orders import TAG, Briefing, Collect, Describe, Evaluate, Failure, Opening, Order, Result

log = logging.getLogger(__name__)


class JobFailedError(FatalError):
    """The learner has given up on the job."""

    exit_code = KILL_ALL_EXIT_CODE


class TaskRefusedError(UnfixableError):
    """A worker has met a mistake that another try would meet too."""


@dataclass(frozen=True)
class Finished:
    task: Task
    worker: str
    value: Any
    fingerprint: dict[str, str]
    inexact: str | None


class Crew:
    def __init__(self, proxy: Proxy, incarnation: int, shards: int, briefing: Briefing) -> None:
        self._proxy, self._incarnation, self._briefing = proxy, incarnation, briefing
        self._commander = Commander(shards)
        self._changes = -1
        self._round: tuple[Snapshot, Sequence[Carry]] | None = None
        self._errands: dict[Task, Describe | Evaluate] = {}
        self._opened: dict[Worker, int | None] = {}
        """For each worker that has been briefed, the last round whose policy it was sent."""
        self._outbox: deque[Message] = deque()

    @property
    def shortfall(self) -> str | None:
        return self._proxy.shortfall

    def describe(self) -> None:
        self._submit(Task(Kind.DESCRIBE), Describe())

    def evaluate(self, work: Evaluate) -> None:
        self._submit(Task(Kind.EVALUATE, work.policy.steps), work)

    def collect(self, number: int, policy: Snapshot, carries: Sequence[Carry]) -> None:
        """Starts a round, from these carries. The one before must be finished."""
        self._round = policy.for_acting(), carries
        self._follow_workers()
        self._commander.open_round(number)
        self._dispatch()

    def poll(self, timeout: float) -> Finished | None:
        """The next result. None after `timeout`, or sooner if something else has happened."""
        self._dispatch()
        message = self._proxy.poll(timeout, changes=self._changes)
        answer = message.payload if message else None
        if message and isinstance(answer, Result) and (task := self._commander.finish(answer.ticket)):
            self._errands.pop(task, None)
            return Finished(task, message.source, answer.value, answer.fingerprint, answer.inexact)
        # Only now, so that what a worker finished before it was lost still counts.
        if not isinstance(answer, Result):
            self._follow_workers()
        if message and isinstance(answer, Failure):
            self._failed(message.source, answer)
        self._commander.judge(self._proxy.endings)
        if self._commander.failure:
            raise JobFailedError(self._commander.failure)
        return None

    def _submit(self, task: Task, work: Describe | Evaluate) -> None:
        self._errands[task] = work
        self._commander.submit(task)

    def _failed(self, name: str, failure: Failure) -> None:
        if task := self._commander.fail(failure.ticket, failure.cause, time.monotonic()):
            if failure.unfixable:
                raise TaskRefusedError(failure.cause)
            log.warning("%s failed on %s: %s", task, name, failure.cause)

    def _follow_workers(self) -> None:
        if self._changes != self._proxy.changes:
            self._changes = self._proxy.changes
            connections = self._proxy.connections()
            workers = {Worker(c.name, c.incarnation, c.epoch, c.type == "evaluator") for c in connections}
            self._commander.set_workers(workers, time.monotonic())
            self._opened = {worker: number for worker, number in self._opened.items() if worker in workers}

    def _dispatch(self) -> None:
        if self._proxy.shortfall:
            return
        self._outbox.extend(map(self._message_for, self._commander.assign(time.monotonic())))
        # The minimal peers can be lost at any moment. The rest then waits here, in order.
        with suppress(TimeoutError):
            while self._outbox:
                self._proxy.isend(self._outbox[0], timeout=0)
                self._outbox.popleft()

    def _message_for(self, assignment: Assignment) -> Message:
        ticket, task, worker, _ = assignment
        briefing = None if worker in self._opened else self._briefing
        self._opened.setdefault(worker, None)
        work = self._collect_order(assignment) if task.kind is Kind.COLLECT else self._errands[task]
        order = Order(ticket, (self._incarnation, worker.epoch), briefing, work)
        return Message(TAG, self._proxy.component_name, worker.name, order)

    def _collect_order(self, assignment: Assignment) -> Collect:
        assert self._round
        (_, task, worker, moved), (policy, carries), opening = assignment, self._round, None
        if self._opened[worker] != task.number:
            self._opened[worker], opening = task.number, Opening(policy, self._commander.shards_of(worker))
        return Collect(task.shard, task.number, carries[task.shard] if moved else None, opening)
