"""One start of one component, as a process on this machine."""

import os
import secrets
import sys
import time
from contextlib import suppress
from pathlib import Path

from rollcast.imports import DEFINITIONS_VARIABLE
from rollcast.lifecycle import launch, variables
from rollcast.lifecycle.components import Component, Role, role_spec
from rollcast.lifecycle.exit_codes import CLOSE_SECONDS, NON_RESTART_EXIT_CODE
from rollcast.lifecycle.exits import Exit, last_lines
from rollcast.lifecycle.reports import Report, decode_report, shorten
from rollcast.lifecycle.supervision import ObservedState
from rollcast.local.folder import RunFolder
from rollcast.local.processes import Process, ProcessManager
from rollcast.spec.job import TrainingJob
from rollcast.storage import filenames

GRACE_SECONDS = 5
# The built-in learner finishes its update before it saves.
LEARNER_GRACE_SECONDS = 600
_TAIL_BYTES = 8000
_ERROR_CHARACTERS = 3000


class RunContext:
    """What all components of a local run share: folders, the group name and the environment variables."""

    def __init__(
        self, folder: RunFolder, workdir: Path, processes: ProcessManager, group: str, registry_url: str
    ) -> None:
        self.folder, self.workdir, self.processes, self.group = folder, workdir, processes, group
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ROLLCAST_")}
        # `python` in a user's command should be the one that has Rollcast, activated or not.
        programs, path = str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath).split(os.pathsep)
        inherited["PATH"] = os.pathsep.join(path if programs in path else [programs, *path])
        if entries := os.environ.get("PYTHONPATH"):  # Components run in another folder.
            inherited["PYTHONPATH"] = os.pathsep.join(str(Path(e).absolute()) for e in entries.split(os.pathsep))
        self.environment = inherited | {
            variables.REGISTRY: registry_url,
            variables.TOKEN: secrets.token_hex(32),
            variables.HOST: "127.0.0.1",
            variables.METRICS_PORT: "0",
        }
        if (definitions := folder.path / filenames.DEFINITIONS).exists():
            self.environment[DEFINITIONS_VARIABLE] = str(definitions)


class Incarnation:
    """The process of one start of a component. If it cannot be started, it counts as having exited."""

    def __init__(self, context: RunContext, job: TrainingJob, component: Component, number: int) -> None:
        self.number = number
        """How many times the component has been started, including this time."""
        self.last_report: Report | None = None
        """The report in the process's termination message, once it has exited."""
        self._log = context.folder.log_of(component.name)
        self._termination_log = context.processes.scratch / f"{component.name}-{number}"
        self._process: Process | None = None
        self._exit: Exit | None = None
        built_in, learner = role_spec(job, component.role).command is None, component.role is Role.LEARNER
        self.grace_seconds = LEARNER_GRACE_SECONDS if built_in and learner else GRACE_SECONDS
        self._context, self._job, self._component = context, job, component
        self._log_start = 0
        self._closes_environments = built_in and not learner
        self._closing_since: int | None = None

    def start(self) -> None:
        """Starts the process."""
        command, env = launch.command(self._job, self._component.role, python=sys.executable), self._environment()
        self._log_start = self._log.stat().st_size if self._log.exists() else 0
        try:
            self._process = self._context.processes.start(command, self._log, self._context.workdir, env)
        except OSError as error:
            permanent = isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError)
            self._exit = Exit(NON_RESTART_EXIT_CODE if permanent else 1, error=f"cannot run {command[0]}: {error}")

    def _environment(self) -> dict[str, str]:
        context, job, component = self._context, self._job, self._component
        env = context.environment | launch.environment(job, component, self.number, context.group)
        env[variables.TERMINATION_LOG] = str(self._termination_log)
        if component.role is Role.LEARNER:
            env[variables.JOB_FILE] = str(context.folder.path / filenames.JOB)
        if component.is_lead_learner:
            env[variables.RUN_DIR] = str(context.folder.path)
        # A built-in actor adds the working directory itself, after its own imports.
        if role_spec(job, component.role).command is not None:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(context.workdir), env.get("PYTHONPATH")]))
        return env

    def observation(self) -> ObservedState:
        """Returns whether the process is running, or how it exited."""
        if self._process and not self._exit:
            self._wait_for_close(self._process)
            if (code := self._process.poll()) is None:
                return ObservedState(pid=self._process.pid)
            self._exit = Exit(code, ran_seconds=time.monotonic() - self._process.started, error=self._error())
        return ObservedState(running=False, exit=self._exit)

    def stop(self, *, at_once: bool = False) -> None:
        """Asks the process to end. It is killed after its grace period, or without one if `at_once` is true."""
        if self._process and (at_once or not self._process.stopping):
            self._process.stop(0 if at_once else self.grace_seconds)

    @property
    def is_closing(self) -> bool:
        """Whether this is an actor that has begun to close its environments."""
        return self._closing_since is not None

    def _wait_for_close(self, process: Process) -> None:
        """A stopping actor writes its termination message before each `close()`, and gets time for each."""
        if self._closes_environments and process.stopping:
            with suppress(OSError):
                if (written_at := self._termination_log.stat().st_mtime_ns) != self._closing_since:
                    self._closing_since = written_at
                    process.extend_grace(CLOSE_SECONDS + GRACE_SECONDS)

    def _error(self) -> str:
        """Returns the error in the termination message, or else the end of the log."""
        with suppress(OSError):
            self.last_report = decode_report(self._termination_log.read_bytes())
            self._termination_log.unlink()
        if self.last_report and self.last_report.error:
            return shorten(self.last_report.error, _ERROR_CHARACTERS)
        with suppress(OSError), self._log.open("rb") as log:
            size = log.seek(0, os.SEEK_END)  # It may have been rotated since the process started.
            log.seek(max(self._log_start if self._log_start <= size else 0, size - _TAIL_BYTES))
            return last_lines(log.read(_TAIL_BYTES).decode(errors="replace"))
        return ""
