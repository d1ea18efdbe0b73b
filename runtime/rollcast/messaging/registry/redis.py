"""The registry in Redis or Valkey."""

from typing import Any

import redis

from rollcast.lifecycle.reports import REDIS_REFUSALS
from rollcast.messaging.registry import RegistryError, RegistryRefusedError

TIMEOUT_SECONDS = 2
# Keys outlive their last writer by this long, so a shared Redis does not fill with finished jobs.
EXPIRY_SECONDS = 3600
_CODES = {"OutOfMemoryError": "OOM", "ReadOnlyError": "READONLY"}

_SWAP = """
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
if ARGV[3] == '' then redis.call('HDEL', KEYS[1], ARGV[1]) else redis.call('HSET', KEYS[1], ARGV[1], ARGV[3]) end
redis.call('EXPIRE', KEYS[1], ARGV[4])
return 1
"""
_PUSH = """
redis.call('RPUSH', KEYS[1], ARGV[1])
redis.call('LTRIM', KEYS[1], ARGV[2], -1)
redis.call('EXPIRE', KEYS[1], ARGV[3])
"""


class RedisRegistry:
    """A `Registry` on a Redis or Valkey server."""

    def __init__(self, url: str) -> None:
        self._client: Any = redis.Redis.from_url(
            url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS
        )

    def entries(self, key: str) -> dict[str, bytes]:
        return {name.decode(errors="replace"): entry for name, entry in self._call("hgetall", key).items()}

    def entry(self, key: str, name: str) -> bytes | None:
        entry: bytes | None = self._call("hget", key, name)
        return entry

    def swap(self, key: str, name: str, old: bytes | None, new: bytes | None) -> bool:
        return bool(self._call("eval", _SWAP, 1, key, name, old or b"", new or b"", EXPIRY_SECONDS))

    def read_note(self, key: str) -> bytes | None:
        note: bytes | None = self._call("get", key)
        return note

    def write_note(self, key: str, note: bytes) -> None:
        self._call("set", key, note, EXPIRY_SECONDS)

    def push(self, key: str, item: bytes, limit: int) -> None:
        """Appends to a list, which keeps only its newest `limit` items."""
        self._call("eval", _PUSH, 1, key, item, -limit, EXPIRY_SECONDS)

    def pop(self, key: str, timeout: float) -> bytes | None:
        """Takes the oldest item of a list, waiting up to `timeout` seconds for one."""
        found = self._call("blpop", [key], timeout)
        return bytes(found[1]) if found else None

    def close(self) -> None:
        self._client.close()

    def _call(self, command: str, *arguments: object) -> Any:
        try:
            return getattr(self._client, command)(*arguments)
        except (redis.RedisError, OSError) as error:
            # redis-py takes the code off the errors for which it has a class.
            code = _CODES.get(type(error).__name__) or str(error).partition(" ")[0]
            if code in REDIS_REFUSALS:
                raise RegistryRefusedError(f"Redis takes no writes: {REDIS_REFUSALS[code]}") from error
            raise RegistryError(str(error)) from error
