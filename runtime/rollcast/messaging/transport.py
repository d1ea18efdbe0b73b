"""The ZeroMQ sockets: one inbox that every peer pushes to, and one outgoing connection to each peer.

libzmq's own threads exchange the heartbeats, so a peer that holds the GIL for minutes stays connected. For the same
reason, queues have no high-water mark: libzmq stops reading heartbeats from a connection whose queue is full.
"""

import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import zmq
import zmq.backend
from zmq.utils.monitor import recv_monitor_message

from rollcast.messaging.codec import MAX_FRAME_BYTES, Buffer
from rollcast.messaging.security import Security

_FAILURES = (
    zmq.EVENT_DISCONNECTED
    | zmq.EVENT_CLOSED
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)
# libzmq ignores TCP_MAXRT elsewhere, as on macOS.
_HAS_TCP_MAXRT = sys.platform in ("linux", "win32")
# These are plain integers, because arithmetic on pyzmq's enums costs more than a send.
_DONTWAIT, _MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)
# This bypasses pyzmq's Python wrapper, whose options we never use.
_send: Any = zmq.backend.Socket.send


def _keep_freed_memory() -> None:
    """Makes glibc keep freed memory for reuse, by allocating and freeing one large block.

    glibc keeps twice the largest block that was ever freed. If that is less than a scatter's frames, each scatter
    faults all its pages in again, which takes as long as sending them. The pages of this block are never touched.
    """
    bytes(16 * 2**20)


class Link:
    """One connection to one peer. It never reconnects, so nothing queued for a lost peer arrives later."""

    def __init__(self, socket: zmq.Socket[Any], name: str, deadline: float) -> None:
        self.name = name
        self.deadline: float | None = deadline
        """The time at which to give up connecting, or None once the link has connected."""
        self.closed = False
        self.heartbeat_link: Link | None = None
        """A second connection that carries only heartbeats, where those of this one can get stuck behind a message."""
        self.monitor = socket.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | _FAILURES, f"inproc://monitor-{id(self)}-{time.monotonic_ns()}"
        )
        self._socket = socket

    def send(self, head: bytes, frames: Sequence[Buffer] = ()) -> None:
        """Queues one message without blocking. If the connection has broken, `Transport.watch` reports it."""
        try:
            if not frames:
                _send(self._socket, head, _DONTWAIT)
                return
            _send(self._socket, head, _MORE)
            for count, frame in enumerate(frames, 1):
                _send(self._socket, frame, _MORE if count < len(frames) else _DONTWAIT, copy=False)
        except zmq.Again:
            pass

    def close(self, flush_seconds: float = 0) -> None:
        """Closes the connection, and gives queued messages `flush_seconds` to go out."""
        if not self.closed:
            self.closed = True
            if self.heartbeat_link:
                self.heartbeat_link.close()
            # An event for a monitor that nobody reads would block libzmq's thread.
            self._socket.disable_monitor()
            self._socket.close(linger=int(flush_seconds * 1000))


# This keeps open transports from the garbage collector. A collected context would wait for ever for its sockets.
_OPEN: set["Transport"] = set()


class Transport:
    """The sockets of one proxy. Create one with `Transport.open`.

    One thread at a time may call `receive`, and one may call `watch`. The caller must serialize all other calls.
    """

    def __init__(self, instance: str, security: Security, lifetime: float) -> None:
        self.refused = 0
        """The number of connections that were refused because they lacked the token."""
        self._instance, self._security, self._lifetime = instance, security, lifetime
        # There are two contexts, so that `close` can flush outgoing messages while peers still see us as alive.
        self._outgoing: zmq.Context[zmq.Socket[Any]] = zmq.Context()
        self._incoming: zmq.Context[zmq.Socket[Any]] = zmq.Context()
        self._outgoing.set(zmq.MAX_SOCKETS, self._outgoing.get(zmq.SOCKET_LIMIT))
        self._new_links: list[Link] = []
        self._links: dict[zmq.Socket[Any], Link] = {}
        self._owners: dict[Link, Link] = {}
        """The link that each heartbeat link watches over."""
        self._wait_ms = -1
        self._path: Path | None = None
        self.address = ""
        """The endpoint of the inbox, which peers connect to."""

    @classmethod
    def open(cls, instance: str, protocol: str, host: str, security: Security, lifetime: float) -> Self:
        """Returns a transport that listens on `host` by "tcp" or "ipc". Raises `zmq.ZMQError` if it cannot."""
        transport = cls(instance, security, lifetime)
        transport._bind(protocol, host)
        return transport

    def _bind(self, protocol: str, host: str) -> None:
        _OPEN.add(self)
        _keep_freed_memory()

        self._zap = self._incoming.socket(zmq.REP)
        self._zap.bind("inproc://zeromq.zap.01")
        self._poller = zmq.Poller()
        self._poller.register(self._zap, zmq.POLLIN)

        self._inbox = self._incoming.socket(zmq.PULL)
        options = {zmq.RCVHWM: 0, zmq.MAXMSGSIZE: MAX_FRAME_BYTES, zmq.BACKLOG: 4096, zmq.IPV6: int(":" in host)}
        for option, value in (options | {zmq.TCP_KEEPALIVE: 1, zmq.TCP_KEEPALIVE_IDLE: 60}).items():
            self._inbox.setsockopt(option, value)
        self._security.configure_server(self._inbox, self._instance)
        self._path = Path(tempfile.gettempdir(), f"rollcast-{self._instance}") if protocol == "ipc" else None
        try:
            self._inbox.bind(f"ipc://{self._path}" if self._path else f"tcp://{f'[{host}]' if ':' in host else host}:*")
        except zmq.ZMQError:
            self.close()
            raise
        self.address = self._inbox.getsockopt_string(zmq.LAST_ENDPOINT)

    def dial(self, name: str, address: str, instance: str) -> Link:
        """Starts to connect to the process with this address and instance id, and returns the link at once."""
        link = self._connect(name, address, instance)
        if not (_HAS_TCP_MAXRT and address.startswith("tcp:")):
            link.heartbeat_link = self._connect(name, address, instance)
            self._owners[link.heartbeat_link] = link
            self._new_links.append(link.heartbeat_link)
        self._new_links.append(link)
        return link

    def _connect(self, name: str, address: str, instance: str) -> Link:
        socket = self._outgoing.socket(zmq.PUSH)
        lifetime_ms = int(self._lifetime * 1000)
        options = {
            zmq.SNDHWM: 0,
            zmq.RECONNECT_IVL: -1,
            # A broken connection lingers for the value set at that moment. By default, that is for ever.
            zmq.LINGER: 0,
            zmq.IPV6: int("[" in address),
            zmq.HEARTBEAT_IVL: lifetime_ms // 5,
            zmq.HEARTBEAT_TIMEOUT: lifetime_ms // 2,
            # No heartbeat goes out behind a large message that a frozen peer does not read. This covers that.
            zmq.TCP_MAXRT: lifetime_ms // 2,
        }
        for option, value in options.items():
            socket.setsockopt(option, value)
        self._security.configure_client(socket, instance)
        link = Link(socket, name, time.monotonic() + self._lifetime)
        with suppress(zmq.ZMQError):  # A bad address fails at the deadline, like one that does not answer.
            socket.connect(address)
        return link

    def receive(self, wait_ms: int) -> list[Buffer] | None:
        """Returns the frames of one message, or None if none arrives within `wait_ms`."""
        if wait_ms != self._wait_ms:
            self._wait_ms = wait_ms
            self._inbox.setsockopt(zmq.RCVTIMEO, wait_ms)
        try:
            frame = self._inbox.recv(copy=False)
        except zmq.Again:
            return None
        frames: list[Buffer] = [frame.bytes]
        while frame.more:
            frame = self._inbox.recv(copy=False)
            frames.append(frame.buffer)
        return frames

    def watch(self, wait_ms: int) -> list[tuple[Link, bool]]:
        """Authenticates new connections, and returns the links that have come up (True) or gone down (False)."""
        while self._new_links:
            link = self._new_links.pop()
            self._links[link.monitor] = link
            self._poller.register(link.monitor, zmq.POLLIN)
        events = []
        for socket, _ in self._poller.poll(wait_ms):
            if socket is self._zap:
                self._authenticate()
            else:
                link, up = self._links[socket], recv_monitor_message(socket)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED
                link.deadline = None
                if link not in self._owners or not up:
                    events.append((self._owners.get(link, link), up))
        now = time.monotonic()
        for monitor, link in list(self._links.items()):
            if link.closed:
                self._poller.unregister(monitor)
                self._owners.pop(link, None)
                self._links.pop(monitor).monitor.close(linger=0)
            elif link.deadline is not None and now > link.deadline:
                events.append((self._owners.get(link, link), False))
        return events

    def close(self) -> None:
        """Closes every socket. It blocks while links that were closed with time to flush are still doing so."""
        for link in [*self._new_links, *self._links.values()]:
            link.close()
            link.monitor.close(linger=0)
        self._outgoing.term()
        self._inbox.close(linger=0)
        self._zap.close(linger=0)
        self._incoming.term()
        _OPEN.discard(self)
        if self._path:
            self._path.unlink(missing_ok=True)

    def _authenticate(self) -> None:
        request = self._zap.recv_multipart()
        admitted = self._security.accepts(request[-1], self._instance)
        self.refused += not admitted
        self._zap.send_multipart([*request[:2], b"200" if admitted else b"400", b"", b"", b""])
