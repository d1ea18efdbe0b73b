"""Child processes that cannot outlive the runner. Each leads a process group, so that its own children end with it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

from rollcast.local import reaper
from rollcast.local.folder import RunFolder
from rollcast.storage import filenames

# The scratch folder holds a Unix socket, whose path is limited to about 100 bytes.
_MAX_TEMP_PATH = 60


class ProcessManager:
    """Starts a run's processes, and registers each with the reaper, which kills them if the runner dies."""

    def __init__(self, scratch: Path, reaper_process: subprocess.Popen[bytes], pipe: int) -> None:
        self.scratch = scratch
        """A private temporary folder, which is removed when the run ends."""
        self._reaper, self._pipe = reaper_process, pipe

    @classmethod
    def open(cls, folder: RunFolder) -> Self:
        """Starts the reaper. It holds the lock too, so the folder stays in use until the last process has ended."""
        short = len(os.fsencode(tempfile.gettempdir())) <= _MAX_TEMP_PATH
        scratch = Path(tempfile.mkdtemp(prefix="rollcast-", dir=None if short else "/tmp"))
        reading, writing = os.pipe()
        reaper_process = subprocess.Popen(
            [sys.executable, "-P", reaper.__file__, scratch, folder.path / filenames.STATUS],
            stdin=reading,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[folder.lock],
            start_new_session=True,
        )
        os.close(reading)
        return cls(scratch, reaper_process, writing)

    def start(self, command: Sequence[str], log: Path, cwd: Path, env: Mapping[str, str] | None = None) -> "Process":
        """Starts a program that appends its output to `log`. Raises `OSError` if it cannot be run."""
        marker = os.urandom(8).hex()
        with log.open("ab") as output:
            child = subprocess.Popen(
                command,
                cwd=cwd,
                env={**(os.environ if env is None else env), reaper.MARKER: marker},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                # The child registers itself, so that there is no moment at which the runner's death would orphan it.
                preexec_fn=partial(self._register_self, marker),
            )
        return Process(child, self)

    def unregister(self, group: int) -> None:
        """Tells the reaper that a process group has ended."""
        self._notify_reaper(f"-{group}")

    def close(self) -> None:
        """Kills the processes that are left, and removes the scratch folder."""
        os.close(self._pipe)
        self._reaper.wait()

    def _register_self(self, marker: str) -> None:
        handler = signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        self._notify_reaper(f"+{os.getpid()} {marker}")
        signal.signal(signal.SIGPIPE, handler)

    def _notify_reaper(self, line: str) -> None:
        with suppress(BrokenPipeError):
            os.write(self._pipe, f"{line}\n".encode())


class Process:
    """A child process. Signals go to its whole process group."""

    def __init__(self, child: subprocess.Popen[bytes], processes: ProcessManager) -> None:
        self.pid = child.pid
        self.started = time.monotonic()
        self._child, self._processes = child, processes
        self._kill_at: float | None = None

    def poll(self) -> int | None:
        """Returns the exit code as a shell reports it, or None while the process runs."""
        if self._child.returncode is None:
            if self._kill_at is not None and time.monotonic() >= self._kill_at:
                self._signal(signal.SIGKILL)
            if self._child.poll() is not None:
                self._signal(signal.SIGKILL)
                self._processes.unregister(self.pid)
        code = self._child.returncode
        return code if code is None or code >= 0 else 128 - code

    def stop(self, grace_seconds: float) -> None:
        """Sends SIGTERM. Once the grace period is over, `poll` sends SIGKILL."""
        if self.poll() is None:
            if self._kill_at is None:
                self._signal(signal.SIGTERM)
                self._signal(signal.SIGCONT)
            self._kill_at = min(self._kill_at or float("inf"), time.monotonic() + grace_seconds)

    @property
    def stopping(self) -> bool:
        """Whether the process has been told to stop."""
        return self._kill_at is not None

    def extend_grace(self, seconds: float) -> None:
        """Gives a process that is stopping this long from now."""
        self._kill_at = time.monotonic() + seconds

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)
