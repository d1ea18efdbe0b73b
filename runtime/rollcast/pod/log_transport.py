"""Brings each component's output to the run folder. Only learner 0 has that, so the others send theirs through Redis.

Nothing here can hold a component up. Output that cannot be passed on in time is dropped, the oldest first.
"""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rollcast.lifecycle import variables
from rollcast.messaging.registry import RegistryError
from rollcast.messaging.registry.redis import RedisRegistry
from rollcast.pod.log_upload import LogUpload
from rollcast.storage import filenames
from rollcast.storage.logs import cap_log

CHUNK_BYTES, MAX_CHUNKS_IN_REDIS = 2**16, 512
"""So Redis holds at most 32 MiB of logs while no learner takes them."""
MAX_WAITING_READS = 1024
_SEND_SECONDS, _RETRY_SECONDS, _UPLOAD_SECONDS = 0.2, 1.0, 60
_CLOSE_SECONDS, _LAST_UPLOAD_SECONDS = 1, 8
_COMPONENT_NAME = re.compile(rb"[a-z0-9-]{1,63}")


class LogTransport:
    """Sends one component's output on, from threads. In learner 0 it also writes everybody's, `limit` bytes of each."""

    def __init__(self, redis: RedisRegistry, limit: int) -> None:
        self._redis, self._limit = redis, limit
        self._name, self._key = os.environ[variables.COMPONENT_NAME], f"{os.environ[variables.GROUP]}/logs"
        run = os.environ.get(variables.RUN_DIR)
        self._folder = Path(run, filenames.LOGS) if run else None
        self._waiting: deque[bytes] = deque(maxlen=MAX_WAITING_READS)
        self._closing, self._written = threading.Event(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._uploader: threading.Thread | None = None

    def start(self) -> None:
        self._threads = [_started(self._send), *([_started(self._receive)] if self._folder else ())]
        if self._folder and (url := os.environ.get(variables.LOG_URL)):
            upload = LogUpload(self._folder, url, self._limit)
            self._uploader = _started(lambda: self._upload(upload))

    def add(self, data: bytes) -> None:
        """Takes some of the component's output, without blocking."""
        self._waiting.append(data)

    def close(self) -> None:
        """Passes on what is left, as far as that is possible within a few seconds."""
        self._closing.set()
        for thread in self._threads:
            thread.join(_CLOSE_SECONDS)
        self._written.set()
        if self._uploader:
            self._uploader.join(_LAST_UPLOAD_SECONDS)

    def _send(self) -> None:
        chunk, closing = b"", False
        while chunk or self._waiting or not closing:
            closing = self._closing.wait(0 if self._waiting else _SEND_SECONDS)
            while self._waiting and (not chunk or len(chunk) + len(self._waiting[0]) <= CHUNK_BYTES):
                chunk += self._waiting.popleft()
            try:
                if chunk and self._folder:
                    self._write(self._name, chunk)
                elif chunk:
                    self._redis.push(self._key, self._name.encode() + b"\0" + chunk, MAX_CHUNKS_IN_REDIS)
                chunk = b""
            except RegistryError:
                if closing:
                    return
                self._closing.wait(_RETRY_SECONDS)

    def _receive(self) -> None:
        while True:
            closing = self._closing.is_set()
            try:
                item = self._redis.pop(self._key, _SEND_SECONDS)
            except RegistryError:
                item = None
                time.sleep(0 if closing else _SEND_SECONDS)
            if item is None and closing:
                return
            name, _, data = (item or b"").partition(b"\0")
            if _COMPONENT_NAME.fullmatch(name):
                self._write(name.decode(), data)

    def _write(self, component: str, data: bytes) -> None:
        assert self._folder
        with suppress(OSError):  # The learner reports a full or unwritable disk.
            self._folder.mkdir(exist_ok=True)
            with (path := self._folder / f"{component}.log").open("ab") as log:
                log.write(data)
            cap_log(path, self._limit)

    def _upload(self, upload: LogUpload) -> None:
        last = False
        while not last:
            last = self._written.wait(_UPLOAD_SECONDS)
            upload.sync()


def _started(function: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    return thread
