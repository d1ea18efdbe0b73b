"""Finds peers through the registry. It has a thread of its own, so that a registry outage delays no message."""

import logging
import os
import threading
import time
from contextlib import suppress
from itertools import count

import msgspec

from rollcast.lifecycle.reports import decode_exit_records, exit_records_key
from rollcast.messaging.directory import Directory
from rollcast.messaging.errors import ProxyConfigError, RedisConnectionError
from rollcast.messaging.io_loop import IoLoop
from rollcast.messaging.registry import RegistryError, open_registry, without_password
from rollcast.messaging.settings import Settings, own_host
from rollcast.messaging.wire import Member

REFRESH_SECONDS = 0.5
_MAX_RETRY_SECONDS_IN_A_JOB = 2
_CLOSE_SECONDS = 0.3


class Discovery:
    """Keeps a proxy listed in the registry, and passes the other listed members to its `IoLoop`."""

    def __init__(self, settings: Settings, log: logging.Logger) -> None:
        self._settings, self._log = settings, log
        self._where = without_password(settings.registry_url)
        try:
            self._registry = open_registry(settings.registry_url)
        except ValueError:
            raise ProxyConfigError(f"redis_address is not a Redis URL: {self._where}") from None
        self._directory = Directory(self._registry, settings.group, settings.security)
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def create_member(self, max_retries: int, interval: float, deadline: float | None) -> tuple[Member, str]:
        """Waits for the registry, and returns this proxy's member (without an address) and the host to listen on.

        Raises:
            RedisConnectionError: Outside a job, the registry did not answer within `max_retries` retries.
            TimeoutError: The deadline has passed.
        """
        settings, in_job = self._settings, self._settings.job_group is not None
        me = Member(settings.name, settings.type, "", os.urandom(8).hex(), settings.incarnation, time.time_ns())
        for attempt in count():
            try:
                holder, host = self._directory.holder(me), own_host(settings.registry_url, os.environ)
                break
            except (RegistryError, OSError) as error:
                cause = f"cannot reach Redis at {self._where}: {error}"
            if not in_job and attempt >= max_retries:
                raise RedisConnectionError(f"{cause} (tried {attempt + 1} times)")
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(cause)
            if in_job and attempt % 30 == 3:
                self._log.warning("%s; still trying", cause)
            pause = interval * 2 ** min(attempt, 30)
            pause = min(pause, _MAX_RETRY_SECONDS_IN_A_JOB) if in_job else pause
            time.sleep(pause if deadline is None else max(min(pause, deadline - time.monotonic()), 0))
        # The later start must win even if its machine's clock is behind.
        return msgspec.structs.replace(me, started=max(me.started, holder.started + 1 if holder else 0)), host

    def start(self, loop: IoLoop) -> None:
        """Lists the proxy and starts the thread. It lists at once, because a proxy may have nobody to wait for."""
        with suppress(RegistryError):
            self._refresh(loop)
        self._thread = threading.Thread(target=self._run, args=(loop,), name="rollcast-discovery", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stops the thread, which removes the proxy's entry as it ends."""
        self._stop.set()
        if self._thread:
            self._thread.join(_CLOSE_SECONDS)
        else:
            self._registry.close()

    def _run(self, loop: IoLoop) -> None:
        reachable = True
        while not self._stop.wait(min(REFRESH_SECONDS, self._settings.policy.lifetime / 4)):
            try:
                self._refresh(loop)
                if not reachable:
                    self._log.info("Redis at %s is back", self._where)
                reachable = True
            except RegistryError as error:
                if reachable:
                    self._log.warning("cannot reach Redis at %s, and messages go on without it: %s", self._where, error)
                reachable = False
            except Exception:
                self._log.exception("could not connect to the listed peers, and will try again")
        with suppress(RegistryError):
            self._directory.remove(loop.me)
        self._registry.close()

    def _refresh(self, loop: IoLoop) -> None:
        with loop.lock:
            stale, loop.engine.members.stale = loop.engine.members.stale, []
        for member in stale:
            self._directory.remove(member)
        # Listing comes before looking, so that of two members that start together at least one finds the other.
        if loop.engine.superseded or not self._directory.announce(loop.me):
            loop.engine.superseded = True
            return
        members = [member for kind in self._settings.expected for member in self._directory.members(kind)]
        group = self._settings.job_group
        # Actors rarely read the exit records, because a thousand of them would each read about a thousand others.
        note = self._registry.read_note(exit_records_key(group)) if group and self._needs_exit_records(loop) else None
        with loop.lock:
            if not loop.closed:
                loop.engine.members.on_listed(members)
            if note:
                loop.table.exit_records = decode_exit_records(note)

    def _needs_exit_records(self, loop: IoLoop) -> bool:
        with loop.lock:
            return self._settings.is_learner or loop.engine.cached > 0
