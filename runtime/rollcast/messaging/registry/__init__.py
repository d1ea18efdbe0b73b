"""Where members find each other. It holds only soft state, which its writers renew."""

from typing import Protocol
from urllib.parse import unquote, urlsplit


class RegistryError(Exception):
    """The registry cannot be reached just now."""


class Registry(Protocol):
    """Hashes of entries, and plain notes. Every method may raise RegistryError."""

    def entries(self, key: str) -> dict[str, bytes]: ...

    def entry(self, key: str, name: str) -> bytes | None: ...

    def swap(self, key: str, name: str, old: bytes | None, new: bytes | None) -> bool:
        """Sets or removes the entry, but only if it is still `old`. Returns whether it did."""

    def read_note(self, key: str) -> bytes | None: ...

    def write_note(self, key: str, note: bytes) -> None: ...

    def close(self) -> None: ...


def open_registry(url: str) -> Registry:
    """Connects on first use. Raises ValueError for a URL that is not a registry's."""
    if url.startswith("file://"):
        from rollcast.messaging.registry.embedded import EmbeddedRegistry

        return EmbeddedRegistry(unquote(urlsplit(url).path))
    from rollcast.messaging.registry.redis import RedisRegistry

    return RedisRegistry(url)


def without_password(url: str) -> str:
    """The URL as it may appear in a log."""
    scheme, separator, rest = url.rpartition("://")
    return scheme + separator + rest.rpartition("@")[2].partition("?")[0]
