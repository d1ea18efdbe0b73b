"""Writes the learner's files to the run folder, and keeps its copy in a bucket up to date if the job has one."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from rollcast.envs.factory import EnvConfig
from rollcast.errors import UnfixableError
from rollcast.imports import without_users_folders
from rollcast.policies.policy_file import encode_policy
from rollcast.policies.weights import PolicyWeights
from rollcast.spec.job import TrainingJob
from rollcast.spec.training import Training
from rollcast.storage import filenames
from rollcast.storage.bucket import UnreachableError
from rollcast.storage.checkpoints import Checkpoint, save_checkpoint
from rollcast.storage.fence import Fence
from rollcast.storage.mirror import RETRY_SECONDS, Mirror
from rollcast.telemetry.metrics_file import read_rows
from rollcast.training.learner.reporter import Reporter

LAST_UPLOAD_SECONDS = 20
"""How long a learner that is stopping waits for the bucket. A pod has 30 s to stop."""
_POLL_SECONDS = 0.05

log = logging.getLogger(__name__)


class RunStorage:
    """One learner's access to the run folder. Get it from `RunStorage.open`."""

    def __init__(self, name: str, training: Training, fence: Fence, mirror: Mirror | None, reporter: Reporter) -> None:
        self.fence = fence
        """Every write goes through it, so that none lands after a later learner has taken over."""
        self._name, self._training, self._mirror, self._reporter = name, training, mirror, reporter
        self._env_config = EnvConfig(**training.env.model_dump())

    @classmethod
    def open(cls, job: TrainingJob, folder: Path, group: str, reporter: Reporter) -> "RunStorage":
        """Takes the run folder over. With `storage.url`, it waits for the bucket, and fetches what that has."""
        assert job.spec.training
        fence, mirror = Fence.acquire(folder, group, reporter.incarnation), None
        if url := job.spec.storage and job.spec.storage.url:
            mirror = Mirror(url, fence, group, reporter.incarnation, reporter.warn)
            _open_mirror(mirror, job.spec.training, job.spec.fault_tolerance.startup_timeout_seconds, reporter)
        return cls(job.metadata.name, job.spec.training, fence, mirror, reporter)

    @property
    def upload_lag(self) -> float | None:
        """For how many seconds the bucket has been behind, or None if the job has no bucket."""
        return self._mirror.lag if self._mirror else None

    def raise_if_replaced(self) -> None:
        """Raises FencedError if a later learner has taken over the bucket."""
        if self._mirror and self._mirror.fenced:
            raise self._mirror.fenced

    def write_checkpoint(self, checkpoint: Checkpoint, *, permanent: bool = False) -> None:
        """Writes a checkpoint, removes those beyond `checkpoint.keep`, and starts an upload in the background."""
        save_checkpoint(self.fence, checkpoint, keep=self._training.checkpoint.keep, permanent=permanent)
        if self._mirror:
            self._mirror.request()

    def write_policy(self, name: str, weights: PolicyWeights) -> None:
        """Writes a policy file under that name."""
        self.fence.write(name, encode_policy(weights, self._env_config))

    def write_curve(self) -> None:
        """Plots `curve.png`. It only logs an error, which must neither fail a job nor hide why one failed."""
        try:
            with without_users_folders():
                from rollcast.telemetry.plots import run_picture

                rows = read_rows(self.fence.folder / filenames.METRICS)
                scores = self.fence.folder / filenames.EVALUATIONS
                picture = run_picture(
                    f"{self._name}: {self._env_config}", rows, read_rows(scores) if scores.exists() else ()
                )
            self.fence.write(filenames.CURVE, picture)
        except Exception as error:
            log.warning("could not draw %s: %s", filenames.CURVE, error)

    def wait_for_upload(self, stopping: Callable[[], bool]) -> bool:
        """Returns whether the bucket got every file. Once `stopping()` is true, it has LAST_UPLOAD_SECONDS more."""
        if self._mirror is None:
            return True
        self._mirror.request(final=True)
        deadline = float("inf")
        while not self._mirror.up_to_date:
            self.raise_if_replaced()
            error = self._mirror.last_error
            self._reporter.set_note(f"uploading the run folder: {error}" if error else "uploading the run folder")
            deadline = min(deadline, time.monotonic() + LAST_UPLOAD_SECONDS) if stopping() else deadline
            if time.monotonic() > deadline:
                self._reporter.warn(f"the newest files are only on this learner's disk: {error or 'time ran out'}")
                return False
            time.sleep(_POLL_SECONDS)
        self._reporter.set_note("")
        return True

    def close(self) -> None:
        """Gives up the run folder and the bucket."""
        if self._mirror:
            self._mirror.close()
        self.fence.close()


def _open_mirror(mirror: Mirror, training: Training, timeout: float, reporter: Reporter) -> None:
    deadline = time.monotonic() + timeout
    while True:
        try:
            mirror.open(training)
            return
        except UnreachableError as error:
            if time.monotonic() > deadline:
                raise UnfixableError(f"startupTimeoutSeconds has passed: {error}") from None
            reporter.set_note(f"waiting: {error}")
            time.sleep(RETRY_SECONDS)
