"""The folder of a sweep: its lock, its status, its summary and its winner."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.local.folder import lock_file, refuse_to_overwrite, write_atomically
from rollcast.spec.changes import differences
from rollcast.spec.loader import dump_job, parse_document, read_document
from rollcast.spec.paths import is_within
from rollcast.spec.problems import JobError
from rollcast.spec.sweep import FIXED_SWEEP_FIELDS, TrainingSweep
from rollcast.spec.sweep_status import SweepStatus
from rollcast.storage import filenames
from rollcast.sweeps.progress import SweepProgress, retried
from rollcast.sweeps.summary import summary_of
from rollcast.sweeps.validation import parse_sweep


class SweepFolder:
    """Only one driver at a time can claim it. The trials' own run folders are in `trials/`."""

    def __init__(self, path: Path) -> None:
        self.path, self._display_path, self._lock = path.absolute(), path, -1

    def claim(self, sweep: TrainingSweep) -> SweepStatus:
        """Locks the folder for this sweep, and returns the status that it goes on from.

        Raises UnfixableError, and changes no file, if the folder is in use or holds something else.
        """
        if not ((self.path / filenames.SWEEP_LOCK).exists() or filenames.is_sweep_folder(self.path)):
            own = (filenames.SWEEP, filenames.SUMMARY, filenames.TRIALS, filenames.CHECKPOINTS)
            refuse_to_overwrite(self._display_path, "a sweep", own)
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = lock_file(self.path / filenames.SWEEP_LOCK, self._display_path)
        if not any((self.path / name).exists() for name in (filenames.STATUS, filenames.TRIALS)):
            return SweepStatus()
        earlier, saved = self.read()
        found, status = differences("spec", earlier.spec.document(), sweep.spec.document()), retried(saved)
        fixed = [text for path, text in found if any(is_within(path, field) for field in FIXED_SWEEP_FIELDS)]
        if fixed and status.trials:
            raise UnfixableError(f"cannot resume {self._display_path}: {'; '.join(fixed[:5])}. Use another --out")
        if fixed and (trials := self.path / filenames.TRIALS).exists():  # They failed, and do not fit the mended sweep.
            trials.rename(tempfile.mkdtemp(prefix=f"{filenames.TRIALS}.failed-", dir=self.path))
        return status

    def read(self) -> tuple[TrainingSweep, SweepStatus]:
        """Returns the sweep that is in the folder, and its last status. Raises UnfixableError if either is damaged."""
        try:
            sweep = parse_document(read_document(self.path / filenames.SWEEP), (), parse_sweep)
        except JobError as error:
            raise UnfixableError(f"{self._display_path / filenames.SWEEP}: {error}") from None
        try:
            return sweep, SweepStatus.model_validate_json((self.path / filenames.STATUS).read_bytes())
        except (OSError, ValueError):
            raise UnfixableError(f"{self._display_path / filenames.STATUS} is missing or damaged") from None

    def trial(self, name: str) -> Path:
        """Returns the path of a trial's run folder."""
        return self.path / filenames.TRIALS / name

    def save_sweep(self, sweep: TrainingSweep) -> None:
        write_atomically(self.path / filenames.SWEEP, dump_job(sweep), durable=True)

    def save(self, progress: SweepProgress, status: SweepStatus) -> None:
        """Writes the status and the summary. For a sweep that has succeeded, it first writes the winner's files."""
        if status.finished and status.best and not (self.path / filenames.POLICY).exists():
            winner = progress.whole_job_of(progress.index_of(status.best.name))
            write_atomically(self.path / filenames.JOB, dump_job(winner))
            for name in (filenames.PROVENANCE, filenames.POLICY):
                draft = Path(shutil.copy(self.trial(status.best.name) / name, self.path / f".{name}"))
                draft.replace(self.path / name)
        write_atomically(self.path / filenames.STATUS, json.dumps(status.document()) + "\n", durable=True)
        write_atomically(self.path / filenames.SUMMARY, json.dumps(summary_of(progress.sweep, status), indent=1) + "\n")
        (self.path / filenames.TRIALS).mkdir(exist_ok=True)

    def close(self) -> None:
        """Releases the lock."""
        if self._lock >= 0:
            os.close(self._lock)
            self._lock = -1
