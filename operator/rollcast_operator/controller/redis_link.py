"""The operator's line to one job's Redis: the learner's report comes in, and the endings go out.

Whoever writes a job chooses what answers here. So this speaks the few commands itself, where redis-py would buffer a
reply of any size and take file names from the URL, and no word of a reply but the report is ever passed on.
"""

import asyncio
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import unquote, urlsplit

import msgspec

from rollcast.lifecycle.reports import MAX_REPORT_BYTES, Report, decode_report, exit_records_key, report_key
from rollcast.lifecycle.supervision import BlockedReason

POLL_SECONDS = 1
REWRITE_SECONDS = 3
TIMEOUT_SECONDS = 3
EXPIRY_SECONDS = 3600
PATIENCE_SECONDS = 15
"""Redis may be away for this long before the job's status says so."""


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    tls: bool
    database: int
    login: tuple[str, ...] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Address | None":
        with suppress(ValueError):
            parts = urlsplit(url)
            if parts.scheme in ("redis", "rediss") and parts.hostname and not parts.query:
                login = tuple(unquote(word) for word in (parts.username, parts.password) if word)
                database = int(parts.path.strip("/") or 0)
                return cls(parts.hostname, parts.port or 6379, parts.scheme == "rediss", database, login)
        return None


class _ReplyError(Exception):
    """Its text is ours, never the server's."""


class RedisLink:
    def __init__(self, address: Address, group: str, progress_seconds: float, notify: Callable[[], None]) -> None:
        self.address = address
        self.report: Report | None = None
        self.blocked: BlockedReason | None = None
        self._group = group
        self._progress_seconds = progress_seconds
        self._notify = notify
        self._endings = b"{}"
        self._changed = asyncio.Event()
        self._answered = self._reported = time.monotonic()
        self._task = asyncio.create_task(self._run())

    def publish(self, exit_records: bytes) -> None:
        if exit_records != self._endings:
            self._endings = exit_records
            self._changed.set()

    def close(self) -> None:
        self._task.cancel()

    async def _run(self) -> None:
        while True:
            try:
                await self._converse()
            except _ReplyError as error:
                self._failed(str(error))
            except ssl.SSLError:
                self._failed("its TLS handshake or certificate was not accepted")
            except TimeoutError:
                self._failed(f"it gave no answer within {TIMEOUT_SECONDS} s")
            except (OSError, EOFError, ValueError, asyncio.LimitOverrunError):
                self._failed("the connection failed")
            await asyncio.sleep(POLL_SECONDS)

    async def _converse(self) -> None:
        address = self.address
        async with asyncio.timeout(TIMEOUT_SECONDS):
            tls = _tls() if address.tls else None
            reader, writer = await asyncio.open_connection(address.host, address.port, ssl=tls, limit=MAX_REPORT_BYTES)
        try:
            if address.login:
                await _call(reader, writer, "AUTH", *address.login)
            if address.database:
                await _call(reader, writer, "SELECT", address.database)
            written = float("-inf")
            while True:
                if self._changed.is_set() or time.monotonic() - written >= REWRITE_SECONDS:
                    self._changed.clear()
                    await _call(
                        reader, writer, "SET", exit_records_key(self._group), self._endings, "EX", EXPIRY_SECONDS
                    )
                    written = time.monotonic()
                # One byte more than a report may have, so that a longer one is not taken for its start.
                data = await _call(reader, writer, "GETRANGE", report_key(self._group), 0, MAX_REPORT_BYTES)
                self._heard(decode_report(data))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), POLL_SECONDS)
        finally:
            writer.transport.abort()

    def _heard(self, report: Report | None) -> None:
        self._answered = now = time.monotonic()
        if self.blocked:
            self.blocked = None
            self._notify()
        if report is None or report == self.report:
            return
        # Each report that is passed on costs a status write, so mere progress waits its turn.
        news = self.report is None or _without_progress(report) != _without_progress(self.report)
        if news or now - self._reported >= self._progress_seconds:
            self.report, self._reported = report, now
            self._notify()

    def _failed(self, why: str) -> None:
        if self.blocked is None and time.monotonic() - self._answered > PATIENCE_SECONDS:
            self.blocked = BlockedReason("RedisUnreachable", f"the operator cannot use the job's Redis: {why}")
            self._notify()


async def _call(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *words: str | bytes | int) -> bytes:
    encoded = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    async with asyncio.timeout(TIMEOUT_SECONDS):
        writer.write(b"*%d\r\n" % len(encoded) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in encoded))
        await writer.drain()
        line = await reader.readuntil(b"\r\n")
        if line.startswith(b"+"):
            return b""
        if line.startswith(b"$") and 0 <= (size := int(line[1:])) <= MAX_REPORT_BYTES + 1:
            return (await reader.readexactly(size + 2))[:-2]
    raise _ReplyError(f"it refused {words[0]!s}" if line.startswith(b"-") else "its answer is not Redis's, or too long")


def _without_progress(report: Report) -> Report:
    return msgspec.structs.replace(report, steps=0, updates=0, steps_per_second=0, mean_return=0, eval_return=0)


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
