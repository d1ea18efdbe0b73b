"""The learner's side of its actors and evaluators: it turns assignments into orders, and answers into results."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from rollcast.algorithms.seat import Seat
from rollcast.envs.spec import EnvSpec
from rollcast.errors import UnfixableError
from rollcast.lifecycle.exit_codes import KILL_ALL_EXIT_CODE
from rollcast.messaging.errors import CodecError, FatalError
from rollcast.messaging.message import Message
from rollcast.messaging.proxy import Proxy
from rollcast.spec.job import JobSpec
from rollcast.training.admission import Admission
from rollcast.training.commander import TASKS_PER_ACTOR
from rollcast.training.dispatcher import MAX_FAILURES, Assignment, Dispatcher, Kind, Task, Worker
from rollcast.training.distribution import Distribution
from rollcast.training.oracle import Oracle
from rollcast.training.orders import TAG, Answer, Briefing, Collect, Describe, Evaluate, Failure, Order, Query, Result

POLL_SECONDS = 0.1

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
    result: Result
    version: int
    """For a rollout, the updates of the policy that collected it."""


def task_of(work: Collect | Evaluate) -> Task:
    if isinstance(work, Collect):
        return Task(Kind.COLLECT, work.round, work.shard)
    return Task(Kind.EVALUATE, work.policy.steps)


class Crew:
    def __init__(
        self,
        proxy: Proxy,
        life: tuple[int, int],
        seat: Seat,
        spec: JobSpec,
        briefing: Briefing,
        warn: Callable[[str], None],
    ) -> None:
        """`life` is the learner's incarnation, and how often that has started over."""
        assert spec.training
        self.distribution = Distribution(spec.training)
        self.setbacks: deque[tuple[int, str]] = deque()
        """Shards whose task has failed or lost its actor, with the cause. Whoever reads them takes them out."""
        self._proxy, self._life, self._spec, self._briefing, self._warn = proxy, life, spec, briefing, warn
        self._dispatcher, self._admission = Dispatcher(spec.training.shards), Admission()
        remote = spec.training.inference == "remote"
        self._oracle = Oracle(seat, merge=spec.training.mode == "async") if remote else None
        self._changes = -1
        self._cast: EnvSpec | None = None
        self._mustered = False
        self._unable_since: float | None = None
        self._work: dict[Task, Collect | Evaluate] = {}
        self._versions: dict[Task, int] = {}
        self._briefed: set[Worker] = set()
        self._inbox: deque[Message] = deque()
        self._outbox: deque[Message] = deque()

    @property
    def actors(self) -> int:
        """Those that are ready."""
        return self._admission.actors

    @property
    def evaluators(self) -> int:
        return len(self._admission.ready) - self.actors

    @property
    def shortfall(self) -> str | None:
        needed = self._spec.fault_tolerance.minimal_peers
        unbuilt = f"{self.actors} of the {needed} needed have built the environment" if self.actors < needed else None
        return self._proxy.shortfall or unbuilt

    def muster(self, *, everyone: bool, note: Callable[[str], None]) -> EnvSpec:
        """Waits until enough actors have built the environment. They describe it, as the learner need not have it."""
        policy = self._spec.fault_tolerance
        deadline = time.monotonic() + policy.startup_timeout_seconds
        while self.actors < (needed := max(policy.minimal_peers, self._expected() if everyone else 0)):
            news = f"{self.actors} of {needed} actor(s) have built the environment"
            note(f"waiting: {news}")
            self._give_up_if_hopeless(needed)
            if time.monotonic() > deadline:
                raise JobFailedError(f"startupTimeoutSeconds has passed: {news}. {self._admission.cause}".strip())
            self.poll(POLL_SECONDS)
        assert self._cast
        self._mustered = True
        return self._cast

    def rebalance(self) -> None:
        self._dispatcher.rebalance()

    def offer(self, idle: Iterable[int]) -> list[int]:
        """Those of these shards whose actors have room for a task, the least busy first."""
        return self._dispatcher.offer(idle, TASKS_PER_ACTOR)

    def submit(self, work: Iterable[Collect | Evaluate]) -> None:
        """Collect orders get their policy from `distribution`."""
        for one in work:
            self._work[task := task_of(one)] = one
            self._dispatcher.submit(task)
        self._dispatch()

    def poll(self, timeout: float) -> Finished | None:
        """The next result. None after `timeout`, or sooner if something else has happened."""
        self._dispatch()
        message = self._inbox.popleft() if self._inbox else self._proxy.poll(timeout, changes=self._changes)
        answer = message.payload if message else None
        if message and isinstance(answer, Result):
            if task := self._dispatcher.finish(answer.ticket):
                del self._work[task]
                return Finished(task, message.source, answer, self._versions.pop(task, 0))
            if self._admission.passed(answer.ticket) and isinstance(answer.value, EnvSpec):
                self._cast = self._cast or answer.value
                self._dispatcher.set_workers(self._admission.ready, time.monotonic())
            return None
        if message and isinstance(answer, Query):
            self.serve([message])
        elif message and isinstance(answer, Failure):
            self._failed(message.source, answer)
        # Only now, so that what a worker finished before it was lost still counts.
        self._follow_workers()
        self._judge()
        return None

    def serve(self, arrived: Iterable[Message] = ()) -> None:
        """Answers the actors that wait for remote inference. Other messages keep for `poll`."""
        if self._oracle is None:
            return
        asking = list(arrived)
        while message := self._proxy.poll(0):
            (asking if isinstance(message.payload, Query) else self._inbox).append(message)
        held = [(worker, m.payload) for m in asking if (worker := self._dispatcher.holder(m.payload.ticket))]
        answers = self._oracle.outputs(self.distribution.policy, [query for _, query in held]) if held else ()
        for (worker, query), outputs in zip(held, answers, strict=True):
            self._post(worker, Answer(query.ticket, self._session(worker), outputs))
        self._flush()

    def _failed(self, name: str, failure: Failure) -> None:
        now = time.monotonic()
        tries = self._admission.failed(failure.ticket, failure.cause, now)
        task = self._dispatcher.fail(failure.ticket, failure.cause, now)
        # If another worker can build the environment, or may yet, the fault lies with this one's image or node.
        if failure.unfixable and (task or (tries and not self._cast and self._admission.all_failed(self._expected()))):
            raise TaskRefusedError(failure.cause)
        if tries == 1:
            self._warn(f"{name} could not build the environment, and will try again: {failure.cause}")
        if task:
            log.warning("%s failed on %s: %s", task, name, failure.cause)
            self._set_back(task, failure.cause)

    def _set_back(self, task: Task, cause: str) -> None:
        if task.kind is Kind.COLLECT:
            self.setbacks.append((task.shard, cause))

    def _follow_workers(self) -> None:
        if self._changes != self._proxy.changes:
            self._changes = self._proxy.changes
            connections = self._proxy.connections()
            workers = {Worker(c.name, c.incarnation, c.epoch, c.type == "evaluator") for c in connections}
            self._briefed &= workers
            self._admission.set_workers(workers)
            self.distribution.set_workers(workers)
            for task, worker in self._dispatcher.set_workers(self._admission.ready, time.monotonic()):
                self._set_back(task, f"{worker.name} was lost")

    def _judge(self) -> None:
        self._dispatcher.judge(self._proxy.endings)
        if self._dispatcher.failure:
            raise JobFailedError(self._dispatcher.failure)
        policy, now = self._spec.fault_tolerance, time.monotonic()
        # The proxy times the absence of actors. This times those that are here and cannot work.
        if not self._mustered or self._proxy.shortfall or not self.shortfall:
            self._unable_since = None
        elif self._unable_since is None:  # From now, and not from the last look: the learner may have been paused.
            self._unable_since = now
        elif now - self._unable_since > (seconds := policy.timeout_for_minimal_peers_seconds):
            raise JobFailedError(f"for more than {seconds:g} s, {self.shortfall}. {self._admission.cause}".strip())
        self._give_up_if_hopeless(policy.minimal_peers)

    def _give_up_if_hopeless(self, needed: int) -> None:
        if self._admission.hopeless(needed, self._expected):
            raise JobFailedError(
                f"building the environment failed {MAX_FAILURES} times in a row. {self._admission.cause}"
            )

    def _expected(self) -> int:
        """The actors that the job had when this learner started, less those that will not return."""
        replicas = self._spec.actor.replicas
        gone = [ending.actor_index for ending in self._proxy.endings.values() if ending.final]
        return replicas - sum(index is not None and index < replicas for index in gone)

    def _dispatch(self) -> None:
        now = time.monotonic()
        for ticket, worker in self._admission.probes(now):
            briefing = None if worker in self._briefed else self._briefing
            self._briefed.add(worker)
            self._post(worker, Order(ticket, self._session(worker), briefing, Describe()))
        if not self.shortfall:
            for assignment in self._dispatcher.assign(now):
                worker = assignment.worker
                self._post(worker, Order(assignment.ticket, self._session(worker), None, self._work_for(assignment)))
        self._flush()

    def _work_for(self, assignment: Assignment) -> Collect | Evaluate:
        work = self._work[assignment.task]
        if isinstance(work, Evaluate):
            return work
        policy, self._versions[assignment.task] = self.distribution.for_task(assignment.worker)
        return replace(work, carry=work.carry if assignment.moved else None, policy=policy, release=assignment.release)

    def _session(self, worker: Worker) -> tuple[int, ...]:
        return *self._life, worker.epoch

    def _post(self, worker: Worker, payload: Any) -> None:
        self._outbox.append(Message(TAG, self._proxy.component_name, worker.name, payload))

    def _flush(self) -> None:
        # The minimal peers can be lost at any moment. The rest then waits here, in order.
        try:
            while self._outbox and not self._proxy.shortfall:
                self._proxy.isend(self._outbox[0], timeout=0)
                self._outbox.popleft()
        except TimeoutError:
            pass
        except CodecError as error:
            raise TaskRefusedError(f"cannot send the policy: {error}") from None
