"""What a pod's status says, in the terms of the lifecycle rules."""

import re
from dataclasses import dataclass

from rollcast.lifecycle.exits import Exit, last_lines
from rollcast.lifecycle.reports import Report, decode_report, shorten
from rollcast.lifecycle.status import seconds_of
from rollcast.lifecycle.supervision import BlockedReason
from rollcast.spec import labels
from rollcast_operator.manifests.layers import SPEC_HASH
from rollcast_operator.settings import Json

MAX_MESSAGE = 1000

_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")
_IMAGE_REASONS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable")
# What the kubelet reports for a container that it lost, as when its node rebooted.
_LOST_REASONS = ("ContainerStatusUnknown", "Unknown")


@dataclass(frozen=True)
class Pod:
    name: str
    uid: str
    role: str
    component: str
    incarnation: int
    spec_hash: str
    created: float
    address: str | None
    deleting: bool
    over: bool
    """Every container has ended, for good."""
    sidecars: bool
    deadline: int | None
    started: bool
    """Its program has run, whether or not it still does."""
    exit: Exit | None
    report: Report | None
    blocked: BlockedReason | None


def observe(document: Json) -> Pod:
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
        created=seconds_of(meta["creationTimestamp"]),
        address=status.get("podIP"),
        deleting="deletionTimestamp" in meta,
        over=status.get("phase") in ("Succeeded", "Failed"),
        sidecars=len(document["spec"]["containers"]) > 1,
        deadline=document["spec"].get("activeDeadlineSeconds"),
        started="running" in state or ended is not None,
        exit=_exit(document, ended, report),
        report=report,
        blocked=_blocked_reason(meta["name"], status),
    )


def _exit(document: Json, ended: Json | None, report: Report | None) -> Exit | None:
    """Only our container counts: a sidecar may run on."""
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
    # A pod's own deadline is the user's verdict on the program. Any other reason is the kubelet's doing.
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
        return BlockedReason(reason, shorten(f"pod {name}: {message}", MAX_MESSAGE))

    if condition := _condition(status, "PodScheduled", "False"):
        message = condition.get("message", "")
        about_claim = re.search("persistent ?volume|volumebinding", message.lower())
        return blocked("UnboundClaim" if about_claim else condition.get("reason", "Unschedulable"), message)
    for container in [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]:
        waiting = container.get("state", {}).get("waiting", {})
        reason = waiting.get("reason")
        if reason and reason not in _ON_ITS_WAY:
            # The kubelet alternates between two words for a failed pull.
            return blocked("ImagePullFailed" if reason in _IMAGE_REASONS else reason, waiting.get("message", reason))
    return None


def _condition(status: Json, kind: str, value: str) -> Json | None:
    return next((c for c in status.get("conditions", ()) if (c["type"], c["status"]) == (kind, value)), None)
