"""The local supervisor: a thin driver of the lifecycle rules, with a process for each component."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Protocol

from rollcast.lifecycle.autoscaling import autoscale, scaled
from rollcast.lifecycle.components import components
from rollcast.lifecycle.exit_codes import DUPLICATE_SIGNAL_SECONDS, STOPPING_MESSAGE
from rollcast.lifecycle.launch import group_name
from rollcast.lifecycle.reports import Report, encode_exit_records
from rollcast.lifecycle.stalls import describe_stall
from rollcast.lifecycle.status import ComponentState, ComponentStatus, Phase, Status
from rollcast.lifecycle.supervision import advance, exit_records, stop, with_report
from rollcast.local.folder import RunFolder
from rollcast.local.incarnation import Incarnation, RunContext
from rollcast.local.processes import ProcessManager
from rollcast.local.registry import LocalRegistry
from rollcast.spec.job import TrainingJob
from rollcast.spec.problems import JobError
from rollcast.spec.validation import parse_job
from rollcast.storage import filenames
from rollcast.storage.logs import cap_logs

TICK_SECONDS = 0.05
STATUS_SECONDS = 0.5
# How long a learner that has stalled still gets to save after Ctrl-C.
STALLED_GRACE_SECONDS = 3.0


class StatusView(Protocol):
    """Shows a run to the user. Its methods must not block."""

    def show(self, status: Status) -> None: ...

    def warn(self, warning: str) -> None: ...

    def announce(self, text: str) -> None: ...


def with_actors(job: TrainingJob, replicas: int) -> TrainingJob:
    """Returns the job with this many actors. Raises `JobError` if that makes it invalid."""
    document = job.document()
    document["spec"]["actor"]["replicas"] = replicas
    return parse_job(document)


class Runner:
    """Supervises one job in a run folder that has been claimed: it starts, restarts and stops the job's processes."""

    def __init__(self, job: TrainingJob, workdir: Path, folder: RunFolder, view: StatusView, redis: str | None) -> None:
        self._job, self._workdir, self._folder, self._view, self._redis = job, workdir, folder, view, redis
        self._status = Status()
        self._current: dict[str, Incarnation] = {}
        self._stopping: list[Incarnation] = []
        self._learner: Incarnation | None = None
        self._warned: set[str] = set()
        self._saved_at = 0.0
        self._interrupted_at: float | None = None
        self._force_stop = self._asked_to_stop = False

    @property
    def status(self) -> Status:
        """The job's latest status."""
        return self._status

    def interrupt(self) -> None:
        """Makes the learner save and stop. A second call kills it instead. A signal handler may call this."""
        self._interrupted_at = self._interrupted_at or time.monotonic()
        self._force_stop = time.monotonic() - self._interrupted_at > DUPLICATE_SIGNAL_SECONDS

    def run(self) -> Status:
        """Runs the job until it ends or is interrupted, and returns its last status."""
        for pause in self.ticks():
            time.sleep(pause)
        return self._status

    def ticks(self, should_stop: Callable[[], bool] = lambda: False) -> Iterator[float]:
        """Does what `run` does, but yields each pause in seconds, so that one thread can supervise several jobs.

        `should_stop` is asked at each tick while the job trains, and once more after it.
        """
        self._status, started = _resumed_status(self._folder.read_status(), self._job), False
        group = group_name(self._job, secrets.token_hex())
        with ExitStack() as stack:
            processes = stack.enter_context(closing(ProcessManager.open(self._folder)))
            registry = stack.enter_context(closing(LocalRegistry(self._redis, group, self._folder.path, processes)))
            registry.start()
            context = RunContext(self._folder, self._workdir, processes, group, registry.url)
            while not (self._status.finished or self._interrupted_at or self._asked_to_stop):
                self._apply_scale_request()
                registry.keep_server_up()
                self._step(context, registry)
                started = started or self._status.phase in (Phase.RUNNING, Phase.SUCCEEDED)
                self._asked_to_stop = started and should_stop()
                yield 0 if self._status.finished else TICK_SECONDS
            yield from self._shut_down(registry)
        if started:
            should_stop()

    def _step(self, context: RunContext, registry: LocalRegistry) -> None:
        """Advances the status from what the processes are doing, then starts and stops processes to match it."""
        observations = {name: incarnation.observation() for name, incarnation in self._current.items()}
        report = self._latest_report(registry.report)
        status = autoscale(self._job, self._status, report)
        job = scaled(_for_this_machine(self._job), status)
        self._publish(advance(job, status, observations, time.time(), report=report, blocked=registry.blocked))
        registry.exit_records = encode_exit_records(exit_records(self._status))

        wanted = {name: record.incarnation for name, record in self._status.components.items() if record.active}
        for name in [name for name, incarnation in self._current.items() if wanted.get(name) != incarnation.number]:
            self._stopping.append(self._current.pop(name))
            # Only a learner that has stalled is replaced while it still runs, and it has nothing to save.
            self._stopping[-1].stop(at_once=name in wanted and self._stopping[-1] is self._learner)
        self._stopping = self._still_running(self._stopping)
        for component in components(job):
            if component.name in wanted and component.name not in self._current:
                self._current[component.name] = Incarnation(context, job, component, wanted[component.name])
                self._current[component.name].start()
                self._learner = self._current[component.name] if component.is_lead_learner else self._learner

    def _still_running(self, incarnations: list[Incarnation]) -> list[Incarnation]:
        """Leaves out those that have ended, and shows the warnings with which they did."""
        running = [incarnation for incarnation in incarnations if incarnation.observation().running]
        for incarnation in incarnations:
            if incarnation is self._learner:
                self._latest_report(None)
            for warning in incarnation.last_report.warnings if incarnation.last_report else []:
                self._warn(warning)
        return running

    def _shut_down(self, registry: LocalRegistry) -> Iterator[float]:
        """Stops every process, and records the progress from the learner's termination message."""
        running, since = [*self._current.values(), *self._stopping], time.monotonic()
        self._latest_report(registry.report)
        if self._interrupted_at:
            self._view.announce(STOPPING_MESSAGE)
        while running := self._still_running(running):
            report, waited = registry.report, time.monotonic() - since > STALLED_GRACE_SECONDS
            if self._learner in running and report and report.incarnation == self._learner.number:
                if (stall := describe_stall(report)) and waited:
                    self._warn(f"{stall}. It is stopped without a new checkpoint")
                    self._learner.stop(at_once=True)
            elif waited and any(one.is_closing for one in running):
                self._announce("Waiting for the environments to close.")
            for incarnation in running:
                incarnation.stop(at_once=self._force_stop)
            self._publish(self._status)
            yield TICK_SECONDS / 5
        report = self._latest_report(None)
        status = with_report(self._status, report)
        if not status.finished:
            message = "run it again with the same --out"
            if report and report.error:
                self._warn(message := f"the learner failed as it stopped: {report.error}")
            status = stop(status, Phase.SUSPENDED, "Interrupted", message, time.time())
        self._saved_at = 0
        self._publish(status)

    def _latest_report(self, report: Report | None) -> Report | None:
        """Returns the learner's termination report if it has left one, or else `report`, and shows its warnings."""
        if self._learner and self._learner.last_report:
            report = self._learner.last_report
        for text in report.announcements if report else []:
            self._announce(text)
        for warning in report.warnings if report else []:
            self._warn(warning)
        return report

    def _publish(self, status: Status) -> None:
        urgent = (status.phase, status.components) != (self._status.phase, self._status.components)
        self._status = status
        if urgent or time.monotonic() - self._saved_at >= STATUS_SECONDS:
            self._saved_at = time.monotonic()
            cap_logs(self._folder.path / filenames.LOGS)
            try:
                self._folder.save_status(status)
            except OSError as error:  # Such as a full disk. Whether training can go on is for the learner to find.
                self._warn(f"cannot write the status in {self._folder.path}: {error.strerror}")
        self._view.show(status)

    def _apply_scale_request(self) -> None:
        replicas = self._folder.requested_actors()
        if replicas is not None and replicas != self._job.spec.actor.replicas:
            with suppress(JobError, OSError):
                self._job = with_actors(self._job, replicas)
                self._folder.save_job(self._job)

    def _announce(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._view.announce(text)

    def _warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self._view.warn(warning)


def _for_this_machine(job: TrainingJob) -> TrainingJob:
    """Returns the job without the fields that only Kubernetes acts on."""
    spec = job.spec.model_copy(update={"suspend": False, "active_deadline_seconds": None})
    return job.model_copy(update={"spec": spec})


def _resumed_status(earlier: Status | None, job: TrainingJob) -> Status:
    """Returns the status of a new launch. It keeps only the progress, incarnation numbers and restart totals."""
    if earlier is None:
        return Status()
    names = {component.name for component in components(job)}
    return Status(
        progress=earlier.progress,
        restarts={name: total for name, total in earlier.restarts.items() if name in names},
        components={
            name: ComponentStatus(state=ComponentState.STOPPED, incarnation=record.incarnation)
            for name, record in earlier.components.items()
            if name in names
        },
    )
