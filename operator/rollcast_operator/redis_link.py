"""The operator's connection to one job's Redis. It reads the learner's report and writes the exit records.

A job's author chooses which server answers here, so the server is not trusted. This module sends its few commands
itself, because redis-py would buffer a reply of any size and would take file names from the URL. No text from a reply
is ever passed on, apart from a valid report.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import unquote, urlsplit

import msgspec

from rollcast.lifecycle.reports import (
    MAX_REPORT_BYTES,
    REDIS_REFUSALS,
    Report,
    decode_report,
    exit_records_key,
    report_key,
    success_key,
)
from rollcast.lifecycle.stalls import STALL_SECONDS, SilenceClock
from rollcast.lifecycle.supervision import BlockedReason

POLL_SECONDS = 1
REWRITE_SECONDS = 3
TIMEOUT_SECONDS = 3
EXPIRY_SECONDS = 3600
UNREACHABLE_AFTER_SECONDS = 15
"""Redis may fail to answer for this long before the job's status says so."""


@dataclass(frozen=True)
class RedisAddress:
    """Where a Redis server is, and how to log in to it."""

    host: str
    port: int
    tls: bool
    database: int
    login: tuple[str, ...] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "RedisAddress | None":
        """Parses a redis:// or rediss:// URL that has no options. Returns None for anything else."""
        with suppress(ValueError):
            parts = urlsplit(url)
            if parts.scheme in ("redis", "rediss") and parts.hostname and not parts.query:
                login = tuple(unquote(word) for word in (parts.username, parts.password) if word)
                database = int(parts.path.strip("/") or 0)
                return cls(parts.hostname, parts.port or 6379, parts.scheme == "rediss", database, login)
        return None


class _ReplyError(Exception):
    """The server's reply was an error or malformed. The message never quotes the server."""


class _RefusalError(_ReplyError):
    """The server takes no writes, which waiting will not change."""


class RedisLink:
    """Polls one job's Redis in the background, and calls `on_change` when `report` or `blocked` has changed.

    `report` is the learner's latest report, and `blocked` says why Redis cannot be used. A report that differs only in
    its progress is passed on at most once in `progress_seconds`.
    """

    def __init__(
        self, address: RedisAddress, group: str, progress_seconds: float, on_change: Callable[[], None]
    ) -> None:
        self.address = address
        self.report: Report | None = None
        self.blocked: BlockedReason | None = None
        self._group = group
        self._progress_seconds = progress_seconds
        self._on_change = on_change
        self._exit_records = b"{}"
        self._clock = SilenceClock()
        self._changed = asyncio.Event()
        self._answered_at = self._reported_at = time.monotonic()
        self._task: asyncio.Task[None] | None = None

    @classmethod
    def open(
        cls, address: RedisAddress, group: str, progress_seconds: float, on_change: Callable[[], None]
    ) -> "RedisLink":
        """Makes a link and starts its polling. It reconnects by itself until it is closed."""
        link = cls(address, group, progress_seconds, on_change)
        link._task = asyncio.create_task(link._run())
        return link

    def publish(self, exit_records: bytes) -> None:
        """Sets the encoded exit records. They are written again every few seconds, in case Redis has restarted."""
        if exit_records != self._exit_records:
            self._exit_records = exit_records
            self._changed.set()

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _run(self) -> None:
        while True:
            try:
                await self._poll()
            except _RefusalError as error:
                self._block(BlockedReason("RedisRefusesWrites", f"the job's Redis takes no writes: {error}"))
            except _ReplyError as error:
                self._on_failure(str(error))
            except ssl.SSLError:
                self._on_failure("its TLS handshake or certificate was not accepted")
            except TimeoutError:
                self._on_failure(f"it gave no answer within {TIMEOUT_SECONDS} s")
            except (OSError, EOFError, ValueError, asyncio.LimitOverrunError):
                self._on_failure("the connection failed")
            await asyncio.sleep(POLL_SECONDS)

    async def _poll(self) -> None:
        async with _connection(self.address) as (reader, writer):
            written_at = float("-inf")
            while True:
                if self._changed.is_set() or time.monotonic() - written_at >= REWRITE_SECONDS:
                    self._changed.clear()
                    await _call(
                        reader, writer, "SET", exit_records_key(self._group), self._exit_records, "EX", EXPIRY_SECONDS
                    )
                    written_at = time.monotonic()
                # One byte more than a report may have, so that a longer one is not taken for its start.
                data = await _call(reader, writer, "GETRANGE", report_key(self._group), 0, MAX_REPORT_BYTES)
                self._on_report(self._clock.observe(decode_report(data), time.monotonic()))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), POLL_SECONDS)

    def _on_report(self, report: Report | None) -> None:
        self._answered_at = now = time.monotonic()
        if self.blocked:
            self.blocked = None
            self._on_change()
        if report is None or (
            self.report and msgspec.structs.replace(report, number=self.report.number) == self.report
        ):
            return
        # Each report that is passed on costs a status write, so progress alone is rate-limited.
        is_urgent = self.report is None or _without_progress(report) != _without_progress(self.report)
        if is_urgent or now - self._reported_at >= self._progress_seconds:
            self.report, self._reported_at = report, now
            self._on_change()

    def _on_failure(self, reason: str) -> None:
        if self.blocked is None and time.monotonic() - self._answered_at > UNREACHABLE_AFTER_SECONDS:
            self._block(BlockedReason("RedisUnreachable", f"the operator cannot use the job's Redis: {reason}"))

    def _block(self, reason: BlockedReason) -> None:
        if self.blocked != reason:
            self.blocked = reason
            self._on_change()


async def read_success(address: RedisAddress, group: str) -> Report | None:
    """Returns the last report of a learner that has told Redis of its success. It waits at most TIMEOUT_SECONDS."""
    with suppress(_ReplyError, OSError, EOFError, ValueError, asyncio.LimitOverrunError):
        async with asyncio.timeout(TIMEOUT_SECONDS), _connection(address) as (reader, writer):
            return decode_report(await _call(reader, writer, "GETRANGE", success_key(group), 0, MAX_REPORT_BYTES))
    return None


@asynccontextmanager
async def _connection(address: RedisAddress) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    async with asyncio.timeout(TIMEOUT_SECONDS):
        tls = _tls_context() if address.tls else None
        reader, writer = await asyncio.open_connection(address.host, address.port, ssl=tls, limit=MAX_REPORT_BYTES)
    try:
        if address.login:
            await _call(reader, writer, "AUTH", *address.login)
        if address.database:
            await _call(reader, writer, "SELECT", address.database)
        yield reader, writer
    finally:
        writer.transport.abort()


async def _call(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *words: str | bytes | int) -> bytes:
    """Sends one command and returns its reply, which must be a simple string or a short bulk string."""
    encoded = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    async with asyncio.timeout(TIMEOUT_SECONDS):
        writer.write(b"*%d\r\n" % len(encoded) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in encoded))
        await writer.drain()
        line = await reader.readuntil(b"\r\n")
        if line.startswith(b"+"):
            return b""
        if line.startswith(b"$") and 0 <= (size := int(line[1:])) <= MAX_REPORT_BYTES + 1:
            return (await reader.readexactly(size + 2))[:-2]
    if cause := REDIS_REFUSALS.get(line[1:].partition(b" ")[0].decode(errors="replace")):
        raise _RefusalError(cause)
    raise _ReplyError(f"it refused {words[0]!s}" if line.startswith(b"-") else "its answer is not Redis's, or too long")


def _without_progress(report: Report) -> Report:
    progress = dict.fromkeys(("steps", "updates", "steps_per_second", "mean_return", "eval_return", "number"), 0)
    return msgspec.structs.replace(
        report, **progress, stalled_seconds=report.stalled_seconds >= STALL_SECONDS, stalled_at="", timing=None
    )


@cache
def _tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()
