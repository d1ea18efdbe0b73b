"""Starts and ends the processes that send a run to its trackers. Nothing that they do can fail the job."""

import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from hashlib import sha256

import msgspec

from rollcast.spec.job import TrainingJob
from rollcast.spec.paths import flattened
from rollcast.storage import filenames
from rollcast.storage.fence import Fence
from rollcast.telemetry.trackers.base import Outcome, TrackedRun
from rollcast.training.learner.reporter import Reporter

FINISH_SECONDS, STOP_SECONDS, DOWN_SECONDS = 60.0, 5.0, 3.0
"""How long the learner waits for a tracker: at the job's end, when it is told to stop, and if the tracker is down."""
_POLL_SECONDS, _RESTART_SECONDS = 0.05, 10.0


class _TrackerProcess:
    """Keeps one tracker's process running, from a thread, until that has sent the run's outcome."""

    def __init__(self, run: TrackedRun, reporter: Reporter) -> None:
        self.name, self._run, self._reporter = run.tracker, run, reporter
        self.error = ""
        """Why the latest attempt failed. It is empty while the tracker is up."""
        self.delivered = False
        self._warned, self._lock, self._ended = False, threading.Lock(), threading.Event()
        self._outcome: Outcome | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self.thread = threading.Thread(target=self._supervise, name=f"rollcast-{self.name}", daemon=True)

    def finish(self, outcome: Outcome) -> None:
        with self._lock:
            self._outcome = outcome
            self._send(outcome.encode())
        self._ended.set()

    def kill(self) -> None:
        self._ended.set()
        if self._process:
            self._process.kill()

    def _supervise(self) -> None:
        command = [sys.executable, "-P", "-m", "rollcast.telemetry.trackers"]
        while True:
            try:
                with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
                    self._talk_to(process)
            except OSError as error:
                self._note(f"its process cannot start: {error}")
            if self._ended.wait(_RESTART_SECONDS):
                return

    def _talk_to(self, process: subprocess.Popen[bytes]) -> None:
        with self._lock:
            self._process = process
            self._send(msgspec.json.encode(self._run))
            if self._outcome:
                self._send(self._outcome.encode())
        for line in process.stdout or ():
            self._note(line.decode(errors="replace").strip())
        self.delivered = process.wait() == 0
        if not (self.delivered or self._ended.is_set()):
            self._note(f"its process exited with code {process.returncode}")

    def _send(self, line: bytes) -> None:
        with suppress(OSError, ValueError):
            if self._process and self._process.stdin:
                self._process.stdin.write(line + b"\n")

    def _note(self, error: str) -> None:
        self.error = error
        if error and not (self._warned or self._outcome):
            self._warned = True
            self._reporter.warn(f"{self.name} cannot be used ({error}). Training goes on, and it will catch up")


class Trackers:
    """The trackers of a job, which may be none."""

    def __init__(self, processes: list[_TrackerProcess], reporter: Reporter) -> None:
        self._processes, self._reporter = processes, reporter

    @classmethod
    def start(cls, job: TrainingJob, fence: Fence, group: str, reporter: Reporter) -> "Trackers":
        """Call it once the metrics files hold only the rows that the run goes on from."""
        if (tracking := job.spec.tracking) is None:
            return cls([], reporter)
        assert job.spec.training
        settings = dict(flattened(job.spec.training.document())) | {"learner.replicas": job.spec.learner.replicas}
        identity = _run_id(fence, group), tracking.run_name or job.metadata.name, str(fence.folder.absolute())
        runs = [TrackedRun(name, getattr(tracking, name).document(), *identity, settings) for name in tracking.trackers]
        processes = [_TrackerProcess(run, reporter) for run in runs]
        for process in processes:
            process.thread.start()
        return cls(processes, reporter)

    def finish(self, outcome: Outcome) -> None:
        """Waits a limited time for the trackers to get the last rows and the policy, and warns of any that has not."""
        for process in self._processes:
            process.finish(outcome)
        start, patience = time.monotonic(), FINISH_SECONDS if outcome == "finished" else STOP_SECONDS
        for process in self._processes:
            while process.thread.is_alive() and time.monotonic() < start + (
                DOWN_SECONDS if process.error else patience
            ):
                self._reporter.set_note(f"sending the run to {process.name}")
                process.thread.join(_POLL_SECONDS)
            if not process.delivered and outcome == "finished":
                self._reporter.warn(
                    f"{process.name} does not have all of the run ({process.error or 'time ran out'}). "
                    "To send the rest, run the job again with the same run folder"
                )

    def close(self) -> None:
        """Ends the processes that are left."""
        for process in self._processes:
            process.kill()


def _run_id(fence: Fence, group: str) -> str:
    """A new id derives from the group, so a learner that is lost with its disk before any upload gets the same."""
    with suppress(FileNotFoundError):
        if found := re.search(rb"[0-9a-f]{16}", (fence.folder / filenames.TRACKING_ID).read_bytes()):
            return found[0].decode()
    run_id = sha256(group.encode()).hexdigest()[:16]
    fence.write(filenames.TRACKING_ID, f"{run_id}\n".encode())
    return run_id
