"""Computes a job's next status from its spec, its last status, what its components are doing, and the time.

A supervisor calls `advance` and saves the result. Only then does it start and stop processes or pods, so that the
incarnation of each active component exists and nothing else runs. A supervisor that crashes between any two of these
steps therefore counts no restart twice.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from rollcast.lifecycle.components import Component, Role, components
from rollcast.lifecycle.conditions import with_conditions
from rollcast.lifecycle.exit_codes import KILL_ALL_EXIT_CODE, NON_RESTART_EXIT_CODE
from rollcast.lifecycle.exits import Exit, Verdict, after_exit, backoff_seconds, failures_before
from rollcast.lifecycle.reports import REPORT_SECONDS, ExitRecord, Report
from rollcast.lifecycle.stalls import describe_stall
from rollcast.lifecycle.status import (
    ComponentState,
    ComponentStatus,
    LastExit,
    Phase,
    Progress,
    Status,
    seconds_of,
    timestamp,
)
from rollcast.spec.job import TrainingJob

# A status must fit in etcd however many actors fail, so only this many keep their error's text.
MAX_ERRORS_KEPT = 10
QUEUED, NEVER_FITS = "Queued", "QuotaExceeded"
WAITING_REASONS = (QUEUED, NEVER_FITS)
"""While a job has one of these reasons, it waits for capacity, and its startup timeout does not run."""
_NEVER_STARTED = ComponentStatus(state=ComponentState.STOPPED, incarnation=0)


@dataclass(frozen=True)
class ObservedState:
    """What a supervisor sees of a component's current process or pod. If there is none, there is no observation."""

    running: bool = True
    exit: Exit | None = None
    pid: int | None = None


@dataclass(frozen=True)
class BlockedReason:
    """Why something that the job needs cannot start, such as an image that cannot be pulled."""

    reason: str
    message: str


@dataclass(frozen=True)
class _Outcome:
    """A phase, with the reason and message that explain it."""

    phase: Phase
    reason: str
    message: str = ""


def advance(
    job: TrainingJob,
    status: Status,
    observations: Mapping[str, ObservedState],
    now: float,
    *,
    report: Report | None = None,
    blocked: BlockedReason | None = None,
    generation: int | None = None,
    grace_until: float = 0,
    withheld: Collection[str] = (),
    queued: bool = False,
) -> Status:
    """Returns the job's next status. If nothing has happened, the result equals `status`.

    Args:
        job: The job as it is now.
        status: The status that was last saved.
        observations: What each component's current incarnation is doing, by component name.
        now: The time, in seconds since the epoch.
        report: The learner's latest report.
        blocked: Why something that the job needs cannot start, if the supervisor knows of a reason.
        generation: The generation of the job on a cluster, for the status's conditions.
        grace_until: The time before which the startup timeout does not fail the job. A supervisor that has just
            started needs a moment to find out whether the learner has.
        withheld: The components that must not run for now, as for lack of capacity. Stopping them is no failure.
        queued: Whether the job has lost its turn, or has yet to get it. It is then pending, even if it has run.
    """
    if status.finished:
        return with_conditions(status, now, generation)
    wanted = components(job)
    learner = status.components.get(wanted[0].name)
    if report is None or learner is None or report.incarnation != learner.incarnation:
        report = None
    if status.phase is Phase.SUSPENDED and not job.spec.suspend:
        status = status.model_copy(update={"phase": Phase.PENDING, "start_time": None})
    if status.start_time is None:
        status = status.model_copy(update={"start_time": timestamp(now)})

    timeout, seen = job.spec.fault_tolerance.learner_timeout_seconds, observations.get(wanted[0].name)
    if timeout and report and report.started and seen and not seen.exit and (stall := describe_stall(report, timeout)):
        stalled = Exit(stalled=True, ran_seconds=(report.number or 0) * REPORT_SECONDS - timeout, error=stall)
        observations = {**observations, wanted[0].name: ObservedState(running=False, exit=stalled)}

    if queued and status.phase is Phase.RUNNING:
        status = status.model_copy(update={"phase": Phase.PENDING, "admission_time": timestamp(now)})
    if status.reason in WAITING_REASONS and not (blocked and blocked.reason in WAITING_REASONS):
        status = status.model_copy(update={"admission_time": timestamp(now)})

    update = _ComponentUpdate(job, status, now, withheld)
    for component in wanted:
        update.observe(component, observations.get(component.name))
    outcome = update.job_outcome or update.too_few_actors(wanted)
    outcome = outcome or _phase_without_exit(job, status, update, wanted, report, blocked, grace_until, queued)

    keep = {c.name for c in wanted} if outcome.phase in (Phase.PENDING, Phase.RUNNING) else set()
    keep -= set(withheld)
    # A record tells the learner not to wait for a component that has never been started.
    absent = dict.fromkeys(sorted(withheld) if keep and not queued else (), _NEVER_STARTED)
    records = absent | {name: record if name in keep else _stopped(record) for name, record in update.records.items()}
    status = status.model_copy(update={"components": _with_recent_errors(records), "restarts": update.restarts})
    status = with_report(status, report)
    if outcome.phase is not Phase.SUCCEEDED and not (report and records[wanted[0].name].active):
        status = status.model_copy(update={"progress": status.progress.model_copy(update={"steps_per_second": 0.0})})
    return _with_outcome(status, outcome, now, generation)


def reopened(status: Status) -> Status:
    """The status with which a job that has ended runs again. Every component starts with no failures against it."""
    fresh = {"state": ComponentState.STOPPED, "failures": 0}
    records = {name: record.model_copy(update=fresh) for name, record in status.components.items()}
    times = dict.fromkeys(("start_time", "admission_time", "completion_time"))
    return status.model_copy(update={"phase": Phase.PENDING, "reason": "Starting", "components": records, **times})


def stop(status: Status, phase: Phase, reason: str, message: str, now: float, generation: int | None = None) -> Status:
    """Ends or suspends the job for a reason of the supervisor's own, such as Ctrl-C or a spec that is not valid."""
    records = {name: _stopped(record) for name, record in status.components.items()}
    status = status.model_copy(update={"components": records})
    return _with_outcome(status, _Outcome(phase, reason, message), now, generation)


def with_report(status: Status, report: Report | None) -> Status:
    """A copy of `status` with the progress and the reproducibility from the learner's report."""
    if report is None or report.steps is None:
        return status
    progress = Progress(
        steps=report.steps,
        updates=report.updates,
        steps_per_second=0 if describe_stall(report) else report.steps_per_second,
        mean_return=report.mean_return,
        eval_return=report.eval_return,
        metric=report.metric,
    )
    reason = report.not_reproducible
    return status.model_copy(update={"progress": progress, "reproducible": not reason, "reproducible_reason": reason})


def exit_records(status: Status) -> dict[str, ExitRecord]:
    """The records that tell a job's components which of their peers will not return, and which crashed."""
    records = {}
    for name, record in status.components.items():
        last, (*_, role, index) = record.last_exit, name.split("-")
        actor_index = int(index) if role == Role.ACTOR else None
        if record.state is ComponentState.STOPPED:
            records[name] = ExitRecord(incarnation=record.incarnation, final=True, actor_index=actor_index)
        elif last:
            records[name] = ExitRecord(
                incarnation=last.incarnation,
                final=record.state in (ComponentState.FINISHED, ComponentState.FAILED),
                actor_index=actor_index,
                own_fault=last.own_fault,
                cause=_describe_exit(name, last),
            )
    return records


def next_deadline(job: TrainingJob, status: Status, grace_until: float = 0) -> float | None:
    """The time at which a backoff or a timeout next ends, and `advance` should be called again."""
    if status.finished or status.phase is Phase.SUSPENDED or status.start_time is None:
        return None
    times = [seconds_of(record.restart_at) for record in status.components.values() if record.restart_at]
    if status.phase is Phase.PENDING and status.reason not in WAITING_REASONS:
        times.append(max(_startup_deadline(job, status), grace_until))
    if job.spec.active_deadline_seconds:
        times.append(seconds_of(status.start_time) + job.spec.active_deadline_seconds)
    return min(times, default=None)


def _startup_deadline(job: TrainingJob, status: Status) -> float:
    began = max(seconds_of(stamp) for stamp in (status.start_time, status.admission_time) if stamp)
    return began + job.spec.fault_tolerance.startup_timeout_seconds


class _ComponentUpdate:
    """The components' records during one call of `advance`, and the job's outcome if an exit has ended it."""

    def __init__(self, job: TrainingJob, status: Status, now: float, withheld: Collection[str]) -> None:
        self.now = now
        self._withheld = withheld
        self.records = dict(status.components)
        self.restarts = dict(status.restarts)
        self.job_outcome: _Outcome | None = None
        self._policy = job.spec.fault_tolerance
        self._suspended = job.spec.suspend
        self._stopped_before = {name for name, one in self.records.items() if one.state is ComponentState.STOPPED}
        self._failed_before = {name for name, record in self.records.items() if record.state is ComponentState.FAILED}

    def observe(self, component: Component, observation: ObservedState | None) -> None:
        """Updates one component's record from what its current incarnation is doing."""
        name, record = component.name, self.records.get(component.name)
        if self._suspended:
            # Exits while suspending are not failures, but a learner that has just succeeded still ends the job.
            if record and record.active and observation and observation.exit and observation.exit.succeeded:
                self._handle_exit(component, record, observation.exit)
        elif name in self._withheld and record and record.active:
            # A failure of its own still counts, so that a job cannot hide one by losing its turn.
            if observation and observation.exit and not observation.exit.disruption:
                self._handle_exit(component, record, observation.exit)
        elif record is None or record.state is ComponentState.STOPPED:
            self._start(name)
        elif record.state is ComponentState.WAITING:
            if record.restart_at is None or self.now >= seconds_of(record.restart_at):
                self._start(name)
        elif record.active and observation is None:
            if record.state is not ComponentState.STARTING:
                self._handle_exit(component, record, Exit(disruption="deleted"))
        elif record.active and observation:
            if observation.exit:
                self._handle_exit(component, record, observation.exit)
            else:
                self._change(
                    name,
                    state=ComponentState.RUNNING if observation.running else ComponentState.CREATED,
                    pid=observation.pid,
                )

    def too_few_actors(self, wanted: list[Component]) -> _Outcome | None:
        """The job's failure, if so many actors have failed for good that fewer than `minimalPeers` are left."""
        actors = [component.name for component in wanted if component.role is Role.ACTOR]
        failed = [name for name in actors if self.state_of(name) is ComponentState.FAILED]
        left, needed = len(actors) - len(failed), self._policy.minimal_peers
        if not failed or left >= needed:
            return None
        if self._failed_before.issuperset(failed):
            # Scaling down removed the healthy actors, which should not fail the job, so the failed ones start again.
            for name in failed:
                self._change(name, state=ComponentState.STOPPED, failures=0)
                if not self._suspended:
                    self._start(name)
            return None
        exits = {name: last for name in failed if (last := self.records[name].last_exit)}
        latest = max(exits, key=lambda name: exits[name].at)
        message = f"{left} of {len(actors)} actors can still run, and minimalPeers is {needed}. "
        return _Outcome(Phase.FAILED, "TooFewActors", message + _describe_exit(latest, exits[latest]))

    def was_stopped(self, name: str) -> bool:
        """Whether the component had been stopped before this call."""
        return name in self._stopped_before

    def state_of(self, name: str) -> ComponentState:
        return self.records[name].state if name in self.records else ComponentState.STOPPED

    def _change(self, name: str, **changes: Any) -> None:
        self.records[name] = self.records[name].model_copy(update=changes)

    def _start(self, name: str) -> None:
        if name in self._withheld and name in self.records:
            self.records[name] = _stopped(self.records[name])
        if self.job_outcome or name in self._withheld:
            return
        record = self.records.setdefault(name, _NEVER_STARTED)
        self._change(name, state=ComponentState.STARTING, incarnation=record.incarnation + 1, restart_at=None, pid=None)

    def _handle_exit(self, component: Component, record: ComponentStatus, exit: Exit) -> None:
        name, failures = component.name, failures_before(exit, record.failures)
        verdict = after_exit(component.role, exit, failures, self._policy)
        last = LastExit(
            incarnation=record.incarnation,
            how=exit.describe(),
            cause=exit.cause,
            own_fault=exit.own_fault,
            error=None if exit.succeeded else exit.error or None,
            at=timestamp(self.now),
        )
        state = ComponentState.FINISHED if exit.succeeded else ComponentState.FAILED
        if verdict in (Verdict.RESTART, Verdict.REPLACE):
            state = ComponentState.STOPPED
        self._change(name, state=state, failures=failures, last_exit=last, pid=None)
        if self.job_outcome:
            return
        if verdict is Verdict.SUCCEED_JOB:
            self.job_outcome = _Outcome(Phase.SUCCEEDED, "Completed", f"{name} finished")
        elif verdict is Verdict.FAIL_JOB:
            self.job_outcome = _Outcome(Phase.FAILED, self._failure_reason(exit), _describe_exit(name, last))
        elif verdict is Verdict.REPLACE:
            self._start(name)
        elif verdict is Verdict.RESTART:
            self.restarts[name] = self.restarts.get(name, 0) + 1
            wait = backoff_seconds(failures)
            self._change(
                name, state=ComponentState.WAITING, failures=failures + 1, restart_at=timestamp(self.now + wait)
            )
            if not wait:
                self._start(name)

    def _failure_reason(self, exit: Exit) -> str:
        if exit.code == KILL_ALL_EXIT_CODE and not exit.disruption:
            return "KillAll"
        if exit.code == NON_RESTART_EXIT_CODE and not exit.disruption:
            return "NotRestartable"
        return "RestartLimit" if self._policy.enable_rejoin else "RejoinDisabled"


def _phase_without_exit(
    job: TrainingJob,
    status: Status,
    update: _ComponentUpdate,
    wanted: list[Component],
    report: Report | None,
    blocked: BlockedReason | None,
    grace_until: float,
    queued: bool,
) -> _Outcome:
    """The phase of a job that no exit has ended."""
    if job.spec.suspend:
        return _Outcome(Phase.SUSPENDED, "Suspended", "spec.suspend is true")
    policy, deadline = job.spec.fault_tolerance, job.spec.active_deadline_seconds
    age = update.now - seconds_of(status.start_time or timestamp(update.now))
    if deadline and age >= deadline:
        return _Outcome(Phase.FAILED, "DeadlineExceeded", f"the job was active for more than {deadline} s")

    if queued:
        started = False
    elif job.spec.learner.command is None:
        # The last report of a learner that was stopped says nothing about the next one.
        started = report is not None and report.started and not update.was_stopped(wanted[0].name)
    else:
        up = [c.role for c in wanted if update.state_of(c.name) in (ComponentState.RUNNING, ComponentState.FINISHED)]
        started = Role.LEARNER in up and up.count(Role.ACTOR) >= min(policy.minimal_peers, job.spec.actor.replicas)
    if blocked is None and (stall := describe_stall(report)):
        blocked = BlockedReason("LearnerStalled", stall)
    if started or status.phase is Phase.RUNNING:
        blocked = blocked or BlockedReason("Running", report.note if report else "")
        return _Outcome(Phase.RUNNING, blocked.reason, blocked.message)
    awaited = report.note if report and report.note else f"waiting for the learner and {policy.minimal_peers} actor(s)"
    blocked = blocked or BlockedReason("Starting", awaited)
    if blocked.reason not in WAITING_REASONS and update.now >= max(_startup_deadline(job, status), grace_until):
        message = f"the job did not start within {policy.startup_timeout_seconds:g} s: {blocked.message}"
        return _Outcome(Phase.FAILED, "StartupTimeout", message)
    return _Outcome(Phase.PENDING, blocked.reason, blocked.message)


def _with_outcome(status: Status, outcome: _Outcome, now: float, generation: int | None) -> Status:
    status = status.model_copy(update={"phase": outcome.phase, "reason": outcome.reason, "message": outcome.message})
    if status.finished:
        status = status.model_copy(update={"completion_time": timestamp(now)})
    return with_conditions(status, now, generation)


def _stopped(record: ComponentStatus) -> ComponentStatus:
    if record.state in (ComponentState.FINISHED, ComponentState.FAILED, ComponentState.STOPPED):
        return record
    return record.model_copy(update={"state": ComponentState.STOPPED, "restart_at": None, "pid": None})


def _describe_exit(name: str, last: LastExit) -> str:
    return f"{name} {last.how}" + (f": {last.error}" if last.error else "")


def _with_recent_errors(records: dict[str, ComponentStatus]) -> dict[str, ComponentStatus]:
    exits = {name: record.last_exit for name, record in records.items() if record.last_exit and record.last_exit.error}
    for name in sorted(exits, key=lambda name: exits[name].at)[:-MAX_ERRORS_KEPT]:
        records[name] = records[name].model_copy(update={"last_exit": exits[name].model_copy(update={"error": None})})
    return records
