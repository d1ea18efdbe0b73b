"""The registry, in which members find each other. It holds only soft state, which its writers keep renewing."""

from typing import Protocol
from urllib.parse import unquote, urlsplit


class RegistryError(Exception):
    """The registry cannot be reached at the moment."""


class RegistryRefusedError(RegistryError):
    """The registry answers, but takes no writes, as when Redis is full or read-only."""


class Registry(Protocol):
    """A small key-value store with hashes of entries and single values, called notes.

    Every method may raise `RegistryError`.
    """

    def entries(self, key: str) -> dict[str, bytes]:
        """Returns all entries of a hash, by name."""

    def entry(self, key: str, name: str) -> bytes | None:
        """Returns one entry of a hash, or None."""

    def swap(self, key: str, name: str, old: bytes | None, new: bytes | None) -> bool:
        """Sets an entry to `new`, or removes it for None, but only if it is still `old`. Returns whether it did."""

    def read_note(self, key: str) -> bytes | None:
        """Returns the value of a key, or None."""

    def write_note(self, key: str, note: bytes) -> None:
        """Sets the value of a key."""

    def close(self) -> None:
        """Closes the connection."""


def open_registry(url: str) -> Registry:
    """Returns the registry at a Redis or `file://` URL. It connects on first use.

    Raises `ValueError` for any other URL.
    """
    if url.startswith("file://"):
        from rollcast.messaging.registry.embedded import EmbeddedRegistry

        return EmbeddedRegistry(unquote(urlsplit(url).path))
    from rollcast.messaging.registry.redis import RedisRegistry

    return RedisRegistry(url)


def without_password(url: str) -> str:
    """Returns the URL without its credentials and query, so that it can be logged."""
    scheme, separator, rest = url.rpartition("://")
    return scheme + separator + rest.rpartition("@")[2].partition("?")[0]
