"""Reads a pod from the API server into the terms of the lifecycle rules: whether it runs, and how it ended."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pydantic_core

from rollcast.lifecycle.exits import Exit, last_lines
from rollcast.lifecycle.reports import Report, decode_report, shorten
from rollcast.lifecycle.status import seconds_of
from rollcast.lifecycle.supervision import BlockedReason
from rollcast.spec import labels
from rollcast.spec.cluster_status import QueueCause
from rollcast_operator.manifests.layers import JOB_ANNOTATION, SETTINGS_HASH, SPEC_HASH, items_of, main_container
from rollcast_operator.queueing.resources import PodSize
from rollcast_operator.settings import Json

MAX_MESSAGE_LENGTH = 1000

_STARTING_REASONS = ("ContainerCreating", "PodInitializing")
_IMAGE_REASONS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable")
# What the kubelet reports for a container that it lost, as when its node rebooted.
_LOST_REASONS = ("ContainerStatusUnknown", "Unknown")
# How the kubelet words an eviction for the pod's own limit, as opposed to one for its node's.
_OWN_STORAGE_LIMIT = re.compile("ephemeral local storage usage exceeds|exceeded its local ephemeral|Usage of EmptyDir")


@dataclass(frozen=True)
class Unplaced:
    """Why a pod has no place, for a cause that waiting can end."""

    cause: QueueCause
    message: str
    lacking: tuple[str, ...] = ()
    """The resources of which the nodes have too little left. It is empty if freeing pods would not help."""
    will_end: bool = False
    """Whether something is already at work for this very pod, as the owner of a gate or a preemption is."""


@dataclass(frozen=True, slots=True)
class Pod:
    """What the operator needs to know about one of a job's pods."""

    name: str
    uid: str
    role: str
    component: str
    incarnation: int
    spec_hash: str
    """The hash of the role's spec at the time when the pod was made."""
    settings_hash: str | None
    """The hash of the settings that it was given. Release 0.1.0 recorded none."""
    steps: int | None
    """For a learner, the `training.steps` that it was given."""
    size: PodSize
    image: str
    """The image of the `rollcast` container, as admission webhooks left it."""
    created: float
    address: str | None
    has_node: bool
    gone_by: float | None
    """When the grace period of a pod that is being deleted ends."""
    terminated: bool
    """Whether every container has ended and will not be restarted."""
    has_sidecars: bool
    has_istio_proxy: bool
    active_deadline_seconds: int | None
    preparing: bool
    """Whether its node is still setting it up, and has started none of its containers."""
    started: bool
    """Whether the `rollcast` container has started. It may have ended since."""
    exit: Exit | None
    """How the component ended, or None if it has not."""
    report: Report | None
    """The report in the container's termination message."""
    blocked: BlockedReason | None
    """Why the pod cannot start."""
    unplaced: Unplaced | None

    @property
    def deleting(self) -> bool:
        return self.gone_by is not None

    def takes_capacity(self, now: float) -> bool:
        """Whether it counts against a quota. One that outlasts its grace period, as on a lost node, does not."""
        return not self.terminated and (self.gone_by is None or now < self.gone_by)


def observe(document: Json) -> Pod:
    """Summarizes a pod as the API server returns it."""
    meta, status = document["metadata"], document.get("status", {})
    main: Json = next((c for c in status.get("containerStatuses", ()) if c["name"] == labels.CONTAINER), {})
    state = main.get("state", {})
    ended = state.get("terminated")
    report = _report_in(ended.get("message") or "") if ended else None
    spec, annotations, started = document["spec"], meta.get("annotations", {}), "running" in state or ended is not None
    states = [one.get("state", {}) for one in (main, *status.get("initContainerStatuses", ()))]
    blocked = _blocked_reason(meta["name"], status)
    number = meta["labels"].get(labels.INCARNATION, "")
    return Pod(
        name=meta["name"],
        uid=meta["uid"],
        role=meta["labels"].get(labels.ROLE, ""),
        component=meta["labels"].get(labels.COMPONENT, ""),
        incarnation=int(number) if number.isdecimal() else 0,
        spec_hash=annotations.get(SPEC_HASH, ""),
        settings_hash=annotations.get(SETTINGS_HASH),
        steps=_steps_in(annotations.get(JOB_ANNOTATION)),
        size=PodSize.of(spec),
        image=main_container(document["spec"]).get("image", ""),
        created=seconds_of(meta["creationTimestamp"]),
        address=status.get("podIP"),
        has_node=started or bool(spec.get("nodeName") or find_condition(status, "PodScheduled", "True")),
        gone_by=seconds_of(meta["deletionTimestamp"]) if "deletionTimestamp" in meta else None,
        terminated=status.get("phase") in ("Succeeded", "Failed"),
        has_sidecars=len(document["spec"]["containers"]) > 1,
        active_deadline_seconds=document["spec"].get("activeDeadlineSeconds"),
        has_istio_proxy=any(
            c.get("name") == "istio-proxy" for c in [*items_of(spec), *items_of(spec, "initContainers")]
        ),
        preparing=all(one.get("waiting", {}).get("reason") in _STARTING_REASONS for one in states),
        started=started,
        exit=_exit(document, ended, report),
        report=report,
        blocked=blocked,
        unplaced=None if started else _unplaced(document, blocked),
    )


def setup_problem(pod: Pod, events: Sequence[Json]) -> BlockedReason | None:
    """Why a node cannot set a pod up, such as a volume that it cannot mount. Only the pod's Events say so."""

    def time_of(event: Json) -> str:
        return str(event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"])

    since = max((time_of(event) for event in events if event.get("type") != "Warning"), default="")
    warnings = [
        e for e in events if e.get("type") == "Warning" and time_of(e) >= since and e["reason"] != "FailedScheduling"
    ]
    # A volume that cannot be attached also fails to be mounted, which says less.
    worst = max(warnings, key=lambda event: (event["reason"] == "FailedAttachVolume", time_of(event)), default=None)
    if worst is None or not re.fullmatch(r"[A-Za-z]{1,64}", worst["reason"]):
        return None
    return BlockedReason(worst["reason"], shorten(f"pod {pod.name}: {worst.get('message', '')}", MAX_MESSAGE_LENGTH))


def _report_in(message: str) -> Report | None:
    """The kubelet may have cut the message's end off, if a webhook has added containers that we did not count."""
    if (report := decode_report(message)) or not message.startswith('{"incarnation":'):
        return report
    with suppress(ValueError):
        return decode_report(
            json.dumps(
                pydantic_core.from_json(message, allow_partial="trailing-strings"),
                ensure_ascii=False,
                separators=(",", ":"),
            )
        )
    return None


def _steps_in(job_file: str | None) -> int | None:
    with suppress(ValueError, TypeError, KeyError):
        return int(json.loads(job_file)["spec"]["training"]["steps"]) if job_file else None
    return None


def _unplaced(document: Json, blocked: BlockedReason | None) -> Unplaced | None:
    if gates := [gate["name"] for gate in items_of(document["spec"], "schedulingGates")]:
        message = f"pod {document['metadata']['name']} waits for the scheduling gate {', '.join(gates)}"
        return Unplaced(QueueCause.GATE, shorten(message, MAX_MESSAGE_LENGTH), will_end=True)
    if blocked and blocked.reason == "SchedulingGated":
        return Unplaced(QueueCause.GATE, blocked.message, will_end=True)
    if not (blocked and blocked.reason == "Unschedulable"):
        return None
    nodes, _, preemption = blocked.message.partition("preemption:")
    lacking = {*re.findall(r"Insufficient ([-\w./]*\w)", nodes), *["pods"] * ("Too many pods" in nodes)}
    # From Kubernetes 1.34 on, this is what the scheduler says if the pod is larger than every node.
    is_too_large = re.search(r"0/(\d+) nodes are available: \1 Preemption is not helpful", preemption)
    is_preempting = bool(document["status"].get("nominatedNodeName"))
    return Unplaced(
        QueueCause.SCHEDULER, blocked.message, () if is_too_large else tuple(sorted(lacking)), is_preempting
    )


def _exit(document: Json, ended: Json | None, report: Report | None) -> Exit | None:
    """How the `rollcast` container ended. Sidecars do not count, since they may keep running."""
    status = document.get("status", {})
    failed = status.get("phase") == "Failed"
    if not (ended or failed or "deletionTimestamp" in document["metadata"]):
        return None
    prefix = ""
    if ended is None:
        for init in status.get("initContainerStatuses", ()):
            if init.get("state", {}).get("terminated", {}).get("exitCode"):
                ended, prefix = init["state"]["terminated"], f"init container {init['name']}: "
                break
    ended = ended or {}
    times = [seconds_of(stamp) for stamp in (ended.get("startedAt"), ended.get("finishedAt")) if stamp]
    # A container that could not start has 1970 as its start.
    ran = times[1] - times[0] if len(times) == 2 and times[0] > 0 else 0.0
    if status.get("reason") == "Evicted" and _OWN_STORAGE_LIMIT.search(message := status.get("message", "")):
        # It would happen again however long the pod has run, so no healthy time resets its count of failures.
        return Exit(out_of_storage=True, error=last_lines(message))
    if disruption := _disruption(document, ended):
        return Exit(disruption=disruption, ran_seconds=ran)
    error = report.error if report else prefix + last_lines(ended.get("message") or status.get("message", ""))
    code, out_of_memory = ended.get("exitCode", 1), ended.get("reason") == "OOMKilled"
    return Exit(code=code, out_of_memory=out_of_memory and code != 0, ran_seconds=ran, error=error)


def _disruption(document: Json, ended: Json) -> str | None:
    status = document.get("status", {})
    reason: str | None = status.get("reason")
    # A pod's deadline is set by the user, so missing it is a failure. Any other reason comes from the kubelet.
    if reason and reason != "DeadlineExceeded":
        return reason
    if condition := find_condition(status, "DisruptionTarget", "True"):
        return str(condition.get("reason", "DisruptionTarget"))
    if "deletionTimestamp" in document["metadata"]:
        return "deleted"
    if not reason and (not ended or ended.get("reason") in _LOST_REASONS):
        return "lost by its node"
    return None


def _blocked_reason(name: str, status: Json) -> BlockedReason | None:
    def blocked(reason: str, message: str) -> BlockedReason:
        return BlockedReason(reason, shorten(f"pod {name}: {message}", MAX_MESSAGE_LENGTH))

    if condition := find_condition(status, "PodScheduled", "False"):
        message = condition.get("message", "")
        # A bound volume rules some nodes out. If the others are full, the pod only waits for room.
        is_full = re.search("Insufficient |Too many pods", message)
        about_claim = re.search("persistent ?volume|volumebinding", message.lower()) and not is_full
        return blocked("UnboundClaim" if about_claim else condition.get("reason", "Unschedulable"), message)
    for container in [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]:
        waiting = container.get("state", {}).get("waiting", {})
        reason = waiting.get("reason")
        if reason and reason not in _STARTING_REASONS:
            # The kubelet alternates between two reasons for a failed pull.
            return blocked("ImagePullFailed" if reason in _IMAGE_REASONS else reason, waiting.get("message", reason))
    return None


def find_condition(status: Json, kind: str, value: str) -> Json | None:
    """The condition of this type in an object's status, if it has this value."""
    return next((c for c in status.get("conditions", ()) if (c["type"], c["status"]) == (kind, value)), None)
