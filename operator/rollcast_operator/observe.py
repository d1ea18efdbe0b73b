"""Reads a pod from the API server into the terms of the lifecycle rules: whether it runs, and how it ended."""

import re
from dataclasses import dataclass

from rollcast.lifecycle.exits import Exit, last_lines
from rollcast.lifecycle.reports import Report, decode_report, shorten
from rollcast.lifecycle.status import seconds_of
from rollcast.lifecycle.supervision import BlockedReason
from rollcast.spec import labels
from rollcast_operator.manifests.layers import SPEC_HASH, main_container
from rollcast_operator.settings import Json

MAX_MESSAGE_LENGTH = 1000

_STARTING_REASONS = ("ContainerCreating", "PodInitializing")
_IMAGE_REASONS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable")
# What the kubelet reports for a container that it lost, as when its node rebooted.
_LOST_REASONS = ("ContainerStatusUnknown", "Unknown")


@dataclass(frozen=True)
class Pod:
    """What the operator needs to know about one of a job's pods."""

    name: str
    uid: str
    role: str
    component: str
    incarnation: int
    spec_hash: str
    """The hash of the role's spec at the time when the pod was made."""
    image: str
    """The image of the `rollcast` container, as admission webhooks left it."""
    created: float
    address: str | None
    deleting: bool
    terminated: bool
    """Whether every container has ended and will not be restarted."""
    has_sidecars: bool
    active_deadline_seconds: int | None
    started: bool
    """Whether the `rollcast` container has started. It may have ended since."""
    exit: Exit | None
    """How the component ended, or None if it has not."""
    report: Report | None
    """The report in the container's termination message."""
    blocked: BlockedReason | None
    """Why the pod cannot start."""


def observe(document: Json) -> Pod:
    """Summarizes a pod as the API server returns it."""
    meta, status = document["metadata"], document.get("status", {})
    main: Json = next((c for c in status.get("containerStatuses", ()) if c["name"] == labels.CONTAINER), {})
    state = main.get("state", {})
    ended = state.get("terminated")
    report = decode_report(ended.get("message")) if ended else None
    number = meta["labels"].get(labels.INCARNATION, "")
    return Pod(
        name=meta["name"],
        uid=meta["uid"],
        role=meta["labels"].get(labels.ROLE, ""),
        component=meta["labels"].get(labels.COMPONENT, ""),
        incarnation=int(number) if number.isdecimal() else 0,
        spec_hash=meta.get("annotations", {}).get(SPEC_HASH, ""),
        image=main_container(document["spec"]).get("image", ""),
        created=seconds_of(meta["creationTimestamp"]),
        address=status.get("podIP"),
        deleting="deletionTimestamp" in meta,
        terminated=status.get("phase") in ("Succeeded", "Failed"),
        has_sidecars=len(document["spec"]["containers"]) > 1,
        active_deadline_seconds=document["spec"].get("activeDeadlineSeconds"),
        started="running" in state or ended is not None,
        exit=_exit(document, ended, report),
        report=report,
        blocked=_blocked_reason(meta["name"], status),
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
    if condition := _condition(status, "DisruptionTarget", "True"):
        return str(condition.get("reason", "DisruptionTarget"))
    if "deletionTimestamp" in document["metadata"]:
        return "deleted"
    if not reason and (not ended or ended.get("reason") in _LOST_REASONS):
        return "lost by its node"
    return None


def _blocked_reason(name: str, status: Json) -> BlockedReason | None:
    def blocked(reason: str, message: str) -> BlockedReason:
        return BlockedReason(reason, shorten(f"pod {name}: {message}", MAX_MESSAGE_LENGTH))

    if condition := _condition(status, "PodScheduled", "False"):
        message = condition.get("message", "")
        about_claim = re.search("persistent ?volume|volumebinding", message.lower())
        return blocked("UnboundClaim" if about_claim else condition.get("reason", "Unschedulable"), message)
    for container in [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]:
        waiting = container.get("state", {}).get("waiting", {})
        reason = waiting.get("reason")
        if reason and reason not in _STARTING_REASONS:
            # The kubelet alternates between two reasons for a failed pull.
            return blocked("ImagePullFailed" if reason in _IMAGE_REASONS else reason, waiting.get("message", reason))
    return None


def _condition(status: Json, kind: str, value: str) -> Json | None:
    return next((c for c in status.get("conditions", ()) if (c["type"], c["status"]) == (kind, value)), None)
