"""The Workloads through which Kueue admits a job: one for its core, and one of lower priority for each spare pod."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rollcast.lifecycle.components import Role
from rollcast.lifecycle.reports import shorten
from rollcast.lifecycle.status import timestamp
from rollcast.spec import labels
from rollcast_operator.jobs import REDIS, StoredJob
from rollcast_operator.manifests.layers import scheduling_spec, short_hash, spec_of_role
from rollcast_operator.observe import MAX_MESSAGE_LENGTH, Pod, find_condition
from rollcast_operator.queueing.members import core_actors, members_of
from rollcast_operator.settings import Json

API_VERSION = "kueue.x-k8s.io/v1beta2"
SPARE_PRIORITY_DROP = 2**30
"""It is above the highest priority that a user can have, so any job's core outranks every spare pod."""

_HASH = "rollcast.dev/workload-hash"
_REQUEUED_AT_ONCE = ("Preempted", "NodeFailures")


@dataclass(frozen=True)
class WantedWorkload:
    """A Workload that the job should have."""

    name: str
    roles: Mapping[str, str]
    """The role of each component that it covers, by the component's name."""
    digest: str
    """A hash of all that cannot change once Kueue has admitted it."""
    is_core: bool


@dataclass(frozen=True)
class WorkloadChanges:
    """What to do to a job's Workloads."""

    create: list[WantedWorkload] = field(default_factory=list)
    update_status: list[Json] = field(default_factory=list)
    delete: list[Json] = field(default_factory=list)


def wanted_workloads(job: StoredJob) -> list[WantedWorkload]:
    """The Workloads of a job with the queue label, with that of its core first."""
    members = members_of(job, {})
    core: dict[str, str] = {} if job.external_redis else {f"{job.name}-{REDIS}": REDIS}
    core |= {component.name: component.role for component in members.core}
    digests = {role: _digest(job, [role]) for role in Role}
    spare = [
        WantedWorkload(f"{job.group}-{c.role}-{c.index}", {c.name: c.role}, digests[c.role], is_core=False)
        for c in members.spare
    ]
    return [WantedWorkload(f"{job.group}-core", core, _digest(job, list(core.values())), is_core=True), *spare]


def verdict(job: StoredJob, workloads: Mapping[str, Json] | None) -> tuple[str | None, frozenset[str]]:
    """Returns why the job's core may not run, if it may not, and the spare components that may not."""
    if workloads is None:
        return f"the job has the label {labels.KUEUE_QUEUE}, but the cluster does not serve {API_VERSION}", frozenset()
    core, *spare = wanted_workloads(job)
    barred = [name for one in spare if _why_not_admitted(job, one, workloads.get(one.name)) for name in one.roles]
    return _why_not_admitted(job, core, workloads.get(core.name)), frozenset(barred)


def _why_not_admitted(job: StoredJob, wanted: WantedWorkload, workload: Json | None) -> str | None:
    """Returns None if the Workload's pods may run."""
    subject = f"the Workload {wanted.name} in the queue {job.labels[labels.KUEUE_QUEUE]}"
    if workload and _is_current(wanted, workload):
        if evicted := _condition(workload, "Evicted", "True"):
            return shorten(f"Kueue has evicted {subject}: {evicted['message']}", MAX_MESSAGE_LENGTH)
        if _condition(workload, "Admitted", "True") and workload["spec"].get("active", True):
            return None
        if pending := _condition(workload, "QuotaReserved", "False"):
            return shorten(f"Kueue has not admitted {subject}: {pending['message']}", MAX_MESSAGE_LENGTH)
        checks = workload.get("status", {}).get("admissionChecks", ())
        if check := next((one for one in checks if one["state"] != "Ready"), None):
            why = ": ".join(filter(None, [f"it waits for the admission check {check['name']}", check.get("message")]))
            return shorten(f"Kueue has not admitted {subject}: {why}", MAX_MESSAGE_LENGTH)
    return f"Kueue has not admitted {subject}"


def workload_changes(job: StoredJob, workloads: Mapping[str, Json], pods: Sequence[Pod], now: float) -> WorkloadChanges:
    """Plans the Workloads of a job with its new status. One keeps its quota until its pods are gone."""
    changes, present = WorkloadChanges(), {pod.component for pod in pods if pod.takes_capacity(now)}
    wanted = wanted_workloads(job) if job.uses_kueue and not job.model.spec.suspend else []
    if job.status.finished:
        wanted = []
    elif wanted and _why_not_admitted(job, wanted[0], workloads.get(wanted[0].name)):
        wanted = wanted[:1]
    running = {pod.component for pod in pods if pod.started and not pod.exit}
    for one in wanted:
        if (workload := workloads.get(one.name)) is None:
            changes.create.append(one)
        elif not _is_current(one, workload):
            changes.delete.extend([workload] if present.isdisjoint(one.roles) else [])
        elif (status := _next_status(workload, one.roles, present, running, now)) != workload.get("status", {}):
            changes.update_status.append(workload | {"status": status})

    names, covered = {one.name for one in wanted}, {name for one in wanted for name in one.roles}
    for name, workload in workloads.items():
        part = name.removeprefix(f"{job.group}-")
        is_used = bool(present) if part == "core" else f"{job.name}-{part}" in present - covered
        if name in names or (is_used and job.uses_kueue):
            continue
        if part != "core" or not job.status.finished:
            changes.delete.append(workload)
        elif not _condition(workload, "Finished", "True"):
            message = shorten(job.status.message, MAX_MESSAGE_LENGTH)
            status = _with_condition(workload.get("status", {}), "Finished", True, job.status.phase, message, now)
            changes.update_status.append(workload | {"status": status})
    return changes


def flavor_names(workload: Json) -> set[str]:
    """The ResourceFlavors that an admitted Workload has been given."""
    assignments = workload["status"].get("admission", {}).get("podSetAssignments", ())
    return {name for assignment in assignments for name in assignment.get("flavors", {}).values()}


def placement(workload: Json, role: str, flavors: Mapping[str, Json]) -> Json:
    """The layer that puts a pod on the nodes of its flavors, with whatever admission checks have added."""
    status = workload["status"]
    assigned = [one for one in status.get("admission", {}).get("podSetAssignments", ()) if one["name"] == role]
    names = sorted({name for one in assigned for name in one.get("flavors", {}).values()})
    updates = [u for check in status.get("admissionChecks", ()) for u in check.get("podSetUpdates", ())]
    sources = [*(flavors[name].get("spec", {}) for name in names), *(u for u in updates if u["name"] == role)]

    def merged(*fields: str) -> Json:
        return {key: value for source in sources for name in fields for key, value in source.get(name, {}).items()}

    tolerations = [toleration for source in sources for toleration in source.get("tolerations", ())]
    return {
        "metadata": {"labels": merged("labels"), "annotations": merged("annotations")},
        "spec": {"nodeSelector": merged("nodeLabels", "nodeSelector"), "tolerations": tolerations},
    }


def _digest(job: StoredJob, roles: list[str]) -> str:
    """It ignores the chart's defaults and the images, so that a change to those sends no job back to the queue."""
    parts: list[object] = [job.labels.get(labels.KUEUE_QUEUE), job.labels.get(labels.KUEUE_PRIORITY_CLASS)]
    # Actors that have ended leave the core, and that must not count as a change.
    for role in sorted(set(roles) | ({Role.ACTOR} if Role.LEARNER in roles else set())):
        own = spec_of_role(job, role)
        spec = scheduling_spec(own.template.spec or {} if own.template else {})
        containers = [*spec.pop("initContainers", ()), *spec.pop("containers", ())]
        parts += [own.resources, spec, [one["resources"] for one in containers if "resources" in one]]
    parts += [job.model.spec.priority_class_name, core_actors(job) if Role.LEARNER in roles else 1]
    return short_hash(parts)


def _is_current(wanted: WantedWorkload, workload: Json) -> bool:
    meta = workload["metadata"]
    is_over = "deletionTimestamp" in meta or _condition(workload, "Finished", "True")
    return not is_over and meta.get("annotations", {}).get(_HASH) == wanted.digest


def manifest(job: StoredJob, wanted: WantedWorkload, specs: Mapping[str, Json], priority: int) -> Json:
    """The Workload to create. `specs` has the pod spec of each role."""
    counts = Counter(wanted.roles.values())
    spec = {
        "queueName": job.labels[labels.KUEUE_QUEUE],
        "priority": priority if wanted.is_core else max(priority - SPARE_PRIORITY_DROP, -(2**31)),
        "podSets": [{"name": role, "count": n, "template": {"spec": specs[role]}} for role, n in counts.items()],
    }
    metadata = job.metadata(wanted.name) | {"annotations": {_HASH: wanted.digest}}
    return {"apiVersion": API_VERSION, "kind": "Workload", "metadata": metadata, "spec": spec}


def _next_status(workload: Json, covered: Collection[str], present: set[str], running: set[str], now: float) -> Json:
    status: Json = workload.get("status", {})
    if evicted := _condition(workload, "Evicted", "True"):
        if not _condition(workload, "QuotaReserved", "True") or not present.isdisjoint(covered):
            return status
        reason, message = evicted["reason"], evicted["message"]
        status = {name: value for name, value in status.items() if name != "admission"}
        status = _with_condition(status, "QuotaReserved", False, "Pending", message, now)
        status = _with_condition(status, "Admitted", False, "NoReservation", "The workload has no reservation", now)
        status = _with_condition(status, "PodsReady", False, "WaitForStart", "The pods are gone", now)
        # After any other eviction, Kueue sets this itself once its backoff or its stop is over.
        return _with_condition(status, "Requeued", reason in _REQUEUED_AT_ONCE, reason, message, now)
    if not _condition(workload, "Admitted", "True"):
        return status
    was_ready, is_ready = _condition(workload, "PodsReady", "True"), running.issuperset(covered)
    if is_ready and not was_ready:
        return _with_condition(status, "PodsReady", True, "Started", "All pods are running", now)
    if was_ready and not is_ready:
        return _with_condition(status, "PodsReady", False, "WaitForRecovery", "A pod is being replaced", now)
    return status


def _condition(workload: Json, kind: str, value: str) -> Json | None:
    return find_condition(workload.get("status", {}), kind, value)


def _with_condition(status: Json, kind: str, holds: bool, reason: str, message: str, now: float) -> Json:
    new = {"type": kind, "status": str(holds), "reason": reason, "message": message}
    others = [one for one in status.get("conditions", ()) if one["type"] != kind]
    return status | {"conditions": [*others, new | {"lastTransitionTime": timestamp(now)[:19] + "Z"}]}
