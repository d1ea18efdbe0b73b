"""Fencing for a run folder on a disk: once a new learner has started, no earlier one can change the folder.

Every change is a rename into or out of the learner's own staging folder. A new learner removes the staging folders
of earlier ones, so the file system itself refuses their renames, however long they were paused after their last check.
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
from rollcast.spec import labels
from rollcast.storage import filenames

# The learner of a job that was just deleted may still be saving, and NFS keeps the lock of a lost node for 90 s.
BUSY_SECONDS = 120
_LOCK, _DRAFT, _TRASH = "lock", "draft", "trash-"
_PERMANENT_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
_DISK_FULL_ADVICE = "; the disk is full. Earlier checkpoints are intact: free some space and run again"
_SHARED_VOLUME_ADVICE = (
    ". Many drivers do not apply fsGroup to a ReadWriteMany volume: set fsGroupPolicy: File in the CSIDriver, "
    "or give the learner's template a runAsUser that may write to the volume"
)


class FencedError(UnfixableError):
    """A later learner has taken over the run folder."""


class Fence:
    """One learner's right to write in a run folder. Get it with `acquire`.

    File names are relative to `folder`. Every change raises FencedError once a later learner has acquired the folder.
    """

    def __init__(self, folder: Path, staging: Path) -> None:
        self.folder, self._staging = folder, staging
        self._lock: BinaryIO | None = None

    @classmethod
    def acquire(cls, folder: Path, run: str, incarnation: int, *, busy_seconds: float = BUSY_SECONDS) -> "Fence":
        """Takes the run folder over from earlier learners. `run` is the same for all incarnations of one job.

        If another job's learner is using the folder, it waits `busy_seconds` for that one to end, and then raises
        UnfixableError. It raises FencedError if a later incarnation of this job already has the folder.
        """
        # The random suffix keeps it unique even if a pod vanished unnoticed and its incarnation was reused.
        fence = cls(folder, folder / filenames.STAGING / f"{run}-{incarnation}.{os.urandom(4).hex()}")
        fence._take_over(run, incarnation, busy_seconds)
        return fence

    def _take_over(self, run: str, incarnation: int, busy_seconds: float) -> None:
        with self.explain_errors(self.folder):
            for other in self._other_staging_folders():
                if other.name.rpartition("-")[0] != run:
                    _wait_until_unlocked(other, busy_seconds)
            self._staging.mkdir(parents=True, exist_ok=True)
            self._lock = (self._staging / _LOCK).open("wb")
            with suppress(OSError):  # Some network file systems have no locks. The renames need none.
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Each learner makes its folder before it looks, so of two that start together at least one sees the other.
            for other in self._other_staging_folders():
                other_run, _, number = other.stem.rpartition("-")
                if other_run == run and number.isdecimal() and int(number) > incarnation:
                    raise FencedError(f"a later learner has taken over {self.folder}")
                if other.exists():
                    trash = other.rename(self._staging / f"{_TRASH}{os.urandom(4).hex()}")
                    shutil.rmtree(trash, ignore_errors=True)

    @property
    def scratch(self) -> Path:
        """A folder for temporary files on the same disk. The next learner removes it."""
        return self._staging

    def write(self, name: str, data: bytes) -> None:
        """Replaces a file atomically, and returns once the new content would survive a power cut."""
        self.replace(name, data).close()

    def replace(self, name: str, data: bytes) -> BinaryIO:
        """Replaces a file as `write` does, and returns it open for appending.

        A new learner replaces such a file in turn, so whatever the old one still appends goes to an unlinked file.
        """
        target, draft = self.folder / name, self._staging / _DRAFT
        with self.explain_errors(target):
            file = draft.open("wb", buffering=0)
            try:
                write_all(file, data)
                os.fsync(file.fileno())
                if not target.parent.exists():
                    target.parent.mkdir()
                    _sync_folder(self.folder)
                draft.replace(target)
                _sync_folder(target.parent)
            except BaseException:
                file.close()
                draft.unlink(missing_ok=True)
                raise
        return file

    def remove(self, name: str) -> None:
        """Removes a file from the run folder."""
        with self.explain_errors(self.folder / name):
            (self.folder / name).replace(self._staging / _DRAFT).unlink()

    def rename(self, name: str, new_name: str) -> None:
        """Renames a file in the run folder."""
        with self.explain_errors(self.folder / name):
            (self.folder / name).replace(self._staging / _DRAFT).replace(self.folder / new_name)

    def close(self) -> None:
        """Lets another job use the folder. The staging folder stays, to stop a late start of an older incarnation."""
        if self._lock:
            self._lock.close()

    @contextmanager
    def explain_errors(self, path: Path) -> Iterator[None]:
        """Turns an OSError that a restart would not cure into an UnfixableError or FencedError that gives the cause."""
        try:
            yield
        except OSError as error:
            if error.errno in _PERMANENT_ERRNOS:
                full = error.errno in (errno.ENOSPC, errno.EDQUOT)
                on_volume = error.errno == errno.EACCES and self.folder == Path(labels.RUN_DIR)
                advice = _DISK_FULL_ADVICE if full else _SHARED_VOLUME_ADVICE if on_volume else ""
                raise UnfixableError(f"cannot write {path}: {error.strerror}{advice}") from None
            if self._lock and not self._staging.exists():
                raise FencedError(f"a later learner has taken over {self.folder}, or it was removed") from None
            raise

    def _other_staging_folders(self) -> list[Path]:
        return [path for path in self._staging.parent.glob("*") if path != self._staging]


def write_all(file: BinaryIO, data: bytes) -> None:
    """Writes all of `data`. One unbuffered write may take only a part of it, as when the disk fills up."""
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[file.write(remaining) :]


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Not every file system can sync a folder.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _wait_until_unlocked(staging: Path, seconds: float) -> None:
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
