"""The local supervisor: a thin driver of the lifecycle rules, with a process for each component."""

import secrets
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Protocol

from rollcast.lifecycle.components import components
from rollcast.lifecycle.launch import group_name
from rollcast.lifecycle.reports import Report, encode_exit_records
from rollcast.lifecycle.status import ComponentStatus, Phase, State, Status
from rollcast.lifecycle.supervision import advance, exit_records, stop, with_report
from rollcast.local.folder import RunFolder
from rollcast.local.incarnation import Incarnation, RunContext
from rollcast.local.processes import ProcessManager
from rollcast.local.registry import LocalRegistry
from rollcast.spec.job import TrainingJob
from rollcast.spec.problems import JobError
from rollcast.spec.validation import parse_job

TICK_SECONDS = 0.05
STATUS_SECONDS = 0.5
# Wrappers such as `timeout` send one signal twice: to the process, and to its group.
ECHO_SECONDS = 1.0


class StatusView(Protocol):
    def show(self, status: Status) -> None: ...

    def warn(self, warning: str) -> None: ...


def with_actors(job: TrainingJob, replicas: int) -> TrainingJob:
    """Raises JobError."""
    document = job.document()
    document["spec"]["actor"]["replicas"] = replicas
    return parse_job(document)


class Runner:
    def __init__(self, job: TrainingJob, workdir: Path, folder: RunFolder, view: StatusView, redis: str | None) -> None:
        """The folder must have been claimed."""
        self._job, self._workdir, self._folder, self._view, self._redis = job, workdir, folder, view, redis
        self._status = _taken_over(folder.read_status(), job)
        self._current: dict[str, Incarnation] = {}
        self._ending: list[Incarnation] = []
        self._learner: Incarnation | None = None
        self._warned: set[str] = set()
        self._saved_at = 0.0
        self._interrupted_at: float | None = None
        self._impatient = False

    def interrupt(self) -> None:
        """Lets the learner save and stop. Called again, it kills the learner. A signal handler may call it."""
        self._interrupted_at = self._interrupted_at or time.monotonic()
        self._impatient = time.monotonic() - self._interrupted_at > ECHO_SECONDS

    def run(self) -> Status:
        group = group_name(self._job, secrets.token_hex())
        with ExitStack() as stack:
            processes = stack.enter_context(closing(ProcessManager(self._folder.lock)))
            registry = stack.enter_context(closing(LocalRegistry(self._redis, group, self._folder.path, processes)))
            context = RunContext(self._folder, self._workdir, processes, group, registry.url)
            while not self._status.finished and not self._interrupted_at:
                self._follow_requests()
                registry.keep_server_up()
                self._step(context, registry)
                time.sleep(TICK_SECONDS)
            self._wind_down()
        return self._status

    def _step(self, context: RunContext, registry: LocalRegistry) -> None:
        observations = {name: incarnation.observation() for name, incarnation in self._current.items()}
        report = self._heed(registry.report)
        job = _for_this_machine(self._job)
        self._publish(advance(job, self._status, observations, time.time(), report=report))
        registry.endings = encode_exit_records(exit_records(self._status))

        wanted = {name: record.incarnation for name, record in self._status.components.items() if record.active}
        for name in [name for name, incarnation in self._current.items() if wanted.get(name) != incarnation.number]:
            self._ending.append(self._current.pop(name))
            self._ending[-1].stop()
        self._ending = [incarnation for incarnation in self._ending if incarnation.observation().running]
        for component in components(job):
            if component.name in wanted and component.name not in self._current:
                self._current[component.name] = Incarnation(context, job, component, wanted[component.name])
                self._learner = self._current[component.name] if component.is_lead_learner else self._learner

    def _wind_down(self) -> None:
        """Stops everything, and takes the learner's last word on where it got to."""
        everyone = [*self._current.values(), *self._ending]
        while running := [incarnation for incarnation in everyone if incarnation.observation().running]:
            for incarnation in running:
                incarnation.stop(at_once=self._impatient)
            self._publish(self._status)
            time.sleep(TICK_SECONDS / 5)
        report = self._heed(None)
        status = with_report(self._status, report)
        if not status.finished:
            message = "run it again with the same --out"
            if report and report.error:
                self._warn(message := f"the learner failed as it stopped: {report.error}")
            status = stop(status, Phase.SUSPENDED, "Interrupted", message, time.time())
        self._saved_at = 0
        self._publish(status)

    def _heed(self, report: Report | None) -> Report | None:
        """The learner's last words, which are later than any `report`, once it has left them."""
        if self._learner and self._learner.last_report:
            report = self._learner.last_report
        for warning in report.warnings if report else []:
            self._warn(warning)
        return report

    def _publish(self, status: Status) -> None:
        urgent = (status.phase, status.components) != (self._status.phase, self._status.components)
        self._status = status
        if urgent or time.monotonic() - self._saved_at >= STATUS_SECONDS:
            self._saved_at = time.monotonic()
            try:
                self._folder.save_status(status)
            except OSError as error:  # Such as a full disk. Whether training can go on is for the learner to find.
                self._warn(f"cannot write the status in {self._folder.path}: {error.strerror}")
        self._view.show(status)

    def _follow_requests(self) -> None:
        replicas = self._folder.requested_actors()
        if replicas is not None and replicas != self._job.spec.actor.replicas:
            with suppress(JobError, OSError):
                self._job = with_actors(self._job, replicas)
                self._folder.save_job(self._job)

    def _warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self._view.warn(warning)


def _for_this_machine(job: TrainingJob) -> TrainingJob:
    """Without the fields that only Kubernetes acts on."""
    spec = job.spec.model_copy(update={"suspend": False, "active_deadline_seconds": None})
    return job.model_copy(update={"spec": spec})


def _taken_over(earlier: Status | None, job: TrainingJob) -> Status:
    """A new launch starts with a clean record, but goes on numbering incarnations and totalling restarts."""
    if earlier is None:
        return Status()
    names = {component.name for component in components(job)}
    return Status(
        progress=earlier.progress,
        restarts={name: total for name, total in earlier.restarts.items() if name in names},
        components={
            name: ComponentStatus(state=State.STOPPED, incarnation=record.incarnation)
            for name, record in earlier.components.items()
            if name in names
        },
    )
