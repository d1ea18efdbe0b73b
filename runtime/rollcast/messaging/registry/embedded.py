"""The registry as a folder, for one machine without Redis. It needs no server process."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from rollcast.messaging.registry import RegistryError


class EmbeddedRegistry:
    """A `Registry` in files. A hash is a folder, and an entry is a file with its name, a NUL and its value."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def entries(self, key: str) -> dict[str, bytes]:
        with _as_registry_error():
            found = [data.partition(b"\0") for path in self._path(key).glob("*.entry") if (data := _read(path))]
        return {name.decode(): entry for name, _, entry in found}

    def entry(self, key: str, name: str) -> bytes | None:
        with _as_registry_error():
            data = _read(self._path(key, name).with_suffix(".entry"))
        return data and data.partition(b"\0")[2]

    def swap(self, key: str, name: str, old: bytes | None, new: bytes | None) -> bool:
        if old == new:
            return self.entry(key, name) == old
        path = self._path(key, name).with_suffix(".entry")
        with _as_registry_error():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.with_suffix(".lock").open("w") as lock:
                try:
                    # This does not wait, because the holder may be frozen. The caller tries again soon.
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    return False
                if self.entry(key, name) != old:
                    return False
                if new is None:
                    path.unlink()
                else:
                    _write(path, name.encode() + b"\0" + new)
                return True

    def read_note(self, key: str) -> bytes | None:
        with _as_registry_error():
            return _read(self._path(key).with_suffix(".note"))

    def write_note(self, key: str, note: bytes) -> None:
        with _as_registry_error():
            self._folder.mkdir(parents=True, exist_ok=True)
            _write(self._path(key).with_suffix(".note"), note)

    def close(self) -> None:
        """Does nothing, because there is no connection."""

    def _path(self, *names: str) -> Path:
        # Names are hashed, so that a name may have any length and any character.
        return self._folder.joinpath(*(sha256(name.encode()).hexdigest()[:32] for name in names))


@contextmanager
def _as_registry_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RegistryError(str(error)) from error


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _write(path: Path, data: bytes) -> None:
    draft = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    draft.write_bytes(data)
    draft.replace(path)
