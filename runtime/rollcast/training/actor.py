"""An actor or an evaluator: it carries out the orders of whichever learner is the latest, until it is stopped."""

import logging
import signal
import sys
import traceback
from collections import deque
from importlib import import_module
from typing import NoReturn

from rollcast.envs.factory import import_from_working_directory
from rollcast.envs.spaces import Array
from rollcast.errors import UnfixableError
from rollcast.lifecycle.exit_codes import TERMINATED_EXIT_CODE
from rollcast.lifecycle.reports import Report, shorten
from rollcast.messaging.errors import CodecError
from rollcast.messaging.message import Message
from rollcast.messaging.proxy import Proxy
from rollcast.telemetry.prometheus import PrometheusExporter, proxy_metrics
from rollcast.training.fingerprint import acting_fingerprint
from rollcast.training.orders import Answer, Briefing, Collect, Evaluate, Failure, Order, Query, Result
from rollcast.training.watchdog import Watchdog
from rollcast.training.workbench import Timesheet, Workbench

_IDLE_SECONDS = 0.5
_MAX_CAUSE = 16_000

log = logging.getLogger(__name__)


class _Terminated(BaseException):
    """Not an Exception, so that an environment's own handlers let it pass."""


class _Superseded(BaseException):
    """A later session began, with this message, while a rollout waited for the learner."""


def run_actor(report: Report) -> int:
    timesheet, metrics = Timesheet(), PrometheusExporter()
    metrics.add(
        lambda: {"rollcast_actor_steps_total": timesheet.steps, "rollcast_actor_seconds_total": timesheet.seconds}
    )
    metrics.serve()
    fingerprint = acting_fingerprint()
    # Whatever the job's policy, the learner hands work out again itself, and its supervisor decides who stays.
    with Proxy(enable_rejoin=True, enable_message_cache_for_rejoin=False) as proxy:
        metrics.add(lambda: proxy_metrics(proxy))
        import_from_working_directory()
        actor = _Actor(proxy, timesheet, Watchdog(report), fingerprint)
        try:
            signal.signal(signal.SIGTERM, _terminate)
            actor.serve()
        except _Terminated:
            actor.end_session()
    return TERMINATED_EXIT_CODE


def _terminate(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise _Terminated


class _Actor:
    def __init__(self, proxy: Proxy, timesheet: Timesheet, watchdog: Watchdog, fingerprint: dict[str, str]) -> None:
        self._proxy, self._timesheet, self._watchdog, self._fingerprint = proxy, timesheet, watchdog, fingerprint
        self._queue: deque[Message] = deque()
        self._session: tuple[int, ...] = ()
        self._briefed: tuple[Briefing, Workbench] | None = None
        self._request: Message
        """The Order, or the Answer, that gets the next reply."""

    def serve(self) -> NoReturn:
        while True:
            # All that has arrived is read first, because a later session cancels what an earlier one asked for.
            with self._timesheet.spent("waiting"):
                message = self._proxy.poll(0 if self._queue else _IDLE_SECONDS)
            if message is None and self._queue:
                self._request = self._queue.popleft()
                try:
                    answer = self._answer(self._request.payload)
                    self._proxy.reply(self._request, payload=answer)
                except CodecError as error:
                    cause = f"{error}; use more shards, each with fewer envsPerShard or rolloutSteps"
                    self._proxy.reply(self._request, payload=Failure(answer.ticket, cause, unfixable=True))
                except _Superseded as superseded:
                    [message] = superseded.args
            if message is not None and isinstance(message.payload, Order):
                self._accept(message, message.payload)

    def end_session(self) -> None:
        self._queue.clear()
        if self._briefed:
            with self._watchdog.limit(self._briefed[0].timeout_seconds, "closing the environments"):
                self._briefed[1].close()
        self._briefed = None

    def _accept(self, message: Message, order: Order) -> None:
        if order.session > self._session:
            self.end_session()
            self._session = order.session
        if order.session == self._session:
            if order.briefing:
                workbench = Workbench(order.briefing.layout, self._timesheet, self._watchdog.rewind, self._ask)
                self._briefed = order.briefing, workbench
            # Without a briefing, the session's start was lost with a connection, and the learner has given it up.
            if self._briefed:
                self._queue.append(message)

    def _ask(self, part: int, records: Array, memory: Array | None) -> Array:
        ticket = self._request.payload.ticket
        self._proxy.reply(self._request, payload=Query(ticket, part, records, memory))
        with self._watchdog.paused():
            while True:
                message = self._proxy.poll(_IDLE_SECONDS)
                news = message.payload if message else None
                if message and isinstance(news, Answer) and (news.ticket, news.session) == (ticket, self._session):
                    self._request = message
                    return news.outputs.copy()
                if message and isinstance(news, Order):
                    if news.session > self._session:
                        raise _Superseded(message)
                    self._accept(message, news)
                self._watchdog.keep_waiting()

    def _answer(self, order: Order) -> Result | Failure:
        assert self._briefed
        briefing, workbench = self._briefed
        try:
            with self._watchdog.limit(briefing.timeout_seconds, _name_of(order)):
                value, inexact = workbench.carry_out(order.work)
        except UnfixableError as error:
            failure = Failure(order.ticket, shorten(str(error), _MAX_CAUSE), unfixable=True)
        except (Exception, SystemExit):
            failure = Failure(order.ticket, shorten(traceback.format_exc().strip(), _MAX_CAUSE), unfixable=False)
        else:
            if "rollcast.algorithms.trunk" in sys.modules and "torch version" not in self._fingerprint:
                self._fingerprint = import_module("rollcast.training.torch_fingerprint").learning_fingerprint()
            return Result(order.ticket, value, self._fingerprint, inexact)
        log.error("%s failed: %s", _name_of(order), failure.cause)
        return failure


def _name_of(order: Order) -> str:
    if isinstance(order.work, Collect):
        return f"round {order.work.round} of shard {order.work.shard}"
    return "an evaluation" if isinstance(order.work, Evaluate) else "building the environment"
