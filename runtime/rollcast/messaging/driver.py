"""`ZmqDriver`, the transport on its own. Most programs want a `Proxy`, which adds discovery, sessions and rejoin."""

import logging
import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from enum import Enum
from itertools import count
from urllib.parse import quote, unquote

import zmq

from rollcast import version
from rollcast.lifecycle import variables
from rollcast.messaging import legacy, wire
from rollcast.messaging.codec import Packer
from rollcast.messaging.compatibility import describe_mismatch
from rollcast.messaging.errors import CodecError, PeerLostError, ProtocolMismatchError, ProxyConfigError
from rollcast.messaging.message import Message
from rollcast.messaging.security import Security
from rollcast.messaging.transport import Link, Transport

PROTOCOLS = ("tcp", "ipc")
_LIFETIME_SECONDS = 10
_TICK_MS = 25


class DriverType(Enum):
    """The transport that a `Proxy` uses. ZeroMQ is the only one."""

    ZMQ = "zmq"


class DummyLogger(logging.Logger):
    """A logger that discards everything."""

    def __init__(self, name: str = "rollcast.dummy") -> None:
        super().__init__(name)
        self.disabled = True


class DriverParameters:
    """The validated `driver_parameters` of a proxy. Its timeouts are in seconds, and None means no limit."""

    def __init__(self, parameters: Mapping[str, object]) -> None:
        if unknown := set(parameters) - {"protocol", "send_timeout", "receive_timeout", "logger"}:
            raise ProxyConfigError(f"unknown driver parameters: {', '.join(sorted(unknown))}")
        self.protocol = str(parameters.get("protocol", "tcp"))
        if self.protocol not in PROTOCOLS:
            raise ProxyConfigError(f"unknown protocol {self.protocol!r}; expected one of {', '.join(PROTOCOLS)}")
        self.send_timeout = _seconds("send_timeout", parameters.get("send_timeout", -1))
        self.receive_timeout = _seconds("receive_timeout", parameters.get("receive_timeout", -1))

    def listen(self, instance: str, host: str, security: Security, lifetime: float) -> Transport:
        """Binds an inbox on `host`, and returns its transport. Raises `ProxyConfigError` if it cannot."""
        try:
            return Transport.open(instance, self.protocol, host, security, lifetime)
        except zmq.ZMQError as error:
            raise ProxyConfigError(f"cannot listen on {host} by {self.protocol}: {error}") from None


def _seconds(name: str, milliseconds: object) -> float | None:
    if not isinstance(milliseconds, int | float) or not (milliseconds >= 0 or milliseconds == -1):
        raise ProxyConfigError(f"{name} should be milliseconds, or -1 for none; found {milliseconds!r}")
    return None if milliseconds == -1 else milliseconds / 1000


class ZmqDriver:
    """Sends messages between processes that swap their addresses themselves, without a registry.

    It listens on the host in `ROLLCAST_HOST`, or else on loopback.

    Args:
        component_type: A name for the kind of process that this is. It is the topic of the broadcasts that it gets.
        protocol: `"tcp"`, or `"ipc"` for processes on one machine.
        send_timeout: The milliseconds that `close` may take to flush. A send only queues, so it never waits. With -1,
            `close` takes at most 10 seconds.
        receive_timeout: The milliseconds that `receive` waits for each message, or -1 for no limit.
        logger: Where dropped messages are logged. By default, they are not.

    Raises:
        ProxyConfigError: An argument is invalid, or the driver cannot listen.
    """

    def __init__(
        self,
        component_type: str = "driver",
        protocol: str = "tcp",
        send_timeout: int = -1,
        receive_timeout: int = -1,
        logger: logging.Logger | None = None,
    ) -> None:
        self.component_type = component_type
        self._parameters = DriverParameters(
            {"protocol": protocol, "send_timeout": send_timeout, "receive_timeout": receive_timeout}
        )
        self._log = logger or DummyLogger()
        instance, host = os.urandom(8).hex(), os.environ.get(variables.HOST, "127.0.0.1")
        security = Security(os.environ.get(variables.TOKEN, ""), os.environ.get(variables.ENCRYPTION) == "curve")
        self._transport = self._parameters.listen(instance, host, security, _LIFETIME_SECONDS)
        # Drivers have no handshake, so the address that they swap carries the versions.
        suffix = f"{instance}/{wire.PROTOCOL_VERSION}/{version.__version__}/{quote(component_type, safe='')}"
        self.address = f"{self._transport.address}#{suffix}"
        """The string that a peer passes to its `connect` in order to send to this driver."""
        self._links: dict[str, Link] = {}
        self._types: dict[str, str] = {}
        self._lock = threading.Lock()
        self._closed = False
        self._watcher = threading.Thread(target=self._watch, name="rollcast-driver", daemon=True)
        self._watcher.start()

    def connect(self, peers_address_dict: Mapping[str, str]) -> None:
        """Connects to peers, given as a mapping from a name of your choice to that driver's `address`.

        Raises:
            ProtocolMismatchError: An address is from a release with another protocol version. No peer is connected.
        """
        peers = {name: self._parse_address(name, address) for name, address in peers_address_dict.items()}
        with self._lock:
            for name, (endpoint, instance, self._types[name]) in peers.items():
                if name in self._links:
                    self._links[name].close()
                self._links[name] = self._transport.dial(name, endpoint, instance)

    def send(self, message: Message) -> None:
        """Queues a message for the peer that its `destination` names.

        Raises:
            PeerLostError: That peer was never connected, or its connection has broken.
            CodecError: The payload cannot be encoded.
        """
        self._send(message, [message.destination])

    def broadcast(self, message: Message | str, topic: Message | str | None = None) -> None:
        """Queues a message for every connected peer, whatever its `destination` is.

        Call it as `broadcast(message)`, or with a `topic` to reach only the peers whose `component_type` that is. The
        two may also be given in MARO's order, as `broadcast(topic, message)`.

        Raises:
            ValueError: No peer has that type.
        """
        if isinstance(topic, Message):
            message, topic = topic, message
        if not isinstance(message, Message):
            raise TypeError(f"broadcast takes a Message; found {message!r:.80}")
        names = [name for name in self._links if topic in (None, "*", self._types[name])]
        if topic not in (None, "*") and not names:
            raise ValueError(f"no peer has the type {topic!r}; they have {sorted(set(self._types.values()))}")
        self._send(message, [name for name in names if not self._links[name].closed])

    def receive(self, is_continuous: bool = True) -> Iterator[Message]:
        """Yields incoming messages, or only one if `is_continuous` is false.

        Raises:
            TimeoutError: No message came within `receive_timeout`.
        """
        for _ in count() if is_continuous else range(1):
            yield self._next_message()

    def close(self) -> None:
        """Flushes the queued messages and closes the sockets."""
        if not self._closed:
            self._closed = True
            self._watcher.join()
            limit = self._parameters.send_timeout
            for link in self._links.values():
                link.close(_LIFETIME_SECONDS if limit is None else limit)
            self._transport.close()

    def _parse_address(self, name: str, address: str) -> tuple[str, str, str]:
        """Returns the endpoint, the instance and the type in a peer's address, after checking its protocol version."""
        endpoint, _, suffix = address.rpartition("#")
        if found := re.fullmatch(r"(\w+)(?:/([0-9]+)/([^/]+)(?:/.*)?)?", suffix):
            protocol, release = int(found[2] or legacy.PROTOCOL), found[3] or legacy.RELEASE
            if endpoint and protocol != wire.PROTOCOL_VERSION:
                raise ProtocolMismatchError(describe_mismatch(self.component_type, name, protocol, release))
        return endpoint, suffix.partition("/")[0], unquote(suffix.rpartition("/")[2])

    def _send(self, message: Message, names: list[str]) -> None:
        data, frames = wire.encode_message(message, message.source, Packer())
        with self._lock:
            for name in names:
                if name not in self._links or self._links[name].closed:
                    raise PeerLostError([name])
                self._links[name].send(wire.encode(data), [name.encode(), *frames])

    def _next_message(self) -> Message:
        limit, start = self._parameters.receive_timeout, time.monotonic()
        while True:
            if frames := self._transport.receive(_TICK_MS):
                data = wire.decode(frames[0])
                try:
                    if not isinstance(data, wire.Data) or len(frames) < 2:
                        raise CodecError("it is not from a ZmqDriver")
                    name = bytes(frames[1]).decode(errors="replace")
                    return wire.decode_message(data, frames[2:], data.sender, name, allow_pickle=False)
                except CodecError as error:
                    self._log.error("dropped a message: %s", error)
            if limit is not None and time.monotonic() - start >= limit:
                raise TimeoutError(f"no message within {limit:g} s")

    def _watch(self) -> None:
        while not self._closed:
            for link, up in self._transport.watch(_TICK_MS):
                if not up:
                    with self._lock:
                        link.close()
