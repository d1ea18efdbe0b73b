"""`Proxy`, through which a program joins a group and exchanges messages with its peers."""

import atexit
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec

from rollcast.lifecycle.reports import ExitRecord
from rollcast.messaging.discovery import Discovery
from rollcast.messaging.driver import DriverParameters, DriverType, DummyLogger
from rollcast.messaging.errors import ClosedError, PeerLostError, ProxyConfigError
from rollcast.messaging.io_loop import IoLoop
from rollcast.messaging.message import Message, Replies, SessionMessage, SessionType, follow_up, reply_stage
from rollcast.messaging.messenger import Messenger, deadline_in
from rollcast.messaging.settings import resolve

_NO_LIMIT_SECONDS = 10**9


class Connection(NamedTuple):
    """One unbroken connection to a peer. If it differs from an earlier one, messages in between may be lost."""

    name: str
    type: str
    incarnation: int
    """The number that the supervisor gave this start of the peer, or 0 outside a job."""
    epoch: int
    """The number of times that a connection to this name has been lost."""


@dataclass(frozen=True)
class Statistics:
    """A snapshot of a proxy's counters."""

    live_peers: dict[str, int]
    """The number of connected peers of each expected type."""
    minimal_peers: dict[str, int]
    """The fewest peers of each type that the proxy works with."""
    rejoins: int
    """The number of times that a lost peer has come back."""
    cached: int
    """The number of messages that wait for absent peers."""
    dropped: dict[str, int]
    """The number of dropped messages and refused connections, by reason."""
    messages: dict[str, int]
    """The number of messages, under "sent" and "received"."""
    bytes: dict[str, int]
    """The size of those messages, under "sent" and "received"."""


class Proxy:
    """A member of a group of processes that find each other through Redis and exchange messages over ZeroMQ.

    The constructor blocks until the expected peers are connected. In a job, `Proxy()` needs no arguments, because an
    argument that is left out takes the job's value. The defaults below apply outside a job. A proxy may be shared by
    threads, and is a context manager that closes itself.

    Every `timeout` is in seconds, and covers the whole call. -1 means no limit. Any call that waits may raise
    `MinimalPeersError`, `ProtocolMismatchError` or `SupersededError`.

    Args:
        group_name: The name of the group. Only proxies with the same group name meet.
        component_type: The kind of process that this is, such as `"worker"`.
        expected_peers: The number of peers of each type to wait for. Use 0 for a type whose peers may come later.
        driver_type: The transport, which is always `DriverType.ZMQ`.
        driver_parameters: A mapping with `protocol` (`"tcp"` or `"ipc"`), and the default `send_timeout` and
            `receive_timeout` in milliseconds, where -1 means no limit.
        redis_address: `(host, port)` or a URL. The default is localhost:6379. `file:///folder` needs no server.
        max_retries: How often to try again to reach Redis at the start. In a job there is no limit.
        retry_interval_base_value: The seconds before the first retry. The wait doubles with each retry.
        log_enable: Whether to log.
        enable_rejoin: Whether calls go on when a peer is lost. If false, the default, they raise `PeerLostError`.
        minimal_peers: The fewest live peers to work with, as one number or one for each type. The default is 1.
            It may name this proxy's own type too, so that all roles can share one mapping.
        peers_catch_lifetime: The seconds within which a frozen or cut-off peer counts as lost. The default is 10.
        enable_message_cache_for_rejoin: Whether messages for an absent peer are kept until it, or its replacement,
            connects. The default is false.
        max_length_for_message_cache: The most messages that are kept for one peer. The default is 1024.
        timeout_for_minimal_peer_number: The seconds to wait with too few peers before `MinimalPeersError` is raised.
            The default is 300.
        is_remove_failed_container: Whether to give up on a lost peer, and drop its cached messages, at once. In a job,
            the job file decides.
        max_rejoin_times: How often a name may come back before it is no longer waited for. The default is 5. In a job,
            the job file decides.
        base_retry_interval: Another name for `retry_interval_base_value`.
        fault_tolerant: Another name for `enable_rejoin`.
        allow_pickle: Whether values that the codec does not know are pickled. Both ends must allow it.
        max_message_bytes: The size of the largest message that is sent or accepted. The default is 8 GiB.
        token: A secret that every member must have. Without one, anybody who can read Redis can join.
        logger: The logger to use instead of `rollcast.proxy`.
        timeout: The seconds that the constructor may wait. By default there is no limit.

    Raises:
        ProxyConfigError: An argument is invalid.
        RedisConnectionError: Redis could not be reached.
        ProtocolMismatchError: The expected peers run a release with another protocol version.
        TimeoutError: The expected peers did not connect within `timeout`.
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
        for line in settings.overridden:
            log.warning("%s", line)

        deadline = deadline_in(timeout)
        self._discovery = Discovery(settings, log)
        interval = retry_interval_base_value if base_retry_interval is None else base_retry_interval
        me, host = self._discovery.create_member(max_retries, interval, deadline)
        self._transport = self._driver.listen(me.instance, host, settings.security, settings.policy.lifetime)
        self._loop = IoLoop(
            msgspec.structs.replace(me, address=self._transport.address), settings, self._transport, log
        )
        self._messenger = Messenger(self._loop, settings.policy, log, allow_pickle=allow_pickle)
        self._loop.start()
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
        """The name under which peers know this proxy: `COMPONENT_NAME` if it is set, or else `TYPE_proxy_ID`."""
        return self._settings.name

    @property
    def component_type(self) -> str:
        """The kind of process that this proxy belongs to."""
        return self._settings.type

    @property
    def group_name(self) -> str:
        """The name of the group that this proxy has joined."""
        return self._settings.group

    @property
    def peers(self) -> dict[str, list[str]]:
        """The names of the live peers of each expected type."""
        return {kind: self.get_peers(kind) for kind in self._settings.expected}

    @property
    def peers_name(self) -> dict[str, list[str]]:
        """Another name for `peers`."""
        return self.peers

    def get_peers(self, component_type: str = "*") -> list[str]:
        """Returns the names of the live peers of one type, in natural order. `"*"` means every expected type."""
        kinds = self._settings.expected if component_type == "*" else [component_type]
        with self._loop.lock:
            return [name for kind in kinds for name in self._loop.table.live(kind)]

    def send(self, message: Message, *, timeout: float | None = None) -> Replies:
        """Sends a message to its `destination`, and waits for the reply.

        Returns:
            A list with the reply. With rejoin on, it is empty if the peer was lost, and its `missing` names the peer.

        Raises:
            PeerLostError: The peer is lost, and rejoin is off.
            CodecError: The payload cannot be encoded, is too large, or cannot be decoded by the peer.
            TimeoutError: The reply did not come within `timeout`.
            ValueError: The destination is not the name of another peer.
        """
        deadline = self._ready(timeout)
        return self._request([message], deadline)

    def scatter(
        self,
        tag: Any,
        session_type: SessionType,
        destination_payload_list: Iterable[tuple[str, Any]],
        *,
        session_id: str | None = None,
        timeout: float | None = None,
    ) -> Replies:
        """Sends each peer its own payload, and waits for all the replies. It raises the same errors as `send`.

        Args:
            tag: The tag of every message.
            session_type: Whether the messages are tasks or notifications.
            destination_payload_list: Pairs of a peer's name and its payload.
            session_id: One session id for all the messages. By default, each has its own.
            timeout: The seconds to wait.

        Returns:
            The replies, in the order of the requests. The list's `missing` names the peers that were lost.
        """
        deadline = self._ready(timeout)
        return self._request(self._messages(tag, session_type, destination_payload_list, session_id), deadline)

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
        """Sends one payload to every live peer of a type, and waits for all the replies.

        Args:
            tag: The tag of every message.
            session_type: Whether the messages are tasks or notifications.
            session_id: One session id for all the messages. By default, each has its own.
            payload: The content of every message.
            component_type: The type of the receivers. `"*"` means every expected type.
            timeout: The seconds to wait.

        Returns:
            The replies, in the order of `get_peers`. The list's `missing` names the peers that were lost.

        Raises:
            ValueError: The type is neither expected nor connected. The other errors are those of `send`.
        """
        deadline = self._ready(timeout)
        pairs = [(name, payload) for name in self._broadcast_targets(component_type)]
        return self._request(self._messages(tag, session_type, pairs, session_id), deadline)

    def isend(self, message: Message, *, timeout: float | None = None) -> list[str]:
        """Sends a message like `send`, but does not wait for the reply.

        With rejoin on and the message cache off, it first waits up to `timeout` for the minimal peers.

        Returns:
            A list with the message's session id, which `receive_by_id` takes.
        """
        return self._notify([message], timeout)

    def iscatter(
        self,
        tag: Any,
        session_type: SessionType,
        destination_payload_list: Iterable[tuple[str, Any]],
        *,
        session_id: str | None = None,
        timeout: float | None = None,
    ) -> list[str]:
        """Sends messages like `scatter`, but returns their session ids instead of waiting for the replies."""
        return self._notify(self._messages(tag, session_type, destination_payload_list, session_id), timeout)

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
        """Sends messages like `broadcast`, but returns their session ids instead of waiting for the replies."""
        self._ready(timeout)
        pairs = [(name, payload) for name in self._broadcast_targets(component_type)]
        return self._notify(self._messages(tag, session_type, pairs, session_id), timeout)

    def receive_by_id(self, session_ids: Iterable[str] | str, *, timeout: float | None = None) -> Replies:
        """Waits for the replies of sessions that `isend`, `iscatter` or `ibroadcast` began.

        Other messages stay queued for `receive`.

        Returns:
            The replies, in the order of the sessions. The list's `missing` names the peers that were lost.

        Raises:
            ValueError: A session is unknown, or its replies have been read already.
            PeerLostError: A peer that owes a reply is lost, and rejoin is off.
            TimeoutError: A reply did not come within `timeout`. The call may then be made again.
        """
        with self._loop.lock:
            requests = self._loop.engine.tracker.claim([session_ids] if isinstance(session_ids, str) else session_ids)
        return self._messenger.collect(requests, deadline_in(timeout, self._driver.receive_timeout), retryable=True)

    def receive(self, is_continuous: bool = True, *, timeout: float | None = None) -> Iterator[Message]:
        """Yields incoming messages until the proxy is closed, or only one if `is_continuous` is false.

        Raises:
            PeerLostError: Rejoin is off, and a peer that owed a reply or was needed for the minimum has crashed.
            TimeoutError: No message came within `timeout`, which applies to each message.
        """
        while True:
            try:
                message = self._messenger.next_message(deadline_in(timeout, self._driver.receive_timeout))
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
        """Answers a message. The reply goes to the peer that first sent it, even if it was forwarded.

        Args:
            received_message: The message to answer.
            tag: The reply's tag. By default, it is the tag of the received message.
            payload: The reply's content.
            ack_reply: If true, this only acknowledges the message, and the sender still waits for the final reply.

        Returns:
            A list with the session id.

        Raises:
            CodecError: The payload cannot be encoded, or is too large.
        """
        reply = follow_up(received_message, self.component_name, received_message.source, tag, payload)
        if isinstance(reply, SessionMessage):
            reply.session_stage = reply_stage(reply.session_type, ack=ack_reply)
        if received_message.route is None:
            self._messenger.post([reply], awaited=False)
        else:
            self._messenger.answer(received_message.route, reply, ack=ack_reply)
        return [reply.session_id]

    def forward(self, received_message: Message, destination: str, tag: Any = None, payload: Any = None) -> list[str]:
        """Passes a message on to another peer, whose reply goes to the peer that first sent it.

        Args:
            received_message: The message to pass on.
            destination: The name of the peer to pass it to.
            tag: A new tag. By default, the message keeps its own.
            payload: A new payload. By default, the message keeps its own.

        Returns:
            A list with the session id.

        Raises:
            PeerLostError: The destination is not connected, and rejoin is off.
        """
        payload = received_message.payload if payload is None else payload
        message = follow_up(received_message, self.component_name, destination, tag, payload)
        self._messenger.post([message], awaited=False, route=received_message.route)
        return [message.session_id]

    def poll(self, timeout: float, *, changes: int | None = None) -> Message | None:
        """Returns the next incoming message, or None if none comes within `timeout`.

        If `changes` is given, it also returns None as soon as `self.changes` differs from it, which lets a caller react
        at once to a peer that comes or goes.
        """
        return self._messenger.next_message(deadline_in(timeout), changes)

    @property
    def changes(self) -> int:
        """A counter that rises whenever a peer comes or goes."""
        return self._loop.table.changes

    @property
    def shortfall(self) -> str | None:
        """A sentence about the types that have fewer than their minimal peers, or None if there are enough."""
        return self._loop.table.shortfall

    @property
    def endings(self) -> Mapping[str, ExitRecord]:
        """In a job's learner, the supervisor's record of how each component last exited, by name."""
        return self._loop.table.exit_records

    @property
    def refusals(self) -> dict[str, str]:
        """The reason why each peer with another protocol version was refused, by the peer's name.

        An entry stays until a compatible process takes that name.
        """
        with self._loop.lock:
            return {name: refusal.reason for name, refusal in self._loop.table.refusals.items()}

    def check_peers(self) -> None:
        """Raises the errors about missing peers that a blocking call would raise, for a program that waits by itself.

        Raises:
            ProtocolMismatchError: The peers that this proxy needs have another protocol version.
            MinimalPeersError: There have been too few peers for too long.
        """
        with self._loop.lock:
            self._loop.check_minimal_peers()

    def connections(self) -> set[Connection]:
        """Returns the name, type, incarnation and epoch of every live peer, whether or not its type is expected."""
        with self._loop.lock:
            peers = self._loop.table.peers.values()
            return {
                Connection(p.name, p.member.type, p.member.incarnation, p.epoch) for p in peers if p.live and p.member
            }

    def statistics(self) -> Statistics:
        """Returns the current counts of peers, messages, bytes and dropped messages."""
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
        """Flushes the messages for live peers, and leaves the group. It also runs when the process exits.

        If it is called while an exception is being handled, peers see a crash instead of a clean exit.
        """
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
            if table.awaited():
                self._loop.check_minimal_peers()
                return None
            table.mark_joined()
            return True

        if not self._loop.wait(joined, deadline):
            with self._loop.lock:
                raise TimeoutError(table.with_refusal(f"timed out waiting for {table.awaited()} in {self.group_name}"))

    def _ready(self, timeout: float | None) -> float | None:
        """Waits for the minimal peers, and returns the call's deadline if the caller set a timeout."""
        # An explicit -1 must also override the driver's own timeouts, so it is a deadline that never comes.
        deadline = deadline_in(_NO_LIMIT_SECONDS if timeout == -1 else timeout)
        if self._settings.policy.enabled:
            self._messenger.await_minimal_peers(deadline or deadline_in(self._driver.send_timeout))
        return deadline

    def _request(self, messages: list[Message], deadline: float | None) -> Replies:
        requests = self._messenger.post(messages, awaited=True)
        return self._messenger.collect(requests, deadline or deadline_in(self._driver.receive_timeout), retryable=False)

    def _notify(self, messages: list[Message], timeout: float | None) -> list[str]:
        # With the cache on there is nothing to wait for: it holds what absent peers would miss.
        if not self._settings.policy.cache_length:
            self._ready(timeout)
        return [request.session_id for request in self._messenger.post(messages, awaited=False)]

    def _messages(
        self, tag: Any, session_type: SessionType, pairs: Iterable[tuple[str, Any]], session_id: str | None
    ) -> list[Message]:
        me = self.component_name
        return [SessionMessage(tag, me, name, payload, session_type, session_id=session_id) for name, payload in pairs]

    def _broadcast_targets(self, component_type: str) -> list[str]:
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
