"""One start of one component, as a process."""

import os
import secrets
import sys
import time
from contextlib import suppress
from pathlib import Path

from rollcast.lifecycle import launch, variables
from rollcast.lifecycle.components import Component, Role, role_spec
from rollcast.lifecycle.exit_codes import NON_RESTART_EXIT_CODE
from rollcast.lifecycle.exits import Exit, last_lines
from rollcast.lifecycle.reports import Report, decode_report, shorten
from rollcast.lifecycle.supervision import Observation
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
    """What all components of a run share."""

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


class Incarnation:
    def __init__(self, context: RunContext, job: TrainingJob, component: Component, number: int) -> None:
        self.number = number
        self.last_report: Report | None = None
        self._log = context.folder.log_of(component.name)
        self._last_words = context.processes.scratch / f"{component.name}-{number}"
        self._process: Process | None = None
        self._exit: Exit | None = None
        built_in, learner = role_spec(job, component.role).command is None, component.role is Role.LEARNER
        self.grace_seconds = LEARNER_GRACE_SECONDS if built_in and learner else GRACE_SECONDS

        env = context.environment | launch.environment(job, component, number, context.group)
        env[variables.TERMINATION_LOG] = str(self._last_words)
        if learner:
            env[variables.JOB_FILE] = str(context.folder.path / filenames.JOB)
        if component.is_lead_learner:
            env[variables.RUN_DIR] = str(context.folder.path)
        if not built_in:  # A built-in actor adds the folder itself, after its own imports.
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(context.workdir), env.get("PYTHONPATH")]))
        command = launch.command(job, component.role, python=sys.executable)
        self._log_start = self._log.stat().st_size if self._log.exists() else 0
        try:
            self._process = context.processes.start(command, self._log, context.workdir, env)
        except OSError as error:
            lasting = isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError)
            self._exit = Exit(NON_RESTART_EXIT_CODE if lasting else 1, error=f"cannot run {command[0]}: {error}")

    def observation(self) -> Observation:
        if self._process and not self._exit:
            if (code := self._process.poll()) is None:
                return Observation(pid=self._process.pid)
            self._exit = Exit(code, ran_seconds=time.monotonic() - self._process.started, error=self._error())
        return Observation(running=False, exit=self._exit)

    def stop(self, *, at_once: bool = False) -> None:
        if self._process:
            self._process.stop(0 if at_once else self.grace_seconds)

    def _error(self) -> str:
        with suppress(OSError):
            self.last_report = decode_report(self._last_words.read_bytes())
            self._last_words.unlink()
        if self.last_report and self.last_report.error:
            return shorten(self.last_report.error, _ERROR_CHARACTERS)
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return last_lines(log.read(_TAIL_BYTES).decode(errors="replace"))
        return ""
