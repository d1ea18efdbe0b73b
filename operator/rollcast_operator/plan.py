"""Decides a job's next status, and which pods to create and delete. It is a pure function of the job, pods and time."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import cast

from rollcast.lifecycle.autoscaling import autoscale
from rollcast.lifecycle.components import Component, Role, components
from rollcast.lifecycle.exits import Exit
from rollcast.lifecycle.reports import Report, shorten
from rollcast.lifecycle.status import ComponentState, Phase, seconds_of
from rollcast.lifecycle.supervision import NEVER_FITS, BlockedReason, ObservedState, advance, next_deadline
from rollcast.spec import labels
from rollcast.spec.cluster_status import ClusterStatus, QueueStatus
from rollcast_operator.edits import learners_to_restart, with_up_to_date
from rollcast_operator.images import choose_default_image
from rollcast_operator.jobs import REDIS, StoredJob, active_pod_names
from rollcast_operator.manifests.layers import spec_hash
from rollcast_operator.manifests.pods import reader_pod
from rollcast_operator.observe import MAX_MESSAGE_LENGTH, Pod
from rollcast_operator.queueing.admission import POD_OVER_QUOTA, Admission, Grant, admit
from rollcast_operator.queueing.members import live_pods, members_of
from rollcast_operator.settings import Settings

# A node can reject pods as fast as we replace them, and the restart backoff does not count rejections.
REJECTION_PAUSE_SECONDS = 3
_ISTIO_WARNING = (
    "the job's pods have Istio's sidecar. They dial each other's addresses, which strict mTLS blocks. If the job does "
    'not start, give it the label sidecar.istio.io/inject: "false" and submit it again'
)


@dataclass(frozen=True)
class Plan:
    """What one pass over a job should do."""

    status: ClusterStatus
    """The job's next status. It must be saved before anything else here is done."""
    job: StoredJob
    """The job that was read, with its default image pinned. New pods are made from this."""
    start_redis: int | None
    """The incarnation of the Redis pod to create, if one is needed."""
    start: list[tuple[Component, int]]
    """The components whose pods to create, each with its incarnation."""
    delete: list[Pod]
    """The pods to delete."""
    stop_sidecars: list[Pod]
    """The pods that are kept for their logs, but whose sidecars still run."""
    redis: Pod | None
    """The job's current Redis pod."""
    warnings: list[str]
    """Warnings to record as Events, from the learner's report and from the choice of image."""
    wake_at: float | None
    """When to plan again even if nothing changes, in seconds since the epoch."""


def plan(
    job: StoredJob,
    pods: Sequence[Pod],
    now: float,
    settings: Settings,
    *,
    report: Report | None = None,
    apply_error: BlockedReason | None = None,
    redis_error: BlockedReason | None = None,
    grace_until: float = 0,
    taken_names: Collection[str] = (),
    grant: Grant | None = None,
    success: Report | None = None,
    setup_problem: BlockedReason | None = None,
) -> Plan:
    """Plans one pass over a job.

    Args:
        job: The job, with the status that was last saved.
        pods: Every pod that the job owns.
        now: The time, in seconds since the epoch.
        settings: The chart's settings.
        report: The learner's latest report in Redis.
        apply_error: Why the previous pass could not create something.
        redis_error: Why the operator cannot use Redis. It is shown only if nothing else explains a delay.
        grace_until: The time before which the startup timeout does not fail the job.
        taken_names: The pods of an earlier job of this name that are still terminating, as they do on a dead node.
        grant: What the queue allows the job. By default, that is everything.
        success: What Redis has been told by a learner that succeeded, and whose pod has since been deleted.
        setup_problem: Why a node cannot set one of the pods up, according to its Events.
    """
    image, image_warning = choose_default_image(job, pods, settings.job_defaults.image)
    job = job.with_default_image(image)
    job = job.with_status(autoscale(job.model, job.status, report))
    wanted = components(job.model)
    hashes = {role: spec_hash(job, role) for role in (*Role, REDIS)}

    # Find the current pod of each component, and of Redis.
    by_name = {pod.name: pod for pod in pods}
    current = {
        name: by_name[f"{name}-{record.incarnation}"]
        for name, record in job.status.components.items()
        if f"{name}-{record.incarnation}" in by_name
    }
    redis = _current_redis(pods, hashes, now)
    admission = admit(job, pods, redis, grant or Grant(), apply_error, now, settings.hold_seconds)
    redis = redis if admission.has_redis else None
    restarting = learners_to_restart(job, pods, now)
    withheld = {*admission.withheld, *restarting}
    needed = [pod for pod in (redis, *(current.get(c.name) for c in wanted if c.name not in withheld)) if pod]

    # Work out the next status, by the rules that the local runner uses too.
    learner = current.get(wanted[0].name)
    report = learner.report if learner and learner.report else report
    blocked = _blocked_reason(job, admission, needed, apply_error, setup_problem or redis_error)
    observations = {name: _observation(job, pod, hashes, now) for name, pod in current.items()}
    observations |= {name: ObservedState(exit=Exit(disruption="it has more steps")) for name in restarting}
    record = job.status.components.get(wanted[0].name)
    if success and record and success.incarnation == record.incarnation and not restarting:
        observations[wanted[0].name], report = ObservedState(exit=Exit(code=0)), success
    advanced = advance(
        job.model,
        job.status,
        observations,
        now,
        report=report,
        blocked=blocked,
        generation=job.generation,
        grace_until=grace_until,
        withheld=withheld,
        queued=not admission.queue.admitted,
    )
    status = _skip_taken_names(cast(ClusterStatus, advanced), taken_names)
    status = _with_cluster_fields(job, status, wanted, settings, admission.queue)
    status = with_up_to_date(job, status, pods, hashes, now)

    # Make the pods match that status.
    is_active = status.phase in (Phase.PENDING, Phase.RUNNING)
    needs_redis = is_active and admission.has_redis and not redis and not job.external_redis
    redis = redis if is_active else None
    unwanted = _unwanted_pods(status, pods, redis)
    kept = _kept_for_logs(job, status, wanted, unwanted)
    wake_times = [pod.created + REJECTION_PAUSE_SECONDS for pod in needed if _just_rejected(pod, now)]
    wake_times += [pod.gone_by for pod in pods if pod.gone_by and pod.takes_capacity(now)]
    wake_times += [admission.wake_at] if admission.wake_at and is_active else []
    start = _missing_components(status, wanted, by_name)
    core = {c.name for c in members_of(job, live_pods(job, pods), withheld).core} if start else set()
    istio_warning = _ISTIO_WARNING if any(pod.has_istio_proxy for pod in needed) else None
    return Plan(
        status=status,
        job=job,
        start_redis=_next_redis_incarnation(job, pods, taken_names) if needs_redis else None,
        start=sorted(start, key=lambda pair: pair[0].name not in core),
        delete=[pod for pod in unwanted if pod.name not in kept],
        stop_sidecars=[pod for pod in unwanted if pod.name in kept and _sidecars_run_on(pod)],
        redis=redis,
        warnings=[*filter(None, (image_warning, istio_warning)), *(report.warnings if report else ())],
        wake_at=min(filter(None, [*wake_times, next_deadline(job.model, status, grace_until)]), default=None),
    )


def expiry_time(status: ClusterStatus, ttl_seconds: int | None) -> float | None:
    """When a finished job is to be deleted, or None if it is to be kept."""
    if ttl_seconds is None or status.completion_time is None:
        return None
    return seconds_of(status.completion_time) + ttl_seconds


def _blocked_reason(
    job: StoredJob,
    admission: Admission,
    needed: list[Pod],
    apply_error: BlockedReason | None,
    fallback: BlockedReason | None,
) -> BlockedReason | None:
    """What the status should name. A failure comes before a wait for capacity, since only a failure can time out."""
    if apply_error and apply_error.reason not in (POD_OVER_QUOTA, NEVER_FITS):
        return apply_error
    failure = next((pod.blocked for pod in needed if pod.blocked and not (pod.exit or pod.unplaced)), None)
    invalid = job.invalid and BlockedReason("InvalidSpec", shorten(job.invalid[0], 4 * MAX_MESSAGE_LENGTH))
    return failure or admission.waiting or fallback or invalid or None


def _current_redis(pods: Sequence[Pod], hashes: Mapping[str, str], now: float) -> Pod | None:
    usable = [
        pod
        for pod in pods
        if pod.role == REDIS
        and (_just_rejected(pod, now) or not (pod.deleting or pod.terminated or _is_outdated(pod, hashes)))
    ]
    return max(usable, key=lambda pod: pod.incarnation, default=None)


def _just_rejected(pod: Pod, now: float) -> bool:
    """Whether the pod's node refused it so recently that its replacement should wait."""
    rejected = pod.terminated and not pod.started and not pod.deleting
    return rejected and 0 <= now - pod.created < REJECTION_PAUSE_SECONDS


def _is_outdated(pod: Pod, hashes: Mapping[str, str]) -> bool:
    """Whether the job was edited before the pod started, as when a mistyped image is corrected."""
    return not pod.started and pod.spec_hash != hashes.get(pod.role)


def _observation(job: StoredJob, pod: Pod, hashes: Mapping[str, str], now: float) -> ObservedState:
    if _just_rejected(pod, now):
        return ObservedState(running=False)
    # Without rejoin, replacing the pod would fail the job.
    if not pod.exit and _is_outdated(pod, hashes) and job.model.spec.fault_tolerance.enable_rejoin:
        return ObservedState(exit=Exit(disruption="the job changed before it started"))
    return ObservedState(running=pod.started, exit=pod.exit)


def _skip_taken_names(status: ClusterStatus, taken_names: Collection[str]) -> ClusterStatus:
    """Raises the incarnation of each starting component until no other pod has its name."""
    records = {
        name: record.model_copy(update={"incarnation": _first_free(name, record.incarnation, taken_names)})
        for name, record in status.components.items()
        if taken_names and record.state is ComponentState.STARTING
    }
    return status.model_copy(update={"components": status.components | records})


def _next_redis_incarnation(job: StoredJob, pods: Sequence[Pod], taken_names: Collection[str]) -> int:
    latest = max((pod.incarnation for pod in pods if pod.role == REDIS), default=0)
    return _first_free(f"{job.name}-{REDIS}", latest + 1, taken_names)


def _first_free(component: str, incarnation: int, taken_names: Collection[str]) -> int:
    return next(number for number in count(incarnation) if f"{component}-{number}" not in taken_names)


def _missing_components(
    status: ClusterStatus, wanted: list[Component], pod_names: Collection[str]
) -> list[tuple[Component, int]]:
    """The active components that have no pod yet, each with its incarnation."""
    if (learner := status.components.get(wanted[0].name)) and learner.state is ComponentState.WAITING:
        return []  # Under a tight quota, an actor would take the place of the learner while that waits to restart.
    active = [(c, record.incarnation) for c in wanted if (record := status.components.get(c.name)) and record.active]
    return [(component, number) for component, number in active if f"{component.name}-{number}" not in pod_names]


def _unwanted_pods(status: ClusterStatus, pods: Sequence[Pod], redis: Pod | None) -> list[Pod]:
    """The pods that should not run, apart from those that are already being deleted."""
    active = active_pod_names(status)
    return [pod for pod in pods if pod.name not in active and pod is not redis and not pod.deleting]


def _kept_for_logs(job: StoredJob, status: ClusterStatus, wanted: list[Component], unwanted: list[Pod]) -> set[str]:
    """The names of the pods to keep for their logs: for each component, the latest pod that ended by itself."""
    spec = job.model.spec
    if status.phase is Phase.SUSPENDED or (status.finished and spec.clean_pod_policy == "All"):
        return set()
    names = {component.name for component in wanted}
    ended = [pod for pod in unwanted if pod.component in names and pod.exit and not pod.exit.disruption]
    latest = {pod.component: pod for pod in sorted(ended, key=lambda pod: pod.incarnation)}
    keeps_failed = not spec.fault_tolerance.remove_failed_containers
    return {pod.name for pod in latest.values() if keeps_failed or (pod.exit and pod.exit.succeeded)}


def _sidecars_run_on(pod: Pod) -> bool:
    """Whether a pod whose program has ended still has sidecars that `apply.stop_pods` has not told to stop."""
    return pod.has_sidecars and not pod.terminated and pod.active_deadline_seconds != 1


def _with_cluster_fields(
    job: StoredJob, status: ClusterStatus, wanted: list[Component], settings: Settings, queue: QueueStatus
) -> ClusterStatus:
    if status.finished:
        queue = QueueStatus(priority=queue.priority, workloads=queue.workloads)
    actors = [status.components[c.name] for c in wanted if c.role is Role.ACTOR and c.name in status.components]
    # `kubectl get` prints every digit. It does not show `metric`, which a sweep needs to be exact.
    shown = {name: value for name, value in status.progress if isinstance(value, float) and name != "metric"}
    rounded = {name: float(f"{value:.6g}") for name, value in shown.items()}
    reader = json.dumps(reader_pod(job, settings), separators=(",", ":"), sort_keys=True) if job.run_folder else None
    fields = {
        "observed_generation": job.generation,
        # A job that was created suspended takes the default of the day on which it first starts.
        "default_image": job.status.default_image if status.components else None,
        "actors": sum(record.active for record in actors),
        "ready_actors": sum(record.state is ComponentState.RUNNING for record in actors),
        "selector": f"{labels.JOB_UID}={job.uid},{labels.ROLE}={Role.ACTOR}",
        "queue": queue,
        "storage": job.run_folder,
        "reader_pod": reader,
        "progress": status.progress.model_copy(update=rounded),
    }
    return status.model_copy(update=fields)
