"""Authentication and encryption, which derive from the job's token. The token itself is never sent."""

import hmac
from dataclasses import dataclass, field
from typing import Any

import zmq
from zmq.utils import z85


@dataclass(frozen=True)
class Security:
    """Derives signatures and connection credentials from a token.

    Credentials are specific to the instance that is dialled. So a connection to an address that has passed to another
    process fails, with or without a token, and that process learns nothing that would let it connect to a third one.
    """

    token: str = field(default="", repr=False)
    encrypt: bool = False

    def sign(self, data: bytes) -> bytes:
        """Returns the HMAC of `data` under the token."""
        return hmac.digest(self.token.encode(), data, "sha256")

    def configure_server(self, socket: zmq.Socket[Any], instance: str) -> None:
        """Makes a listening socket require credentials, which `accepts` then checks."""
        socket.setsockopt(zmq.ZAP_DOMAIN, b"rollcast")
        if self.encrypt:
            socket.setsockopt(zmq.CURVE_SECRETKEY, self._key("server", instance))
            socket.setsockopt(zmq.CURVE_SERVER, 1)
        else:
            socket.setsockopt(zmq.PLAIN_SERVER, 1)

    def configure_client(self, socket: zmq.Socket[Any], instance: str) -> None:
        """Gives a socket the credentials for connecting to `instance`."""
        secret = self._key("client", instance)
        if self.encrypt:
            socket.setsockopt(zmq.CURVE_SERVERKEY, zmq.curve_public(self._key("server", instance)))
            socket.setsockopt(zmq.CURVE_PUBLICKEY, zmq.curve_public(secret))
            socket.setsockopt(zmq.CURVE_SECRETKEY, secret)
        else:
            socket.setsockopt(zmq.PLAIN_USERNAME, b"rollcast")
            socket.setsockopt(zmq.PLAIN_PASSWORD, secret)

    def accepts(self, credential: bytes, instance: str) -> bool:
        """Returns whether a client may connect. `credential` is its password, or with CURVE its public key."""
        secret = self._key("client", instance)
        return hmac.compare_digest(credential, z85.decode(zmq.curve_public(secret)) if self.encrypt else secret)

    def _key(self, side: str, instance: str) -> bytes:
        key: bytes = z85.encode(self.sign(f"{side}:{instance}".encode()))
        return key
