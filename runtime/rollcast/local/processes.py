"""Child processes that cannot outlive the runner. Each leads a process group, so that its own children go with it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rollcast.local import reaper

# A Unix socket's path, which is in the scratch folder, may have about 100 bytes.
_MAX_TEMP_PATH = 60


class ProcessManager:
    def __init__(self, lock: int) -> None:
        """The reaper holds `lock` too, so the run folder is in use until the last process has gone."""
        short = len(os.fsencode(tempfile.gettempdir())) <= _MAX_TEMP_PATH
        self.scratch = Path(tempfile.mkdtemp(prefix="rollcast-", dir=None if short else "/tmp"))
        """A private folder, which goes when the run does."""
        reading, self._pipe = os.pipe()
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, self.scratch],
            stdin=reading,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )
        os.close(reading)

    def start(self, command: Sequence[str], log: Path, cwd: Path, env: Mapping[str, str] | None = None) -> "Process":
        """Raises OSError if the program cannot be run."""
        with log.open("ab") as output:
            child = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                # By the child itself, so that there is no moment at which the runner's death would orphan it.
                preexec_fn=self._announce,
            )
        return Process(child, self)

    def forget(self, group: int) -> None:
        self._tell(-group)

    def close(self) -> None:
        """Kills whatever is left."""
        os.close(self._pipe)
        self._reaper.wait()

    def _announce(self) -> None:
        handler = signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        self._tell(os.getpid())
        signal.signal(signal.SIGPIPE, handler)

    def _tell(self, number: int) -> None:
        with suppress(BrokenPipeError):
            os.write(self._pipe, b"%+d\n" % number)


class Process:
    def __init__(self, child: subprocess.Popen[bytes], processes: ProcessManager) -> None:
        self.pid = child.pid
        self.started = time.monotonic()
        self._child, self._processes = child, processes
        self._kill_at: float | None = None

    def poll(self) -> int | None:
        """Its exit code as a shell reports it, or None while it runs."""
        if self._child.returncode is None:
            if self._kill_at is not None and time.monotonic() >= self._kill_at:
                self._signal(signal.SIGKILL)
            if self._child.poll() is not None:
                self._signal(signal.SIGKILL)
                self._processes.forget(self.pid)
        code = self._child.returncode
        return code if code is None or code >= 0 else 128 - code

    def stop(self, grace_seconds: float) -> None:
        """Asks it to end. Once the grace is over, `poll` kills it."""
        if self.poll() is None:
            if self._kill_at is None:
                self._signal(signal.SIGTERM)
                self._signal(signal.SIGCONT)
            self._kill_at = min(self._kill_at or float("inf"), time.monotonic() + grace_seconds)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)
