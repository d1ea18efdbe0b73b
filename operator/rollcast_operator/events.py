"""Derives Kubernetes Events, and the restarts that the metrics count, from a change of a job's status."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from rollcast.lifecycle.reports import shorten
from rollcast.lifecycle.status import ComponentState, ExitCause, LastExit, Phase, Status, timestamp
from rollcast.spec import labels
from rollcast_operator.observe import MAX_MESSAGE_LENGTH
from rollcast_operator.settings import Json

MAX_EXIT_EVENTS = 10
"""The most exits that one pass reports. A lost node can end hundreds of actors at once, and the status has them all."""

NORMAL_REASONS = ("Starting", "Running", "Suspended", "Completed")
_OUTCOME = ("phase", "reason", "message", "completionTime", "progress", "reproducible", "reproducibleReason")


@dataclass(frozen=True)
class Event:
    """A Kubernetes Event about a job, as `kubectl describe` shows it."""

    reason: str
    message: str
    warning: bool
    outcome: str = field(default="", repr=False)
    """For the end of a job, how it ended. `submit --watch` reads this if the job's time to live is very short."""

    def manifest(self, job: Json, now: float, occasion: str = "") -> Json:
        """The object to create. Its name is a hash of its text and `occasion`, so creating it twice makes one Event."""
        meta = job["metadata"]
        digest = hashlib.sha256(repr((meta["uid"], self, occasion)).encode()).hexdigest()[:16]
        subject = {key: meta[key] for key in ("name", "namespace", "uid")}
        stamp = timestamp(now)[:19] + "Z"
        annotations = {"annotations": {labels.OUTCOME: self.outcome}} if self.outcome else {}
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": f"{meta['name']}.{digest}", "namespace": meta["namespace"], **annotations},
            "involvedObject": {"apiVersion": job["apiVersion"], "kind": job["kind"], **subject},
            "type": "Warning" if self.warning else "Normal",
            "reason": self.reason,
            "message": shorten(self.message, MAX_MESSAGE_LENGTH),
            "source": {"component": "rollcast-operator"},
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
            "count": 1,
        }


def events_between(old: Status, new: Status) -> Iterator[Event]:
    """The Events for new exits, for a loss of reproducibility, and for a change of phase or reason."""
    for name, last in _new_exits(old, new)[:MAX_EXIT_EVENTS]:
        message = f"{name} {last.how}" + (f": {last.error}" if last.error else "")
        if new.components[name].state is ComponentState.FINISHED:
            yield Event("ComponentFinished", message, warning=False)
        elif last.cause is ExitCause.DISRUPTION:
            yield Event("ComponentDisrupted", message, warning=True)
        else:
            yield Event("ComponentFailed", message, warning=True)
    if old.reproducible and not new.reproducible:
        yield Event("NotReproducible", new.reproducible_reason or "", warning=True)
    if old.autoscale and new.autoscale and old.autoscale.actors != new.autoscale.actors:
        yield Event("Scaled", f"from {old.autoscale.actors} to {new.autoscale.actors} actors", warning=False)
    if (old.phase, old.reason) != (new.phase, new.reason) or not old.conditions:
        warning = new.phase is Phase.FAILED or new.reason not in (*NORMAL_REASONS, "Queued")
        outcome = _outcome(new) if new.finished else ""
        yield Event(new.reason, new.message or f"the job is {new.phase.lower()}", warning, outcome)


def restarts_between(old: Status, new: Status) -> Iterator[tuple[str, ExitCause]]:
    """The role and the cause of each new exit after which the component is started again."""
    for name, last in _new_exits(old, new):
        record = new.components[name]
        if last.cause and (record.active or record.state is ComponentState.WAITING):
            yield name.split("-")[-2], last.cause


def _outcome(status: Status) -> str:
    return json.dumps({name: value for name, value in status.document().items() if name in _OUTCOME})


def _new_exits(old: Status, new: Status) -> list[tuple[str, LastExit]]:
    known = {name: record.last_exit.incarnation for name, record in old.components.items() if record.last_exit}
    exits = [(name, record.last_exit) for name, record in new.components.items() if record.last_exit]
    return [(name, last) for name, last in exits if last.incarnation != known.get(name)]
