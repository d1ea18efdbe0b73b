"""The local runner's use of a run folder: its lock, its status file, and requests to scale."""

import fcntl
import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.lifecycle.status import Status
from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import dump_job
from rollcast.storage import filenames

_LOCK, _ACTORS = ".lock", ".actors"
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

    def claim(self, job: TrainingJob) -> int | None:
        """Locks the folder for this job, and returns the step that it resumes from, or None for a new run.

        Raises `UnfixableError`, and leaves the run's files as they are, if the folder is in use or holds something
        else.
        """
        self._refuse_foreign_files()
        self.path.mkdir(parents=True, exist_ok=True)
        self.lock = os.open(self.path / _LOCK, os.O_CREAT | os.O_RDWR, 0o666)
        deadline = time.monotonic() + _LOCK_SECONDS
        while not _try_lock(self.lock, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise UnfixableError(f"{self._display_path} is in use by another run")
            time.sleep(0.05)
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

    def save_code(self, files: Mapping[str, bytes]) -> Path:
        """Writes the job's code files into the run folder, and returns the folder that holds them."""
        folder = self.path / filenames.CODE
        folder.mkdir(exist_ok=True)
        for name, data in files.items():
            (folder / name).write_bytes(data)
        return folder

    def in_use(self) -> bool:
        """Returns whether a run holds the lock."""
        try:
            with (self.path / _LOCK).open("rb") as lock:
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
        _write_atomically(self.path / filenames.STATUS, json.dumps(status.document(), indent=2) + "\n")

    def save_job(self, job: TrainingJob) -> None:
        _write_atomically(self.path / filenames.JOB, dump_job(job))

    def request_actors(self, replicas: int) -> None:
        """Asks the runner that uses this folder to scale to this many actors."""
        _write_atomically(self.path / _ACTORS, str(replicas))

    def requested_actors(self) -> int | None:
        """Returns the number of actors that was last requested, or None."""
        try:
            return int((self.path / _ACTORS).read_text())
        except (OSError, ValueError):
            return None

    def _refuse_foreign_files(self) -> None:
        if (
            (self.path / _LOCK).exists()
            or any(self.path.glob(f"{filenames.CHECKPOINTS}/[0-9]*.safetensors"))
            or self.read_status()
        ):
            return
        for name in (
            filenames.JOB,
            filenames.STATUS,
            *filenames.ROW_FILES,
            filenames.PROVENANCE,
            filenames.POLICY,
            filenames.BEST,
            filenames.CURVE,
        ):
            if (self.path / name).exists():
                raise UnfixableError(f"{self._display_path} is not a run folder, and a run would overwrite its {name}")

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


def _write_atomically(path: Path, text: str) -> None:
    """Writes a file so that a reader sees either all of the old text or all of the new."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        temporary.write_text(text, encoding="utf-8")
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
