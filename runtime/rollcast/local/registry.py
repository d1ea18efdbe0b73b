"""The registry of a local run. Through it, the runner reads the learner's report and publishes exit records."""

import os
import shutil
import threading
import time
from pathlib import Path
from urllib.parse import quote

from rollcast.lifecycle.reports import Report, decode_report, exit_records_key, report_key
from rollcast.lifecycle.stalls import SilenceClock
from rollcast.lifecycle.supervision import BlockedReason
from rollcast.local.processes import Process, ProcessManager
from rollcast.messaging.registry import RegistryError, RegistryRefusedError, open_registry, without_password
from rollcast.storage import filenames

EMBEDDED = ".registry"
_SYNC_SECONDS = 0.1
_RESTART_SECONDS = _REWRITE_SECONDS = 1.0


def check_redis(url: str) -> None:
    """Raises `ValueError` with the cause, unless a Redis server answers at this URL and takes writes."""
    try:
        if url.startswith("file:"):
            raise ValueError
        registry = open_registry(url)
        registry.write_note("rollcast", b"")
        registry.close()
    except (ValueError, TypeError):
        raise ValueError(f"{without_password(url)} is not a Redis URL, such as redis://localhost:6379") from None
    except RegistryRefusedError as error:
        raise ValueError(f"cannot use {without_password(url)}. {error}") from None
    except RegistryError as error:
        raise ValueError(f"cannot reach Redis at {without_password(url)}: {error}") from None


class LocalRegistry:
    """The registry that a local run uses: the caller's Redis, or else a private server from PATH, or else files."""

    def __init__(self, url: str | None, group: str, folder: Path, processes: ProcessManager) -> None:
        self.report: Report | None = None
        """The learner's latest report, or None."""
        self.blocked: BlockedReason | None = None
        """Why the registry takes no writes, if it does not."""
        self.exit_records = b"{}"
        """The encoded exit records, which are kept published for the components."""
        self._group, self._folder, self._processes = group, folder, processes
        self._program = None if url else shutil.which("redis-server") or shutil.which("valkey-server")
        self._socket = processes.scratch / "redis.sock"
        self._server: Process | None = None
        private = f"unix://{quote(os.fsencode(self._socket))}"
        self.url = url or (private if self._program else (folder / EMBEDDED).as_uri())
        self._closed = threading.Event()
        # This imports redis now: a thread that imports while this one forks would upset the modules' fork hooks.
        self._registry = open_registry(self.url)
        # A thread talks to the registry, so that a Redis that hangs delays no restart.
        self._thread = threading.Thread(target=self._sync, name="rollcast-notes", daemon=True)

    def start(self) -> None:
        """Starts the private server, if there is one, and the thread that talks to the registry."""
        shutil.rmtree(self._folder / EMBEDDED, ignore_errors=True)
        self.keep_server_up()
        self._thread.start()

    def keep_server_up(self) -> None:
        """Starts the private server again if it has exited."""
        server = self._server
        if server and (server.poll() is None or time.monotonic() - server.started < _RESTART_SECONDS):
            return
        if self._program:
            # The server has no TCP port, and its socket is in a folder that only this user can enter.
            options = ["--port", "0", "--unixsocket", str(self._socket), "--save", "", "--appendonly", "no"]
            log = self._folder / filenames.LOGS / "redis.log"
            command = [os.path.abspath(self._program), *options]  # noqa: PTH100
            self._server = self._processes.start(command, log, self._processes.scratch)

    def close(self) -> None:
        """Stops the thread and the private server, and removes the registry's files."""
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join(1)
        if self._server:
            self._server.stop(0)
            while self._server.poll() is None:
                time.sleep(0.005)
        shutil.rmtree(self._folder / EMBEDDED, ignore_errors=True)

    def _sync(self) -> None:
        registry, clock, written_at = self._registry, SilenceClock(), 0.0
        while not self._closed.wait(_SYNC_SECONDS):
            try:
                # Writing now and then shows a Redis that has filled up, whose learner would otherwise look frozen.
                key, due = exit_records_key(self._group), time.monotonic() - written_at > _REWRITE_SECONDS
                if due or registry.read_note(key) != self.exit_records:
                    registry.write_note(key, self.exit_records)
                    written_at, self.blocked = time.monotonic(), None
                self.report = clock.observe(
                    decode_report(registry.read_note(report_key(self._group))), time.monotonic()
                )
            except RegistryRefusedError as error:
                self.blocked = BlockedReason("RedisRefusesWrites", str(error))
            except RegistryError:
                pass
        registry.close()
