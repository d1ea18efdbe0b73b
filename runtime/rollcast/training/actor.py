"""An actor or an evaluator: it carries out the orders of whichever learner is the latest, until it is stopped."""

import logging
import signal
import traceback
from collections import deque
from typing import NoReturn

from rollcast.envs.factory import import_from_working_directory
from rollcast.errors import UnfixableError
from rollcast.lifecycle.exit_codes import TERMINATED_EXIT_CODE
from rollcast.lifecycle.notes import Report, shorten
from rollcast.messaging.message import Message
from rollcast.messaging.proxy import Proxy
from rollcast.telemetry.metrics import Metrics, proxy_readings
from rollcast.training.fingerprint import acting_fingerprint
from rollcast.training.orders import Briefing, Collect, Evaluate, Failure, Order, Result
from rollcast.training.watchdog import Watchdog
from rollcast.training.workbench import Timesheet, Workbench

_IDLE_SECONDS = 1.0
_MAX_CAUSE = 16_000

log = logging.getLogger(__name__)


class _Terminated(BaseException):
    """Not an Exception, so that an environment's own handlers let it pass."""


def run_actor(report: Report) -> int:
    timesheet, metrics = Timesheet(), Metrics()
    metrics.add(
        lambda: {"rollcast_actor_steps_total": timesheet.steps, "rollcast_actor_seconds_total": timesheet.seconds}
    )
    metrics.serve()
    fingerprint = acting_fingerprint()
    # Whatever the job's policy, the learner hands work out again itself, and its supervisor decides who stays.
    with Proxy(enable_rejoin=True, enable_message_cache_for_rejoin=False) as proxy:
        metrics.add(lambda: proxy_readings(proxy))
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
        self._session = (-1, -1)
        self._briefed: tuple[Briefing, Workbench] | None = None

    def serve(self) -> NoReturn:
        while True:
            # All that has arrived is read first, because a later session cancels what an earlier one asked for.
            with self._timesheet.spent("waiting"):
                message = self._proxy.poll(0 if self._queue else _IDLE_SECONDS)
            if message is None and self._queue:
                message = self._queue.popleft()
                self._proxy.reply(message, payload=self._answer(message.payload))
            elif message is not None and isinstance(message.payload, Order):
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
                self._briefed = order.briefing, Workbench(order.briefing.layout, self._timesheet, self._watchdog.rewind)
            # Without a briefing, the session's start was lost with a connection, and the learner has given it up.
            if self._briefed:
                self._queue.append(message)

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
            return Result(order.ticket, value, self._fingerprint, inexact)
        log.error("%s failed: %s", _name_of(order), failure.cause)
        return failure


def _name_of(order: Order) -> str:
    if isinstance(order.work, Collect):
        return f"round {order.work.round} of shard {order.work.shard}"
    return "an evaluation" if isinstance(order.work, Evaluate) else "building the environment"
