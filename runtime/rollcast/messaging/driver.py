"""The transport's public face. Most programs want a Proxy, which adds discovery, sessions and rejoin."""

import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping
from enum import Enum
from itertools import count

import zmq

from rollcast.lifecycle import variables
from rollcast.messaging import wire
from rollcast.messaging.codec import Packer
from rollcast.messaging.errors import CodecError, PeerLostError, ProxyConfigError
from rollcast.messaging.message import Message
from rollcast.messaging.security import Security
from rollcast.messaging.transport import Link, Transport

PROTOCOLS = ("tcp", "ipc")
_LIFETIME_SECONDS = 10
_TICK_MS = 25


class DriverType(Enum):
    ZMQ = "zmq"


class DummyLogger(logging.Logger):
    """A logger that says nothing."""

    def __init__(self, name: str = "rollcast.dummy") -> None:
        super().__init__(name)
        self.disabled = True


class DriverParameters:
    """The protocol, and the default timeouts in seconds (None for no limit)."""

    def __init__(self, parameters: Mapping[str, object]) -> None:
        if unknown := set(parameters) - {"protocol", "send_timeout", "receive_timeout", "logger"}:
            raise ProxyConfigError(f"unknown driver parameters: {', '.join(sorted(unknown))}")
        self.protocol = str(parameters.get("protocol", "tcp"))
        if self.protocol not in PROTOCOLS:
            raise ProxyConfigError(f"unknown protocol {self.protocol!r}; expected one of {', '.join(PROTOCOLS)}")
        self.send_timeout = _seconds("send_timeout", parameters.get("send_timeout", -1))
        self.receive_timeout = _seconds("receive_timeout", parameters.get("receive_timeout", -1))

    def listen(self, instance: str, host: str, security: Security, lifetime: float) -> Transport:
        try:
            return Transport(instance, self.protocol, host, security, lifetime)
        except zmq.ZMQError as error:
            raise ProxyConfigError(f"cannot listen on {host} by {self.protocol}: {error}") from None


def _seconds(name: str, milliseconds: object) -> float | None:
    if not isinstance(milliseconds, int | float) or not (milliseconds >= 0 or milliseconds == -1):
        raise ProxyConfigError(f"{name} should be milliseconds, or -1 for none; found {milliseconds!r}")
    return None if milliseconds == -1 else milliseconds / 1000


class ZmqDriver:
    """Messages between processes that swap addresses themselves. It listens on ROLLCAST_HOST, else on loopback.

    A send only queues, so `send_timeout` bounds how long `close` flushes.
    """

    def __init__(
        self,
        component_type: str,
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
        self.address = f"{self._transport.address}#{instance}"
        """What a peer passes to `connect`."""
        self._links: dict[str, Link] = {}
        self._lock = threading.Lock()
        self._closed = False
        self._watcher = threading.Thread(target=self._watch, name="rollcast-driver", daemon=True)
        self._watcher.start()

    def connect(self, peers_address_dict: Mapping[str, str]) -> None:
        with self._lock:
            for name, address in peers_address_dict.items():
                endpoint, _, instance = address.rpartition("#")
                if name in self._links:
                    self._links[name].close()
                self._links[name] = self._transport.dial(name, endpoint, instance)

    def send(self, message: Message) -> None:
        self._send(message, [message.destination])

    def broadcast(self, message: Message) -> None:
        self._send(message, [name for name, link in self._links.items() if not link.closed])

    def receive(self, is_continuous: bool = True) -> Iterator[Message]:
        for _ in count() if is_continuous else range(1):
            yield self._next_message()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._watcher.join()
            limit = self._parameters.send_timeout
            for link in self._links.values():
                link.close(_LIFETIME_SECONDS if limit is None else limit)
            self._transport.close()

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
