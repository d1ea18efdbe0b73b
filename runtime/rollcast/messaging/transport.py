"""The ZeroMQ sockets: one inbox that every peer pushes to, and one connection out to each peer.

libzmq's own threads exchange the heartbeats, so a peer that holds the GIL for minutes stays connected. For the same
reason queues have no high-water mark: libzmq stops reading heartbeats from a connection whose queue is full.
"""

import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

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
# Plain integers: arithmetic on pyzmq's enums costs more than a send.
_DONTWAIT, _MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)
# Without the Python wrapper, whose options we never use.
_send: Any = zmq.backend.Socket.send


def _keep_freed_memory() -> None:
    """glibc keeps twice the largest block that was ever freed. With less than a scatter's frames kept, each scatter
    would fault all its pages in again, which takes as long as sending them. This block's pages are never touched."""
    bytes(16 * 2**20)


class Link:
    """One connection to one peer. It never reconnects, so nothing queued for a lost peer arrives later."""

    def __init__(self, socket: zmq.Socket[Any], name: str, deadline: float) -> None:
        self.name = name
        self.deadline: float | None = deadline
        """When to give up on connecting. None once connected."""
        self.closed = False
        self.monitor = socket.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | _FAILURES, f"inproc://monitor-{id(self)}-{time.monotonic_ns()}"
        )
        self._socket = socket

    def send(self, head: bytes, frames: Sequence[Buffer] = ()) -> None:
        """Never blocks. If the connection has broken, `Transport.watch` is about to say so."""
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
        if not self.closed:
            self.closed = True
            # An event for a monitor that nobody reads would block libzmq's thread.
            self._socket.disable_monitor()
            self._socket.close(linger=int(flush_seconds * 1000))


# The garbage collector must never get an open one: its contexts would wait for ever for sockets that it took too.
_OPEN: set["Transport"] = set()


class Transport:
    """One thread at a time may call `receive`, and one `watch`. The caller serializes the rest."""

    def __init__(self, instance: str, protocol: str, host: str, security: Security, lifetime: float) -> None:
        self.refused = 0
        """Connections that came without the token."""
        self._instance, self._security, self._lifetime = instance, security, lifetime
        # Apart, so that closing can flush what goes out while peers still see this process as alive.
        self._outgoing: zmq.Context[zmq.Socket[Any]] = zmq.Context()
        self._incoming: zmq.Context[zmq.Socket[Any]] = zmq.Context()
        self._outgoing.set(zmq.MAX_SOCKETS, self._outgoing.get(zmq.SOCKET_LIMIT))
        self._fresh: list[Link] = []
        self._links: dict[zmq.Socket[Any], Link] = {}
        self._wait_ms = -1
        _OPEN.add(self)
        _keep_freed_memory()

        self._gate = self._incoming.socket(zmq.REP)
        self._gate.bind("inproc://zeromq.zap.01")
        self._poller = zmq.Poller()
        self._poller.register(self._gate, zmq.POLLIN)

        self._inbox = self._incoming.socket(zmq.PULL)
        options = {zmq.RCVHWM: 0, zmq.MAXMSGSIZE: MAX_FRAME_BYTES, zmq.BACKLOG: 4096, zmq.IPV6: int(":" in host)}
        for option, value in (options | {zmq.TCP_KEEPALIVE: 1, zmq.TCP_KEEPALIVE_IDLE: 60}).items():
            self._inbox.setsockopt(option, value)
        security.guard(self._inbox, instance)
        self._path = Path(tempfile.gettempdir(), f"rollcast-{instance}") if protocol == "ipc" else None
        try:
            self._inbox.bind(f"ipc://{self._path}" if self._path else f"tcp://{f'[{host}]' if ':' in host else host}:*")
        except zmq.ZMQError:
            self.close()
            raise
        self.address = self._inbox.getsockopt_string(zmq.LAST_ENDPOINT)

    def dial(self, name: str, address: str, instance: str) -> Link:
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
        self._security.present(socket, instance)
        link = Link(socket, name, time.monotonic() + self._lifetime)
        with suppress(zmq.ZMQError):  # A bad address fails at the deadline, like one that does not answer.
            socket.connect(address)
        self._fresh.append(link)
        return link

    def receive(self, wait_ms: int) -> list[Buffer] | None:
        """The frames of one message, or None after `wait_ms`."""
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
        """Admits new connections, and returns the links that have come up (True) or gone down (False)."""
        while self._fresh:
            link = self._fresh.pop()
            self._links[link.monitor] = link
            self._poller.register(link.monitor, zmq.POLLIN)
        events = []
        for socket, _ in self._poller.poll(wait_ms):
            if socket is self._gate:
                self._admit()
            else:
                link, up = self._links[socket], recv_monitor_message(socket)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED
                link.deadline = None
                events.append((link, up))
        now = time.monotonic()
        for monitor, link in list(self._links.items()):
            if link.closed:
                self._poller.unregister(monitor)
                self._links.pop(monitor).monitor.close(linger=0)
            elif link.deadline is not None and now > link.deadline:
                events.append((link, False))
        return events

    def close(self) -> None:
        """Returns once the links that were closed with time to flush have done so."""
        for link in [*self._fresh, *self._links.values()]:
            link.close()
            link.monitor.close(linger=0)
        self._outgoing.term()
        self._inbox.close(linger=0)
        self._gate.close(linger=0)
        self._incoming.term()
        _OPEN.discard(self)
        if self._path:
            self._path.unlink(missing_ok=True)

    def _admit(self) -> None:
        request = self._gate.recv_multipart()
        admitted = self._security.admits(request[-1], self._instance)
        self.refused += not admitted
        self._gate.send_multipart([*request[:2], b"200" if admitted else b"400", b"", b"", b""])
