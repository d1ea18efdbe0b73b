"""The Proxy: a program's place in a group."""

import atexit
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec

from rollcast.lifecycle.reports import ExitRecord
from rollcast.messaging.calls import Calls, deadline_in
from rollcast.messaging.discovery import Discovery
from rollcast.messaging.driver import DriverParameters, DriverType, DummyLogger
from rollcast.messaging.errors import ClosedError, PeerLostError, ProxyConfigError
from rollcast.messaging.io_loop import IoLoop
from rollcast.messaging.message import Message, Replies, SessionMessage, SessionType, follow_up, reply_stage
from rollcast.messaging.settings import resolve


class Connection(NamedTuple):
    """One unbroken connection to a peer. If it differs from before, messages in between may have been lost."""

    name: str
    type: str
    incarnation: int
    epoch: int


@dataclass(frozen=True)
class Statistics:
    live_peers: dict[str, int]
    minimal_peers: dict[str, int]
    rejoins: int
    cached: int
    dropped: dict[str, int]
    messages: dict[str, int]
    bytes: dict[str, int]


class Proxy:
    """Joins a group, and blocks until the expected peers are connected.

    An argument left out takes the job's value from the environment, and its default outside a job. Every `timeout`
    is in seconds, for the whole call. docs/messaging.md has the defaults, and the behaviour under faults.
    """

    def __init__(
        self,
        group_name: str | None = None,
        component_type: str | None = None,
        expected_peers: Mapping[str, int] | None = None,
        driver_type: DriverType = DriverType.ZMQ,
        driver_parameters: Mapping[str, Any] | None = None,
        redis_address: tuple[str, int] | str | None = None,
        max_retries: int = 10,
        retry_interval_base_value: float = 0.1,
        log_enable: bool = True,
        enable_rejoin: bool | None = None,
        minimal_peers: int | Mapping[str, int] | None = None,
        peers_catch_lifetime: float | None = None,
        enable_message_cache_for_rejoin: bool | None = None,
        max_length_for_message_cache: int | None = None,
        timeout_for_minimal_peer_number: float | None = None,
        is_remove_failed_container: bool | None = None,
        max_rejoin_times: int | None = None,
        *,
        base_retry_interval: float | None = None,
        fault_tolerant: bool | None = None,
        allow_pickle: bool = False,
        max_message_bytes: int | None = None,
        token: str | None = None,
        logger: logging.Logger | None = None,
        timeout: float | None = None,
    ) -> None:
        enable_rejoin = fault_tolerant if enable_rejoin is None else enable_rejoin
        settings = self._settings = resolve(locals(), os.environ)
        if driver_type not in (DriverType.ZMQ, DriverType.ZMQ.value):
            raise ProxyConfigError(f"unknown driver {driver_type!r}; the only one is DriverType.ZMQ")
        self._driver = DriverParameters(driver_parameters or {})
        logger = logger or (driver_parameters or {}).get("logger") or logging.getLogger("rollcast.proxy")
        log = logger if log_enable else DummyLogger()
        for line in settings.overruled:
            log.warning("%s", line)

        deadline = deadline_in(timeout)
        self._discovery = Discovery(settings, log)
        interval = retry_interval_base_value if base_retry_interval is None else base_retry_interval
        me, host = self._discovery.introduce(max_retries, interval, deadline)
        self._transport = self._driver.listen(me.instance, host, settings.security, settings.policy.lifetime)
        self._loop = IoLoop(
            msgspec.structs.replace(me, address=self._transport.address), settings, self._transport, log
        )
        self._calls = Calls(self._loop, settings.policy, log, allow_pickle=allow_pickle)
        self._pid = os.getpid()
        atexit.register(self._close_at_exit)
        try:
            self._discovery.start(self._loop)
            self._join(deadline)
        except BaseException:
            self.close()
            raise

    @property
    def component_name(self) -> str:
        return self._settings.name

    @property
    def component_type(self) -> str:
        return self._settings.type

    @property
    def group_name(self) -> str:
        return self._settings.group

    @property
    def peers(self) -> dict[str, list[str]]:
        """The live names of each expected type."""
        return {kind: self.get_peers(kind) for kind in self._settings.expected}

    def get_peers(self, component_type: str = "*") -> list[str]:
        """Live names, in a stable order. "*" means every expected type."""
        kinds = self._settings.expected if component_type == "*" else [component_type]
        with self._loop.lock:
            return [name for kind in kinds for name in self._loop.table.live(kind)]

    def send(self, message: Message, *, timeout: float | None = None) -> Replies:
        """Sends a message and returns its reply, in a list."""
        deadline = self._ready(timeout)
        return self._ask([message], deadline)

    def scatter(
        self,
        tag: Any,
        session_type: SessionType,
        destination_payload_list: Iterable[tuple[str, Any]],
        *,
        session_id: str | None = None,
        timeout: float | None = None,
    ) -> Replies:
        """Sends each peer its own payload, and returns the replies in the same order."""
        deadline = self._ready(timeout)
        return self._ask(self._messages(tag, session_type, destination_payload_list, session_id), deadline)

    def broadcast(
        self,
        tag: Any,
        session_type: SessionType,
        *,
        session_id: str | None = None,
        payload: Any = None,
        component_type: str = "*",
        timeout: float | None = None,
    ) -> Replies:
        """Sends one payload to every live peer of a type, and returns the replies."""
        deadline = self._ready(timeout)
        pairs = [(name, payload) for name in self._audience(component_type)]
        return self._ask(self._messages(tag, session_type, pairs, session_id), deadline)

    def isend(self, message: Message, *, timeout: float | None = None) -> list[str]:
        """Sends a message and returns its session id, in a list."""
        return self._tell([message], timeout)

    def iscatter(
        self,
        tag: Any,
        session_type: SessionType,
        destination_payload_list: Iterable[tuple[str, Any]],
        *,
        session_id: str | None = None,
        timeout: float | None = None,
    ) -> list[str]:
        return self._tell(self._messages(tag, session_type, destination_payload_list, session_id), timeout)

    def ibroadcast(
        self,
        tag: Any,
        session_type: SessionType,
        *,
        session_id: str | None = None,
        payload: Any = None,
        component_type: str = "*",
        timeout: float | None = None,
    ) -> list[str]:
        self._ready(timeout)
        pairs = [(name, payload) for name in self._audience(component_type)]
        return self._tell(self._messages(tag, session_type, pairs, session_id), timeout)

    def receive_by_id(self, session_ids: Iterable[str] | str, *, timeout: float | None = None) -> Replies:
        """The replies of those sessions. Other messages stay for `receive`. After a timeout it may be called again."""
        with self._loop.lock:
            requests = self._loop.engine.tracker.claim([session_ids] if isinstance(session_ids, str) else session_ids)
        return self._calls.collect(requests, deadline_in(timeout, self._driver.receive_timeout), retryable=True)

    def receive(self, is_continuous: bool = True, *, timeout: float | None = None) -> Iterator[Message]:
        """Yields incoming messages until the proxy closes, or only one. `timeout` bounds the wait for each."""
        while True:
            try:
                message = self._calls.next_message(deadline_in(timeout, self._driver.receive_timeout))
            except ClosedError:
                return
            if message is None:
                raise TimeoutError(f"timed out waiting for a message from {', '.join(self.get_peers()) or 'any peer'}")
            yield message
            if not is_continuous:
                return

    def reply(
        self, received_message: Message, tag: Any = None, payload: Any = None, ack_reply: bool = False
    ) -> list[str]:
        """Answers whoever first sent the message. After an ack, they still wait for the final reply."""
        reply = follow_up(received_message, self.component_name, received_message.source, tag, payload)
        if isinstance(reply, SessionMessage):
            reply.session_stage = reply_stage(reply.session_type, ack=ack_reply)
        if received_message.route is None:
            self._calls.post([reply], awaited=False)
        else:
            self._calls.answer(received_message.route, reply, ack=ack_reply)
        return [reply.session_id]

    def forward(self, received_message: Message, destination: str, tag: Any = None, payload: Any = None) -> list[str]:
        """Passes a message on in its session, with its payload unless given. The reply goes to the first sender."""
        payload = received_message.payload if payload is None else payload
        message = follow_up(received_message, self.component_name, destination, tag, payload)
        self._calls.post([message], awaited=False, route=received_message.route)
        return [message.session_id]

    def poll(self, timeout: float, *, changes: int | None = None) -> Message | None:
        """The next message, or None after `timeout`, or as soon as `self.changes` differs from `changes`."""
        return self._calls.next_message(deadline_in(timeout), changes)

    @property
    def changes(self) -> int:
        """Rises whenever a peer comes or goes."""
        return self._loop.table.changes

    @property
    def shortfall(self) -> str | None:
        """Says which peers are below their minimum, if any are."""
        return self._loop.table.shortfall

    @property
    def endings(self) -> Mapping[str, ExitRecord]:
        """In a job's learner: the supervisor's word on how components last ended."""
        return self._loop.table.endings

    def connections(self) -> set[Connection]:
        with self._loop.lock:
            peers = self._loop.table.peers.values()
            return {
                Connection(p.name, p.member.type, p.member.incarnation, p.epoch) for p in peers if p.live and p.member
            }

    def statistics(self) -> Statistics:
        with self._loop.lock:
            traffic = self._loop.engine.traffic
            return Statistics(
                live_peers={kind: len(names) for kind, names in self.peers.items()},
                minimal_peers=dict(self._settings.policy.minimal_peers or {}),
                rejoins=self._loop.table.rejoins,
                cached=self._loop.engine.cached,
                dropped={**traffic.dropped, "unauthorized": self._transport.refused},
                messages=dict(traffic.messages),
                bytes=dict(traffic.bytes),
            )

    def close(self) -> None:
        """Flushes messages to live peers, and leaves the group. During an exception, peers see that as a death."""
        self._close(sys.exception())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _close_at_exit(self) -> None:
        self._close(getattr(sys, "last_value", None))

    def _close(self, error: BaseException | None) -> None:
        # A forked child inherits the exit hook, but the sockets are its parent's.
        if not self._loop.closed and os.getpid() == self._pid:
            atexit.unregister(self._close_at_exit)
            self._discovery.close()
            self._loop.close(failed=error is not None and not (type(error) is SystemExit and not error.code))

    def _join(self, deadline: float | None) -> None:
        table = self._loop.table

        def joined() -> bool | None:
            if table.awaited(self._settings.job_actors):
                return None
            table.mark_joined()
            return True

        if not self._loop.wait(joined, deadline):
            raise TimeoutError(f"timed out waiting for {table.awaited()} in {self.group_name}")

    def _ready(self, timeout: float | None) -> float | None:
        """Waits for the minimal peers. Returns the call's deadline, if the caller set one."""
        deadline = deadline_in(timeout)
        if self._settings.policy.enabled:
            self._calls.await_minimal_peers(deadline or deadline_in(self._driver.send_timeout))
        return deadline

    def _ask(self, messages: list[Message], deadline: float | None) -> Replies:
        requests = self._calls.post(messages, awaited=True)
        return self._calls.collect(requests, deadline or deadline_in(self._driver.receive_timeout), retryable=False)

    def _tell(self, messages: list[Message], timeout: float | None) -> list[str]:
        # With the cache on there is nothing to wait for: it holds what absent peers would miss.
        if not self._settings.policy.cache_length:
            self._ready(timeout)
        return [request.session_id for request in self._calls.post(messages, awaited=False)]

    def _messages(
        self, tag: Any, session_type: SessionType, pairs: Iterable[tuple[str, Any]], session_id: str | None
    ) -> list[Message]:
        me = self.component_name
        return [SessionMessage(tag, me, name, payload, session_type, session_id=session_id) for name, payload in pairs]

    def _audience(self, component_type: str) -> list[str]:
        names = self.get_peers(component_type)
        if not names and component_type != "*" and component_type not in self._settings.expected:
            raise ValueError(f"{component_type!r} is not among the expected peers: {list(self._settings.expected)}")
        if not names and not self._settings.policy.enabled:
            with self._loop.lock:
                peers = self._loop.table.peers.values()
                lost = [p.name for p in peers if p.epoch and p.member and component_type in ("*", p.member.type)]
            if lost:
                raise PeerLostError(lost)
        return names
