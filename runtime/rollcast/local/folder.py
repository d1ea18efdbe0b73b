"""The local runner's use of a run folder: its lock, its status file, and requests to scale."""

import fcntl
import json
import os
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.lifecycle.status import Status
from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import dump_job
from rollcast.storage import filenames

_ACTORS = ".actors"
# The reaper of a runner that was just killed holds the lock for a moment longer.
_LOCK_SECONDS = 1.0


def new_folder(parent: Path, name: str) -> Path:
    """Creates a run folder under `parent`, named after the job and the time, and returns its path."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    parent.mkdir(exist_ok=True)
    for number in count(1):
        path = parent / (stem if number == 1 else f"{stem}-{number}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


class RunFolder:
    """The folder of a local run. Only one run at a time can claim it."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.lock = -1
        """The descriptor of the lock file, or -1 if the folder is not claimed."""
        self._display_path = path

    def claim(self, job: TrainingJob, wait_seconds: float = _LOCK_SECONDS) -> int | None:
        """Locks the folder for this job, and returns the step that it resumes from, or None for a new run.

        Raises `UnfixableError`, and leaves the run's files as they are, if the folder is in use or holds something
        else.
        """
        self._refuse_foreign_files()
        self.path.mkdir(parents=True, exist_ok=True)
        self.lock = lock_file(self.path / filenames.LOCK, self._display_path, wait_seconds)
        steps = self._resume_point(job)
        (self.path / filenames.LOGS).mkdir(exist_ok=True)
        (self.path / _ACTORS).unlink(missing_ok=True)
        self.save_job(job)
        return steps

    def close(self) -> None:
        """Releases the lock."""
        if self.lock >= 0:
            os.close(self.lock)
            self.lock = -1

    def in_use(self) -> bool:
        """Returns whether a run holds the lock."""
        try:
            with (self.path / filenames.LOCK).open("rb") as lock:
                return not _try_lock(lock.fileno(), fcntl.LOCK_SH)
        except OSError:
            return False

    def log_of(self, component: str) -> Path:
        """Returns the path of a component's log."""
        return self.path / filenames.LOGS / f"{component}.log"

    def read_status(self) -> Status | None:
        """Returns the saved status, or None if there is none or it cannot be read."""
        try:
            return Status.model_validate_json((self.path / filenames.STATUS).read_bytes())
        except (OSError, ValueError):
            return None

    def save_status(self, status: Status) -> None:
        write_atomically(self.path / filenames.STATUS, json.dumps(status.document(), indent=2) + "\n")

    def save_job(self, job: TrainingJob) -> None:
        write_atomically(self.path / filenames.JOB, dump_job(job))

    def request_actors(self, replicas: int) -> None:
        """Asks the runner that uses this folder to scale to this many actors."""
        write_atomically(self.path / _ACTORS, str(replicas))

    def requested_actors(self) -> int | None:
        """Returns the number of actors that was last requested, or None."""
        try:
            return int((self.path / _ACTORS).read_text())
        except (OSError, ValueError):
            return None

    def _refuse_foreign_files(self) -> None:
        if filenames.is_sweep_folder(self.path):
            raise UnfixableError(f"{self._display_path} holds a sweep. Use another --out for a single job")
        if (
            (self.path / filenames.LOCK).exists()
            or any(self.path.glob(f"{filenames.CHECKPOINTS}/[0-9]*.safetensors"))
            or self.read_status()
        ):
            return
        refuse_to_overwrite(self._display_path, "a run")

    def _resume_point(self, job: TrainingJob) -> int | None:
        if not any((self.path / name).exists() for name in (filenames.CHECKPOINTS, filenames.POLICY)):
            return None  # So a new run does not wait for NumPy's import.
        from rollcast.storage.resume_point import find_resume_point

        try:
            checkpoint = find_resume_point(self.path, job.spec.training).checkpoint
        except UnfixableError as error:
            raise UnfixableError(
                f"cannot resume {self._display_path}: {error}. Use another --out for a new run"
            ) from None
        return checkpoint.steps if checkpoint else None


def lock_file(path: Path, folder: Path, wait_seconds: float = _LOCK_SECONDS) -> int:
    """Returns a descriptor that holds the lock of `folder`. Raises UnfixableError if another process keeps it."""
    descriptor, deadline = os.open(path, os.O_CREAT | os.O_RDWR, 0o666), time.monotonic() + wait_seconds
    while not _try_lock(descriptor, fcntl.LOCK_EX):
        if time.monotonic() > deadline:
            os.close(descriptor)
            raise UnfixableError(f"{folder} is in use by another run")
        time.sleep(0.05)
    return descriptor


def refuse_to_overwrite(folder: Path, writer: str, more_names: tuple[str, ...] = ()) -> None:
    """Raises UnfixableError if a folder has a file with a name that a run uses. `writer` is "a run" or "a sweep"."""
    results = (*filenames.ROW_FILES, filenames.PROVENANCE, filenames.POLICY, filenames.BEST, filenames.CURVE)
    for name in (filenames.JOB, filenames.STATUS, *results, *more_names):
        if (folder / name).exists():
            raise UnfixableError(f"{folder} is not {writer} folder, and {writer} would overwrite its {name}")


def write_atomically(path: Path, text: str, *, durable: bool = False) -> None:
    """Writes a file so that a reader sees all of the old text or all of the new, if `durable` even after a crash."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with temporary.open("w", encoding="utf-8") as file:
            file.write(text)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
