"""The operator's one decision: (job, its pods, now) -> the next status, and what makes the cluster match it."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count
from typing import cast

from rollcast.lifecycle.components import Component, Role, components
from rollcast.lifecycle.exits import Exit
from rollcast.lifecycle.reports import Report
from rollcast.lifecycle.status import Phase, State, seconds_of
from rollcast.lifecycle.supervision import BlockedReason, Observation, advance, next_deadline
from rollcast.spec import labels
from rollcast.spec.cluster_status import ClusterStatus
from rollcast_operator.jobs import REDIS, StoredJob
from rollcast_operator.manifests.layers import spec_hash
from rollcast_operator.manifests.pods import reader_pod
from rollcast_operator.observe import Pod
from rollcast_operator.settings import Settings

# A node can reject pods as fast as we replace them, and no backoff counts those.
REJECTION_PAUSE_SECONDS = 3


@dataclass(frozen=True)
class Plan:
    status: ClusterStatus
    """To be saved before any of the rest is done."""
    report: Report | None
    start_redis: int | None
    """The incarnation to create."""
    start: list[tuple[Component, int]]
    delete: list[Pod]
    halt: list[Pod]
    """Pods that are kept for their logs, but whose sidecars still run."""
    redis: Pod | None
    wake_at: float | None


def plan(
    job: StoredJob,
    pods: Sequence[Pod],
    now: float,
    settings: Settings,
    *,
    report: Report | None = None,
    refusal: BlockedReason | None = None,
    doubt: BlockedReason | None = None,
    grace_until: float = 0,
    occupied: Collection[str] = (),
) -> Plan:
    """`pods` are all that the job owns, and `report` is from Redis.

    `refusal` is what stopped the last pass. `doubt` is shown only if neither that nor a pod explains more.
    `occupied` names the pods of an earlier job of this name that are still terminating, as on a dead node.
    """
    wanted = components(job.model)
    hashes = {role: spec_hash(job, role) for role in (*Role, REDIS)}
    by_name = {pod.name: pod for pod in pods}
    current = {
        name: by_name[f"{name}-{record.incarnation}"]
        for name, record in job.status.components.items()
        if f"{name}-{record.incarnation}" in by_name
    }
    redis_pods = [pod for pod in pods if pod.role == REDIS]
    usable = [pod for pod in redis_pods if _resting(pod, now) or not (pod.deleting or pod.over or _stale(pod, hashes))]
    redis = max(usable, key=lambda pod: pod.incarnation, default=None)
    needed = [pod for pod in (redis, *(current.get(component.name) for component in wanted)) if pod]

    learner = current.get(wanted[0].name)
    report = learner.report if learner and learner.report else report
    blocked = refusal or next((pod.blocked for pod in needed if pod.blocked and not pod.exit), doubt)
    observations = {name: _observation(job, pod, hashes, now) for name, pod in current.items()}
    advanced = advance(
        job.model,
        job.status,
        observations,
        now,
        report=report,
        blocked=blocked,
        generation=job.generation,
        grace_until=grace_until,
    )
    records = {
        name: record.model_copy(update={"incarnation": _first_free(name, record.incarnation, occupied)})
        for name, record in advanced.components.items()
        if occupied and record.state is State.STARTING
    }
    advanced = advanced.model_copy(update={"components": advanced.components | records})
    status = _with_cluster_fields(job, cast(ClusterStatus, advanced), wanted, settings)

    live = status.phase in (Phase.PENDING, Phase.RUNNING)
    active = {f"{name}-{record.incarnation}" for name, record in status.components.items() if record.active}
    if live and redis:
        active.add(redis.name)
    names = {component.name for component in wanted}
    spare = [pod for pod in pods if pod.name not in active and not pod.deleting]
    logs = [pod for pod in spare if pod.component in names and pod.exit and not pod.exit.disruption]
    latest = {pod.component: pod for pod in sorted(logs, key=lambda pod: pod.incarnation)}
    kept = {pod.name for pod in latest.values() if _keeps_log(job, status, pod)}
    starting = [(c, record.incarnation) for c in wanted if (record := status.components.get(c.name)) and record.active]
    if (record := status.components.get(wanted[0].name)) and record.state is State.WAITING:
        starting = []  # Under a tight quota, an actor would take the learner's place.
    next_redis = _first_free(f"{job.name}-{REDIS}", 1 + max((p.incarnation for p in redis_pods), default=0), occupied)
    needs_redis = live and not redis and not job.external_redis
    wakes = [pod.created + REJECTION_PAUSE_SECONDS for pod in needed if _resting(pod, now)]
    return Plan(
        status=status,
        report=report,
        start_redis=next_redis if needs_redis else None,
        start=[(component, number) for component, number in starting if f"{component.name}-{number}" not in by_name],
        delete=[pod for pod in spare if pod.name not in kept],
        halt=[pod for pod in spare if pod.name in kept and not pod.over and pod.sidecars and pod.deadline != 1],
        redis=redis if live else None,
        wake_at=min(filter(None, [*wakes, next_deadline(job.model, status, grace_until)]), default=None),
    )


def expiry(status: ClusterStatus, ttl_seconds: int | None) -> float | None:
    """When a job is to be deleted."""
    if ttl_seconds is None or status.completion_time is None:
        return None
    return seconds_of(status.completion_time) + ttl_seconds


def _first_free(component: str, incarnation: int, occupied: Collection[str]) -> int:
    return next(number for number in count(incarnation) if f"{component}-{number}" not in occupied)


def _resting(pod: Pod, now: float) -> bool:
    return pod.over and not pod.started and not pod.deleting and 0 <= now - pod.created < REJECTION_PAUSE_SECONDS


def _stale(pod: Pod, hashes: dict[str, str]) -> bool:
    """It has not started, and the job has changed since it was made, as when a mistyped image is corrected."""
    return not pod.started and pod.spec_hash != hashes.get(pod.role)


def _observation(job: StoredJob, pod: Pod, hashes: dict[str, str], now: float) -> Observation:
    if _resting(pod, now):
        return Observation(running=False)
    # Without rejoin, a replacement would fail the job.
    if not pod.exit and _stale(pod, hashes) and job.model.spec.fault_tolerance.enable_rejoin:
        return Observation(exit=Exit(disruption="the job changed before it started"))
    return Observation(running=pod.started, exit=pod.exit)


def _keeps_log(job: StoredJob, status: ClusterStatus, pod: Pod) -> bool:
    """`pod` is its component's latest that ended by itself."""
    spec = job.model.spec
    if status.phase is Phase.SUSPENDED or (status.finished and spec.clean_pod_policy == "All"):
        return False
    return not spec.fault_tolerance.remove_failed_containers or bool(pod.exit and pod.exit.succeeded)


def _with_cluster_fields(
    job: StoredJob, status: ClusterStatus, wanted: list[Component], settings: Settings
) -> ClusterStatus:
    actors = [status.components[c.name] for c in wanted if c.role is Role.ACTOR and c.name in status.components]
    # `kubectl get` prints every digit.
    figures = {name: float(f"{value:.6g}") for name, value in status.progress if isinstance(value, float)}
    reader = json.dumps(reader_pod(job, settings), separators=(",", ":"), sort_keys=True) if job.run_folder else None
    fields = {
        "observed_generation": job.generation,
        "actors": sum(record.active for record in actors),
        "ready_actors": sum(record.state is State.RUNNING for record in actors),
        "selector": f"{labels.JOB_UID}={job.uid},{labels.ROLE}={Role.ACTOR}",
        "storage": job.run_folder,
        "reader_pod": reader,
        "progress": status.progress.model_copy(update=figures),
    }
    return status.model_copy(update=fields)
