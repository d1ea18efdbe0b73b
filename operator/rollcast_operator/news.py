"""What a change of status is worth telling: Events for people, and restarts for the metrics."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from rollcast.lifecycle.reports import shorten
from rollcast.lifecycle.status import ExitCause, LastExit, Phase, State, Status, timestamp
from rollcast_operator.observe import MAX_MESSAGE
from rollcast_operator.settings import Json

MAX_EXITS_TOLD = 10
"""In one pass. A lost node can end hundreds of actors at once, and the status has them all."""

_ORDINARY = ("Starting", "Running", "Suspended", "Completed")


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    warning: bool

    def manifest(self, job: Json, now: float, occasion: str = "") -> Json:
        """Its name derives from its text and occasion, so telling it twice makes one Event."""
        meta = job["metadata"]
        digest = hashlib.sha256(repr((meta["uid"], self, occasion)).encode()).hexdigest()[:16]
        subject = {field: meta[field] for field in ("name", "namespace", "uid")}
        stamp = timestamp(now)[:19] + "Z"
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": f"{meta['name']}.{digest}", "namespace": meta["namespace"]},
            "involvedObject": {"apiVersion": job["apiVersion"], "kind": job["kind"], **subject},
            "type": "Warning" if self.warning else "Normal",
            "reason": self.reason,
            "message": shorten(self.message, MAX_MESSAGE),
            "source": {"component": "rollcast-operator"},
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
            "count": 1,
        }


def events(old: Status, new: Status) -> Iterator[Event]:
    for name, last in _new_exits(old, new)[:MAX_EXITS_TOLD]:
        message = f"{name} {last.how}" + (f": {last.error}" if last.error else "")
        if new.components[name].state is State.FINISHED:
            yield Event("ComponentFinished", message, warning=False)
        else:
            yield Event(
                "ComponentDisrupted" if last.cause is ExitCause.DISRUPTION else "ComponentFailed", message, True
            )
    if old.reproducible and not new.reproducible:
        yield Event("NotReproducible", new.reproducible_reason or "", warning=True)
    if (old.phase, old.reason) != (new.phase, new.reason) or not old.conditions:
        warning = new.phase is Phase.FAILED or new.reason not in _ORDINARY
        yield Event(new.reason, new.message or f"the job is {new.phase.lower()}", warning)


def restarts(old: Status, new: Status) -> Iterator[tuple[str, ExitCause]]:
    """The role and cause of each new exit that is followed by another start."""
    for name, last in _new_exits(old, new):
        record = new.components[name]
        if last.cause and (record.active or record.state is State.WAITING):
            yield name.split("-")[-2], last.cause


def _new_exits(old: Status, new: Status) -> list[tuple[str, LastExit]]:
    told = {name: record.last_exit.incarnation for name, record in old.components.items() if record.last_exit}
    exits = [(name, record.last_exit) for name, record in new.components.items() if record.last_exit]
    return [(name, last) for name, last in exits if last.incarnation != told.get(name)]
