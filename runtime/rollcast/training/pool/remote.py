"""The pool of actor and evaluator processes. It carries out, over messages, what the pure rules beside it decide."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from rollcast import job_warnings
from rollcast.envs.shard_state import resimulation_steps
from rollcast.envs.spec import EnvSpec
from rollcast.lifecycle.autoscaling import initial_actors
from rollcast.messaging.errors import CodecError
from rollcast.messaging.message import Message
from rollcast.messaging.proxy import Proxy
from rollcast.models.dist_context import DistContext
from rollcast.policies.weights import PolicyWeights
from rollcast.spec.job import JobSpec
from rollcast.training.commander import TASKS_PER_ACTOR
from rollcast.training.errors import JobFailedError, TaskRefusedError
from rollcast.training.pool.dispatcher import MAX_FAILURES, Assignment, Dispatcher, Worker
from rollcast.training.pool.inference import InferenceServer
from rollcast.training.pool.matching import MAX_WAIT_SECONDS, MatchingWorkers
from rollcast.training.pool.readiness import Readiness
from rollcast.training.pool.weight_sync import WeightSync
from rollcast.training.protocol import (
    TAG,
    InferenceRequest,
    InferenceResponse,
    ProbeTask,
    Request,
    Response,
    RolloutTask,
    SpotCheckTask,
    Task,
    TaskResult,
    WorkerConfig,
)
from rollcast.training.software import Software

_STARTUP_POLL_SECONDS = 0.1
_LONG_RESIMULATION_SECONDS = 2

log = logging.getLogger(__name__)


class RemoteActorPool:
    """Implements `rollcast.interfaces.ActorPool`, which describes its methods, with workers in other processes.

    `poll` raises JobFailedError or TaskRefusedError when the job cannot go on.
    """

    def __init__(
        self,
        proxy: Proxy,
        session: tuple[int, int],
        spec: JobSpec,
        config: WorkerConfig,
        dist: DistContext,
        warn: Callable[[str], None],
    ) -> None:
        """`session` is the learner's incarnation, and how often that has re-executed itself."""
        assert spec.training
        self._proxy, self._session, self._spec, self._config, self._warn = proxy, session, spec, config, warn
        self._dispatcher, self._readiness = Dispatcher(spec.training.shards), Readiness()
        self._weight_sync, remote = WeightSync(spec.training), spec.training.inference == "remote"
        self._inference = InferenceServer(dist, merge=spec.training.mode == "async") if remote else None
        policy = spec.fault_tolerance
        wait_seconds = min(MAX_WAIT_SECONDS, policy.timeout_for_minimal_peers_seconds / 2)
        self._matching, self._usable = MatchingWorkers(policy.minimal_peers, wait_seconds), set[Worker]()
        self.actors = 0
        self._peer_changes = -1
        self._env_spec: EnvSpec | None = None
        self._started = False
        self._unready_since: float | None = None
        self._versions: dict[Task, int] = {}
        """With remote inference, the oldest policy version that acts in each rollout in progress."""
        self._resimulating: dict[int, tuple[float, str]] = {}
        """By ticket, when a shard with open episodes was moved, and a sentence that says so."""
        self.actor_memory = 0
        """The most bytes that an actor can use, once one has built the environment."""
        self.actor_software = Software()
        """What the first actor to build the environment had loaded."""
        self._configured: set[Worker] = set()
        self._inbox: deque[Message] = deque()
        self._outbox: deque[Message] = deque()

    @property
    def evaluators(self) -> int:
        return len(self._usable) - self.actors

    @property
    def shortfall(self) -> str | None:
        needed = self._spec.fault_tolerance.minimal_peers
        if self.actors >= needed:
            return self._proxy.shortfall
        unready = self._matching.describe() or f"{self.actors} of the {needed} needed have built the environment"
        return self._proxy.shortfall or unready

    @property
    def activity(self) -> str:
        if not self._resimulating:
            return self._matching.describe()
        self._resimulating = {t: entry for t, entry in self._resimulating.items() if self._dispatcher.worker_of(t)}
        since, text = min(self._resimulating.values(), default=(0, ""))
        return text if time.monotonic() - since > _LONG_RESIMULATION_SECONDS else self._matching.describe()

    @property
    def weights_sent(self) -> int:
        """How often weights have been sent to an actor."""
        return self._weight_sync.sent

    def wait_for_actors(self, *, everyone: bool, set_note: Callable[[str], None]) -> EnvSpec:
        """Waits until `minimalPeers` actors, or all, have built the environment, and returns its description.

        The actors describe it, so that the learner's image need not have the environment.
        """
        fault_tolerance = self._spec.fault_tolerance
        deadline = time.monotonic() + fault_tolerance.startup_timeout_seconds
        while self.actors < (needed := max(fault_tolerance.minimal_peers, self._expected_actors() if everyone else 0)):
            progress = f"{self.actors} of {needed} actor(s) have built the environment"
            set_note(f"waiting: {progress}")
            self._fail_if_unreachable(needed)
            if time.monotonic() > deadline:
                cause = f"startupTimeoutSeconds has passed: {progress}. {self._readiness.last_error}"
                raise JobFailedError(cause.strip())
            self.poll(_STARTUP_POLL_SECONDS)
        assert self._env_spec
        self._started = True
        return self._env_spec

    def prefer(self, fingerprint: Mapping[str, str]) -> None:
        self._matching.reference = fingerprint
        self._choose_workers()

    def publish(self, weights: PolicyWeights, consumed_from: Iterable[str] = ()) -> None:
        self._weight_sync.publish(weights, consumed_from)

    def rebalance(self) -> None:
        self._dispatcher.rebalance()

    def available_shards(self, idle: Iterable[int]) -> list[int]:
        return self._dispatcher.available_shards(idle, TASKS_PER_ACTOR)

    def submit(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            self._dispatcher.submit(task)
        self._dispatch()

    def poll(self, timeout: float) -> list[tuple[Task, TaskResult]]:
        self._dispatch()
        results: list[tuple[Task, TaskResult]] = []
        while (
            message := self._inbox.popleft() if self._inbox else self._proxy.poll(timeout, changes=self._peer_changes)
        ):
            if isinstance(message.payload, InferenceRequest):
                self._serve_inference([message])
                break  # These never stop coming, and the trainer needs its turn.
            if isinstance(message.payload, Response):
                for warning in message.payload.result.warnings:
                    job_warnings.warn(warning)
                results += self._handle(message.source, message.payload)
            timeout = 0
        # Lost workers are noticed only now, so that what they finished before still counts.
        results += self._update_workers()
        self._fail_if_stuck()
        return results

    def serve_inference(self) -> None:
        if self._inference:
            self._serve_inference([])

    def _serve_inference(self, messages: list[Message]) -> None:
        """Answers `messages`, and all other inference requests that have arrived. Other messages keep for `poll`."""
        assert self._inference
        while message := self._proxy.poll(0):
            (messages if isinstance(message.payload, InferenceRequest) else self._inbox).append(message)
        valid = [(worker, m.payload) for m in messages if (worker := self._dispatcher.worker_of(m.payload.ticket))]
        answers = self._inference.forward(self._weight_sync.weights, [request for _, request in valid]) if valid else ()
        for (worker, request), outputs in zip(valid, answers, strict=True):
            self._send(worker, InferenceResponse(request.ticket, self._session_of(worker), *outputs))
        self._flush()

    def _handle(self, name: str, response: Response) -> list[tuple[Task, TaskResult]]:
        ticket, result = response.ticket, response.result
        sender = self._dispatcher.worker_of(ticket) or self._readiness.worker_of(ticket)
        differs = sender and result.fingerprint and self._matching.record(sender, result.fingerprint)
        # An actor's torch shows only in its first rollout, which then does not count.
        if differs and sender in self._usable and (lost := self._choose_workers()):
            return lost
        if isinstance(self._dispatcher.task_of(ticket), SpotCheckTask) or not (
            result.error is not None or result.declined
        ):
            return self._handle_success(name, response)
        if worker := self._dispatcher.worker_of(ticket):
            self._weight_sync.forget(worker)
        if result.declined:
            self._dispatcher.resend(ticket)
            return []
        return self._handle_failure(name, response)

    def _handle_success(self, name: str, response: Response) -> list[tuple[Task, TaskResult]]:
        if task := self._dispatcher.finish(response.ticket):
            version = self._versions.pop(task, response.result.policy_version)
            return [(task, replace(response.result, worker=name, policy_version=version))]
        if self._readiness.passed(response.ticket):
            if not self._env_spec:
                self._env_spec, self.actor_software = response.result.env_spec, response.result.software or Software()
            self.actor_memory = max(self.actor_memory, response.result.memory_limit)
            return self._choose_workers()
        return []

    def _handle_failure(self, name: str, response: Response) -> list[tuple[Task, TaskResult]]:
        now, cause = time.monotonic(), str(response.result.error)
        failed_probes = self._readiness.failed(response.ticket, cause, now)
        task = self._dispatcher.fail(response.ticket, cause, now)
        # If another worker can build the environment, or may yet, the fault lies with this one's image or node.
        unbuildable = failed_probes and not self._env_spec and self._readiness.all_failed(self._expected_actors())
        if response.result.unfixable and (task or unbuildable):
            raise TaskRefusedError(cause)
        if failed_probes == 1:
            self._warn(f"{name} could not build the environment, and will try again: {cause}")
        if task is None:
            return []
        log.warning("%s failed on %s: %s", task, name, cause)
        return [(task, replace(response.result, worker=name))]

    def _update_workers(self) -> list[tuple[Task, TaskResult]]:
        """Follows the peers that have come and gone. Returns a failed attempt for each task of those that are gone."""
        if self._peer_changes == self._proxy.changes:
            return self._choose_workers() if self._matching.idle and self.shortfall else []
        self._peer_changes = self._proxy.changes
        workers = {Worker(c.name, c.incarnation, c.epoch, c.type == "evaluator") for c in self._proxy.connections()}
        self._configured &= workers
        self._readiness.set_workers(workers)
        self._weight_sync.set_workers(workers)
        return self._choose_workers()

    def _choose_workers(self) -> list[tuple[Task, TaskResult]]:
        """Tells the dispatcher who may get tasks. Returns a failed attempt for each task of those who no longer may."""
        now = time.monotonic()
        self._usable = self._matching.usable(self._readiness.ready, self._expected_actors(), now)
        self.actors = sum(not worker.evaluator for worker in self._usable)
        if self._matching.idle:
            job_warnings.warn(self._matching.describe())
        lost = self._dispatcher.set_workers(self._usable, now)
        return [(task, TaskResult(error=f"{worker.name} was lost", worker=worker.name)) for task, worker in lost]

    def _fail_if_stuck(self) -> None:
        self._dispatcher.record_exits(self._proxy.endings)
        if self._dispatcher.failure:
            raise JobFailedError(self._dispatcher.failure)
        fault_tolerance, now = self._spec.fault_tolerance, time.monotonic()
        # The proxy times the absence of actors. This times actors that are connected but cannot build the environment.
        if not self._started or self._proxy.shortfall or not self.shortfall:
            self._unready_since = None
        elif self._unready_since is None:  # It counts from now and not the last poll: the learner may have been paused.
            self._unready_since = now
        elif now - self._unready_since > (seconds := fault_tolerance.timeout_for_minimal_peers_seconds):
            raise JobFailedError(f"for more than {seconds:g} s, {self.shortfall}. {self._readiness.last_error}".strip())
        self._fail_if_unreachable(fault_tolerance.minimal_peers)

    def _fail_if_unreachable(self, needed: int) -> None:
        if self._readiness.cannot_reach(needed, self._expected_actors):
            cause = self._readiness.last_error
            raise JobFailedError(f"building the environment failed {MAX_FAILURES} times in a row. {cause}")

    def _expected_actors(self) -> int:
        """Returns the number of actors that the job had when this learner started, less those that will not return."""
        replicas = initial_actors(self._spec)
        gone = [record.actor_index for record in self._proxy.endings.values() if record.final]
        return replicas - sum(index is not None and index < replicas for index in gone)

    def _dispatch(self) -> None:
        now = time.monotonic()
        for ticket, worker in self._readiness.start_probes(now):
            config = None if worker in self._configured else self._config
            self._configured.add(worker)
            self._send(worker, Request(ticket, self._session_of(worker), ProbeTask(), config))
        if not self.shortfall:
            for assignment in self._dispatcher.assign(now):
                self._send(assignment.worker, self._request_for(assignment))
        self._flush()

    def _request_for(self, assignment: Assignment) -> Request:
        ticket, task, worker, moved, release = assignment
        if not isinstance(task, RolloutTask):
            return Request(ticket, self._session_of(worker), task)
        weights, version = self._weight_sync.for_next_task(worker)
        if self._inference:
            self._versions[task] = version
        if not moved:
            task = replace(task, shard_state=None)
        elif (steps := resimulation_steps(task.shard_state or [])) > self._config.shards.rollout_steps:
            text = f"{worker.name} is replaying {steps:,} steps of unfinished episodes, to take over shard {task.shard}"
            self._resimulating[ticket] = time.monotonic(), text
        return Request(
            ticket, self._session_of(worker), task, None, weights, release, None if self._inference else version
        )

    def _session_of(self, worker: Worker) -> tuple[int, ...]:
        return *self._session, worker.epoch

    def _send(self, worker: Worker, payload: Any) -> None:
        self._outbox.append(Message(TAG, self._proxy.component_name, worker.name, payload))

    def _flush(self) -> None:
        # The minimal peers can be lost at any moment. The remaining messages then wait in the outbox, in order.
        try:
            while self._outbox and not self._proxy.shortfall:
                self._proxy.isend(self._outbox[0], timeout=0)
                self._outbox.popleft()
        except TimeoutError:
            pass
        except CodecError as error:
            raise TaskRefusedError(f"cannot send the policy: {error}") from None
