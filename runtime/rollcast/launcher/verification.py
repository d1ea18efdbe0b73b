"""`rollcast verify`: runs a run's job again, and compares the hash of the weights at each row of its metrics."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rollcast.errors import UnfixableError
from rollcast.lifecycle.status import Phase, Status
from rollcast.local.folder import RunFolder
from rollcast.local.runner import Runner
from rollcast.local.user_code import UserCode
from rollcast.spec.job import TrainingJob
from rollcast.spec.validation import parse_job
from rollcast.storage import filenames
from rollcast.telemetry.metrics_file import WEIGHTS_HASH, Row, read_rows

_LOOK_SECONDS = 1.0


@dataclass(frozen=True)
class Comparison:
    """How far two runs agree."""

    last_equal: Row | None
    first_different: Row | None


def compare(recorded: list[Row], repeated: list[Row]) -> Comparison:
    """Compares the rows that both runs have, in order."""
    hashes, last_equal = {row["steps"]: row.get(WEIGHTS_HASH) for row in repeated}, None
    for row in (row for row in recorded if row["steps"] in hashes):
        if row[WEIGHTS_HASH] != hashes[row["steps"]]:
            return Comparison(last_equal, row)
        last_equal = row
    return Comparison(last_equal, None)


class _Watcher:
    """Stops the repeated run once it has differed, or has reached the last recorded row."""

    def __init__(self, recorded: list[Row], folder: Path, warn: Callable[[str], None]) -> None:
        self.warn = warn
        self.stop: Callable[[], None] = lambda: None
        self._recorded, self._path, self._look_at = recorded, folder / filenames.METRICS, 0.0

    def comparison(self) -> Comparison:
        return compare(self._recorded, read_rows(self._path) if self._path.exists() else [])

    def show(self, status: Status) -> None:
        if (now := time.monotonic()) >= self._look_at:
            done = status.progress.steps >= self._recorded[-1]["steps"] or self.comparison().first_different
            self._look_at = float("inf") if done else now + max(_LOOK_SECONDS, 50 * (time.monotonic() - now))
            if done:
                self.stop()

    def announce(self, text: str) -> None:
        """Only warnings are shown."""


def repeat(job: TrainingJob, recorded: list[Row], code: UserCode, out: Path, warn: Callable[[str], None]) -> Comparison:
    """Runs the job in the new folder `out`, for as long as that tells anything. Raises UnfixableError on a failure."""
    job, watcher = _for_this_machine(job), _Watcher(recorded, out, warn)
    with closing(RunFolder(out)) as folder:
        folder.claim(job)
        runner = Runner(job, code.install(folder.path), folder, watcher, None)
        watcher.stop = runner.interrupt
        status = runner.run()
    found = watcher.comparison()
    if status.phase is Phase.FAILED and not found.first_different:
        raise UnfixableError(f"the job failed ({status.reason}): {status.message}")
    return found


def _for_this_machine(job: TrainingJob) -> TrainingJob:
    """None of these changes affects the weights. The steps stay as they are, because schedules follow them."""
    spec: dict[str, Any] = (document := job.document())["spec"]
    for field in ("storage", "tracking", "suspend", "activeDeadlineSeconds"):
        spec.pop(field, None)
    spec["actor"]["replicas"] = min(max(spec["actor"]["replicas"], 1), os.cpu_count() or 1)
    spec["evaluator"]["replicas"], spec["faultTolerance"]["minimalPeers"] = 0, 1
    return parse_job(document)
