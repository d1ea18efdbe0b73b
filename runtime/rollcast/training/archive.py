"""All that the learner leaves in the run folder, and in its copy in a bucket if the job has one."""

import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rollcast.algorithms.policy import Snapshot
from rollcast.envs.factory import EnvConfig
from rollcast.errors import UnfixableError
from rollcast.imports import without_users_folders
from rollcast.lifecycle.reports import Report
from rollcast.spec.job import TrainingJob
from rollcast.storage import filenames
from rollcast.storage.bucket import UnreachableError
from rollcast.storage.checkpoints import Checkpoint, save_checkpoint
from rollcast.storage.fence import Fence
from rollcast.storage.mirror import RETRY_SECONDS, Mirror
from rollcast.telemetry.metrics_file import read_rows
from rollcast.training.journal import warn
from rollcast.training.policy_file import policy_bytes

# Within the 30 s that a pod has to stop.
LAST_UPLOAD_SECONDS = 20
_POLL_SECONDS = 0.05

log = logging.getLogger(__name__)


class Archive:
    def __init__(self, job: TrainingJob, folder: Path, group: str, report: Report) -> None:
        """Takes the folder over. With a bucket, it first waits for that, and fetches what it has."""
        assert job.spec.training
        self.recipe = EnvConfig(**job.spec.training.env.model_dump())
        self.fence = Fence.acquire(folder, group, report.incarnation)
        self._training, self._report, self._title = job.spec.training, report, f"{job.metadata.name}: {self.recipe}"
        self._mirror: Mirror | None = None
        if url := job.spec.storage and job.spec.storage.url:
            self._mirror = Mirror(url, self.fence, group, report.incarnation, partial(warn, report))
            self._open(self._mirror, time.monotonic() + job.spec.fault_tolerance.startup_timeout_seconds)

    @property
    def upload_lag(self) -> float | None:
        return self._mirror.lag if self._mirror else None

    def check(self) -> None:
        """Raises FencedError if a later learner has the bucket."""
        if self._mirror and self._mirror.fenced:
            raise self._mirror.fenced

    def save(self, checkpoint: Checkpoint) -> None:
        save_checkpoint(self.fence, checkpoint, keep=self._training.checkpoint.keep)
        if self._mirror:
            self._mirror.request()

    def write_policy(self, name: str, policy: Snapshot) -> None:
        self.fence.write(name, policy_bytes(policy, self.recipe))

    def draw_curve(self) -> None:
        """A picture is never worth a job's failure, nor hiding why it failed."""
        try:
            with without_users_folders():
                from rollcast.telemetry.plots import run_picture

                picture = run_picture(self._title, read_rows(self.fence.folder / filenames.METRICS))
            self.fence.write(filenames.CURVE, picture)
        except Exception as error:
            log.warning("could not draw %s: %s", filenames.CURVE, error)

    def await_upload(self, hurried: Callable[[], bool]) -> bool:
        """Whether the bucket got everything. Once `hurried`, it has LAST_UPLOAD_SECONDS more."""
        if self._mirror is None:
            return True
        self._mirror.request()
        deadline = float("inf")
        while not self._mirror.up_to_date:
            self.check()
            self._report.note = (
                f"uploading the run folder{f': {trouble}' if (trouble := self._mirror.last_error) else ''}"
            )
            deadline = min(deadline, time.monotonic() + LAST_UPLOAD_SECONDS) if hurried() else deadline
            if time.monotonic() > deadline:
                warn(self._report, f"the newest files are only on this learner's disk: {trouble or 'time ran out'}")
                return False
            time.sleep(_POLL_SECONDS)
        self._report.note = ""
        return True

    def close(self) -> None:
        if self._mirror:
            self._mirror.close()
        self.fence.close()

    def _open(self, mirror: Mirror, deadline: float) -> None:
        while True:
            try:
                mirror.open(self._training)
                return
            except UnreachableError as error:
                if time.monotonic() > deadline:
                    raise UnfixableError(f"startupTimeoutSeconds has passed: {error}") from None
                self._report.note = f"waiting: {error}"
                time.sleep(RETRY_SECONDS)
