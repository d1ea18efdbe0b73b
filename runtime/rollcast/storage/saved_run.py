"""Reads the checkpoints of a run, on a disk or in a bucket, without changing it. The run may still be going on."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

from rollcast.storage import filenames
from rollcast.storage.bucket import Bucket, is_url, run_folder_of
from rollcast.storage.checkpoints import Checkpoint, checkpoint_file, checkpoint_steps, read_checkpoint, segment_file
from rollcast.storage.envelope import Arrays, DamagedError, malformed

_MAX_LISTED = 12


class SavedRun:
    """A run folder, or one checkpoint in it. Get it from `SavedRun.open`."""

    def __init__(self, location: str, bucket: Bucket | None, folder: Path) -> None:
        self._location, self._bucket, self._folder = location, bucket, folder

    @classmethod
    @contextmanager
    def open(cls, location: str | os.PathLike[str]) -> Iterator["SavedRun"]:
        """What is read from a bucket is downloaded, and lasts for as long as the `with` block."""
        where = os.fspath(location)
        if not is_url(where):
            yield cls(where, None, Path(run_folder_of(where)))
            return
        with tempfile.TemporaryDirectory(prefix="rollcast-") as scratch:
            yield cls(where, Bucket(run_folder_of(where)), Path(scratch))

    def file(self, name: str) -> Path:
        """Returns a local path to one of the run's files. Using it, or this call, may raise FileNotFoundError."""
        if self._bucket:
            self._bucket.download(name, self._folder)
        return self._folder / name

    def checkpoint(self, at: int | None = None) -> Checkpoint:
        """Returns the checkpoint at `at` steps, rounded up to a whole round, or else the newest intact one.

        Raises FileNotFoundError, which lists the steps that there are, or DamagedError.
        """
        if self._location.endswith(".safetensors"):
            name = self._location.removeprefix(f"{self._bucket.url}/") if self._bucket else ""
            checkpoint = self._read(self.file(name) if name else Path(self._location))
            if at is not None and not _is_at(checkpoint, at):
                raise FileNotFoundError(f"{self._location} is the checkpoint at step {checkpoint.steps:,}, not {at:,}")
            return checkpoint
        if at is None:
            return self._newest()
        steps = self.steps()
        with suppress(FileNotFoundError):
            later = next((step for step in steps if step >= at), None)
            if later is not None and _is_at(checkpoint := self._read(self.file(checkpoint_file(later))), at):
                return checkpoint
        nearest = sorted(sorted(steps, key=lambda step: abs(step - at))[:_MAX_LISTED])
        raise FileNotFoundError(
            f"{self._location} has no checkpoint at step {at:,}. The nearest are at {', '.join(map(str, nearest))}. "
            "To keep checkpoints at fixed steps, train with spec.training.checkpoint.everySteps"
        )

    def _newest(self) -> Checkpoint:
        errors: list[Exception] = []
        for _ in range(3):  # A running learner may remove a checkpoint between the listing and the reading.
            for steps in reversed(self.steps()):
                try:
                    return self._read(self.file(checkpoint_file(steps)))
                except (FileNotFoundError, DamagedError) as error:
                    errors.append(error)
        raise errors[0]

    def steps(self) -> list[int]:
        """Returns the step of each checkpoint, in increasing order."""
        if not self._bucket and not self._folder.is_dir():
            raise FileNotFoundError(f"{self._location} does not exist")
        folder = self._folder / filenames.CHECKPOINTS
        names = self._bucket.names(filenames.CHECKPOINTS) if self._bucket else [path.name for path in folder.glob("*")]
        if not (steps := checkpoint_steps(names)):
            raise FileNotFoundError(f"{self._location} has no checkpoint: no training has begun there")
        return steps

    def _read(self, path: Path) -> Checkpoint:
        checkpoint = read_checkpoint(path)
        if not self._bucket:
            return checkpoint

        def download_and_read(name: str) -> Arrays:
            downloaded = self.file(segment_file(name))
            arrays = checkpoint.segments[name]()
            downloaded.unlink()
            return arrays

        return replace(checkpoint, segments={name: partial(download_and_read, name) for name in checkpoint.segments})


def _is_at(checkpoint: Checkpoint, steps: int) -> bool:
    with malformed(f"the checkpoint at step {checkpoint.steps}", "checkpoint"):
        round_steps: int = prod(checkpoint.training[name] for name in ("shards", "envsPerShard", "rolloutSteps"))
        return 0 <= checkpoint.steps - steps < round_steps
