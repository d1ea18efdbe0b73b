"""A learner's right to write in the run folder, which the next learner takes away.

Every change is a rename into or out of the learner's own staging folder. A new learner removes the staging folders
of earlier ones, so the file system itself refuses their renames, however long they slept after their last check.
"""

import errno
import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rollcast.errors import UnfixableError
from rollcast.storage import filenames

# The learner of a job that was just deleted may still be saving its last checkpoint.
BUSY_SECONDS = 30
_LOCK, _DRAFT, _TRASH = "lock", "draft", "trash-"
_LASTING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


class FencedError(UnfixableError):
    """A later learner has taken over the run folder."""


class Fence:
    def __init__(self, folder: Path, staging: Path) -> None:
        self.folder, self._staging = folder, staging
        self._lock: BinaryIO | None = None

    @classmethod
    def acquire(cls, folder: Path, run: str, incarnation: int, *, busy_seconds: float = BUSY_SECONDS) -> "Fence":
        """`run` is the same for all incarnations of one job."""
        # Its own, even if a pod that vanished unseen was made again under the same number.
        fence = cls(folder, folder / filenames.STAGING / f"{run}-{incarnation}.{os.urandom(4).hex()}")
        fence._take_over(run, incarnation, busy_seconds)
        return fence

    def _take_over(self, run: str, incarnation: int, busy_seconds: float) -> None:
        with self.explained(self.folder):
            for other in self._others():
                if other.name.rpartition("-")[0] != run:
                    _await_release(other, busy_seconds)
            self._staging.mkdir(parents=True, exist_ok=True)
            self._lock = (self._staging / _LOCK).open("wb")
            with suppress(OSError):  # Some network file systems have no locks. The renames need none.
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Made first, then looking: of two learners that start together, at least one sees the other.
            for other in self._others():
                other_run, _, number = other.stem.rpartition("-")
                if other_run == run and number.isdecimal() and int(number) > incarnation:
                    raise FencedError(f"a later learner has taken over {self.folder}")
                if other.exists():
                    trash = other.rename(self._staging / f"{_TRASH}{os.urandom(4).hex()}")
                    shutil.rmtree(trash, ignore_errors=True)

    @property
    def scratch(self) -> Path:
        """A folder on the same disk, which the next learner clears."""
        return self._staging

    def write(self, name: str, data: bytes) -> None:
        """Replaces a file in one step, and returns once that would survive a power cut."""
        self.replace(name, data).close()

    def replace(self, name: str, data: bytes) -> BinaryIO:
        """Like `write`, and leaves the file open. What is added to it after a takeover goes to a nameless file."""
        target, draft = self.folder / name, self._staging / _DRAFT
        with self.explained(target):
            file = draft.open("wb", buffering=0)
            try:
                write_all(file, data)
                os.fsync(file.fileno())
                if not target.parent.exists():
                    target.parent.mkdir()
                    _sync(self.folder)
                draft.replace(target)
                _sync(target.parent)
            except BaseException:
                file.close()
                draft.unlink(missing_ok=True)
                raise
        return file

    def remove(self, name: str) -> None:
        with self.explained(self.folder / name):
            (self.folder / name).replace(self._staging / _DRAFT).unlink()

    def rename(self, name: str, new_name: str) -> None:
        with self.explained(self.folder / name):
            (self.folder / name).replace(self._staging / _DRAFT).replace(self.folder / new_name)

    def close(self) -> None:
        """The staging folder stays, to stop an earlier incarnation that has yet to start."""
        if self._lock:
            self._lock.close()

    @contextmanager
    def explained(self, path: Path) -> Iterator[None]:
        """Turns the errors that a restart would not mend into their cause."""
        try:
            yield
        except OSError as error:
            if error.errno in _LASTING:
                full = error.errno in (errno.ENOSPC, errno.EDQUOT)
                advice = "; the disk is full. Earlier checkpoints are whole: make room and run again" if full else ""
                raise UnfixableError(f"cannot write {path}: {error.strerror}{advice}") from None
            if self._lock and not self._staging.exists():
                raise FencedError(f"a later learner has taken over {self.folder}, or it was removed") from None
            raise

    def _others(self) -> list[Path]:
        return [path for path in self._staging.parent.glob("*") if path != self._staging]


def write_all(file: BinaryIO, data: bytes) -> None:
    """An unbuffered write may take only a part, as when the disk fills."""
    left = memoryview(data)
    while left:
        left = left[file.write(left) :]


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Not every file system can sync a folder.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _await_release(staging: Path, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while True:
        try:
            with (staging / _LOCK).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise UnfixableError(f"{staging.parent.parent} is in use by another run, {staging.stem}") from None
            time.sleep(0.1)
        except OSError:
            return
