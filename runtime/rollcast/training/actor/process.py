"""The main loop of an actor or an evaluator: it runs the tasks of the latest learner, until it is stopped."""

import logging
import signal
import time
import traceback
from collections import deque
from dataclasses import replace
from typing import NoReturn

from rollcast import job_warnings
from rollcast.envs.closing import guarded_by
from rollcast.envs.factory import import_from_working_directory
from rollcast.envs.shards import SamplerContext
from rollcast.envs.spaces import Array
from rollcast.errors import UnfixableError, is_machine_failure
from rollcast.lifecycle.exit_codes import TERMINATED_EXIT_CODE
from rollcast.lifecycle.reports import Report, shorten
from rollcast.messaging.errors import CodecError
from rollcast.messaging.message import Message
from rollcast.messaging.proxy import Proxy
from rollcast.telemetry.prometheus import PrometheusExporter, proxy_metrics
from rollcast.training.actor.stopping import Stopping, Terminated
from rollcast.training.actor.watchdog import Watchdog
from rollcast.training.actor.worker import ActorStats, RolloutWorker
from rollcast.training.fingerprint import numpy_fingerprint
from rollcast.training.protocol import InferenceRequest, InferenceResponse, Request, Response, TaskResult

_IDLE_SECONDS = 0.5
_MAX_ERROR_LENGTH = 16_000

log = logging.getLogger(__name__)


class _Superseded(BaseException):
    """A later session began while a rollout waited for remote inference. Its argument is that session's message."""


def run_actor(report: Report) -> int:
    """Runs an actor or an evaluator, and returns its exit code."""
    stats, exporter = ActorStats(), PrometheusExporter()
    exporter.add(lambda: {"rollcast_actor_steps_total": stats.steps, "rollcast_actor_seconds_total": stats.seconds})
    exporter.serve()
    fingerprint = numpy_fingerprint()
    # These ignore the job's policy, because the learner retries tasks itself, and the supervisor decides who stays.
    with Proxy(enable_rejoin=True, enable_message_cache_for_rejoin=False) as proxy:
        exporter.add(lambda: proxy_metrics(proxy))
        import_from_working_directory()
        watchdog = Watchdog.start(report)
        exporter.add(
            lambda: {"rollcast_env_call_seconds": min(watchdog.elapsed, time.perf_counter() - stats.stepped_at)}
        )
        actor = _Actor(proxy, stats, watchdog, fingerprint)
        stopping = Stopping(report)
        with guarded_by(stopping.guard_close):
            try:
                signal.signal(signal.SIGTERM, stopping.on_signal)
                actor.serve()
            except Terminated:
                pass
            finally:
                stopping.requested = True
                with job_warnings.reported_to(report.warnings.append):
                    actor.close()
    return TERMINATED_EXIT_CODE


class _Actor:
    """Receives requests, gives their tasks to a RolloutWorker one at a time, and sends the results back."""

    def __init__(self, proxy: Proxy, stats: ActorStats, watchdog: Watchdog, fingerprint: dict[str, str]) -> None:
        self._proxy, self._stats, self._watchdog, self._fingerprint = proxy, stats, watchdog, fingerprint
        self._queue: deque[Message] = deque()
        self._session: tuple[int, ...] = ()
        self._worker: RolloutWorker | None = None
        self._timeout_seconds = 0.0
        self._warnings: list[str] = []
        self._reply_to: Message
        """The Request, or the InferenceResponse, that gets the next reply."""

    def serve(self) -> NoReturn:
        with job_warnings.reported_to(self._warnings.append):
            self._serve()

    def _serve(self) -> NoReturn:
        while True:
            # All that has arrived is read first, because a later session cancels what an earlier one asked for.
            with self._stats.timing("waiting"):
                message = self._proxy.poll(0 if self._queue else _IDLE_SECONDS)
            if message is None and self._queue:
                try:
                    self._handle(self._queue.popleft())
                except _Superseded as superseded:
                    [message] = superseded.args
            if message is not None and isinstance(message.payload, Request):
                self._enqueue(message, message.payload)

    def close(self) -> None:
        """Closes every environment as the process ends."""
        if self._worker:
            self._worker.close()

    def _end_session(self) -> None:
        self._queue.clear()
        if self._worker:
            with self._watchdog.limit(self._timeout_seconds, "closing the environments"):
                self._worker.close()
        self._worker = None

    def _enqueue(self, message: Message, request: Request) -> None:
        if request.session > self._session:
            self._end_session()
            self._session = request.session
        if request.session == self._session:
            if config := request.config:
                self._worker = RolloutWorker(config.shards, self._stats, self._watchdog.reset, self._remote_forward)
                self._timeout_seconds = config.task_timeout_seconds
            # Without a worker, the session's first request was lost with a connection, and the learner has given it up.
            if self._worker:
                self._queue.append(message)

    def _handle(self, message: Message) -> None:
        self._reply_to, ticket = message, message.payload.ticket
        result = self._run(message.payload)
        if self._warnings:
            result = replace(result, warnings=tuple(self._warnings))
            self._warnings.clear()
        try:
            self._proxy.reply(self._reply_to, payload=Response(ticket, result))
        except CodecError as error:
            cause = f"{error}; use more shards, each with fewer envsPerShard or rolloutSteps"
            self._proxy.reply(self._reply_to, payload=Response(ticket, TaskResult(error=cause, unfixable=True)))

    def _run(self, request: Request) -> TaskResult:
        assert self._worker
        try:
            with self._watchdog.limit(self._timeout_seconds, str(request.task)):
                result = self._worker.run(request.task, request.weights, request.release, request.policy_version)
        except UnfixableError as error:
            cause, unfixable = str(error), True
        except (Exception, SystemExit) as error:
            if is_machine_failure(error):  # Only a new process gets its memory back.
                raise
            cause, unfixable = traceback.format_exc().strip(), False
        else:
            return replace(result, fingerprint=self._fingerprint | result.fingerprint)
        log.error("%s failed: %s", request.task, cause := shorten(cause, _MAX_ERROR_LENGTH))
        return TaskResult(error=cause, unfixable=unfixable)

    def _remote_forward(self, group: int, observations: Array, context: SamplerContext) -> tuple[Array, Array | None]:
        """Asks the learner for the policy's outputs, and waits for them."""
        ticket = self._reply_to.payload.ticket
        self._proxy.reply(self._reply_to, payload=InferenceRequest(ticket, group, observations, *context))
        with self._watchdog.paused():
            while True:
                if message := self._proxy.poll(_IDLE_SECONDS):
                    payload = message.payload
                    if isinstance(payload, InferenceResponse):
                        if (payload.ticket, payload.session) == (ticket, self._session):
                            self._reply_to = message
                            return payload.outputs.copy(), payload.recurrent_state
                    elif isinstance(payload, Request):
                        if payload.session > self._session:
                            raise _Superseded(message)
                        self._enqueue(message, payload)
                self._watchdog.keep_waiting()
