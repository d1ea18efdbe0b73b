"""Shows a job on a cluster as `rollcast run` shows a local one."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, suppress

import typer

from rollcast.cli.common import EXIT_FAILED, EXIT_INTERRUPTED, fail
from rollcast.kube.kubectl import JOBS, SWEEPS, ClusterError, Json, Kubectl
from rollcast.launcher.console import describe_progress, printable, warn
from rollcast.launcher.progress import ProgressView
from rollcast.lifecycle.status import Status
from rollcast.spec import labels
from rollcast.spec.loader import SWEEP_KIND

POLL_SECONDS, EVENT_SECONDS = 1, 10
OUTAGE_SECONDS = 120
"""How long the API server may be out of reach before the command gives up."""


def watch_until_done(kubectl: Kubectl, created: Json) -> None:
    """Returns once the job or the sweep has succeeded. A failure or Ctrl-C ends the command with an exit code."""
    name, is_sweep = created["metadata"]["name"], created["kind"] == SWEEP_KIND
    try:
        status = (_watch_sweep if is_sweep else _watch_job)(_versions(kubectl, created), kubectl)
    except KeyboardInterrupt:
        print(f"{name} goes on. To see how far it is: rollcast status {name}")
        raise typer.Exit(EXIT_INTERRUPTED) from None
    if status["phase"] == "Failed":
        logs = "" if is_sweep else f"\nIts log: rollcast logs {name}"
        fail(f"{name} failed ({status['reason']}): {printable(status['message'])}{logs}", EXIT_FAILED)
    outcome = status["message"] if is_sweep else describe_progress(Status.model_validate(status).progress)
    print(f"Succeeded{': ' * bool(outcome)}{printable(outcome)}\nCopy its folder with: rollcast fetch {name}")


def _versions(kubectl: Kubectl, created: Json) -> Iterator[Json]:
    """Yields the object every second, once it has a status, until it has ended."""
    meta, kind, answered_at = created["metadata"], SWEEPS if created["kind"] == SWEEP_KIND else JOBS, time.monotonic()
    ended_before = created.get("status", {}).get("completionTime")
    while True:
        try:
            found, answered_at = kubectl.get(kind, meta["name"]), time.monotonic()
        except ClusterError:
            if time.monotonic() - answered_at > OUTAGE_SECONDS:
                raise
        else:
            if found is None or found["metadata"]["uid"] != meta["uid"]:
                yield created | {"status": _outcome(kubectl, meta, ended_before)}
                return
            ended = found.get("status", {}).get("completionTime")
            if "status" in found and not (ended and ended == ended_before):  # A retry takes a moment to begin.
                yield found
                if ended:
                    return
        time.sleep(POLL_SECONDS)


def _outcome(kubectl: Kubectl, meta: Json, ended_before: str | None) -> Json:
    """How a job ended that is gone, as after `ttlSecondsAfterFinished: 0`. Raises ClusterError if it did not end."""
    notes = (event["metadata"].get("annotations", {}) for event in kubectl.events(f"involvedObject.uid={meta['uid']}"))
    outcomes: list[Json] = [json.loads(one[labels.OUTCOME]) for one in notes if labels.OUTCOME in one]
    if not (outcomes := [one for one in outcomes if one["completionTime"] > (ended_before or "")]):
        raise ClusterError(f"{meta['name']} has been deleted")
    return max(outcomes, key=lambda one: one["completionTime"])


def _watch_job(versions: Iterator[Json], kubectl: Kubectl) -> Json:
    job = next(versions)
    training = job["spec"].get("training") if "command" not in job["spec"]["learner"] else None
    view = ProgressView(_total_steps(training) if training else None, None)
    view.start()
    warned, events_read_at, state = set[str](), time.monotonic(), None
    with closing(view):
        while True:
            status = Status.model_validate(job["status"])
            view.show(status)
            is_drawn = training and status.phase in ("Pending", "Running")
            if state != (state := (status.reason, status.message)) and not (is_drawn or status.finished):
                view.announce(printable(": ".join(filter(None, state))))
            if status.finished or time.monotonic() - events_read_at > EVENT_SECONDS:
                events_read_at = time.monotonic()
                for text in _warnings(kubectl, job):
                    if text not in warned:
                        warned.add(text)
                        view.warn(text)
            if status.finished:
                return dict(job["status"])
            job = next(versions)


def _total_steps(training: Json) -> int:
    round_steps = training["shards"] * training["envsPerShard"] * training["rolloutSteps"]
    return int(-(-training["steps"] // round_steps) * round_steps)


def _watch_sweep(versions: Iterator[Json], _: Kubectl) -> Json:
    shown, status = "", dict[str, object]()
    for sweep in versions:
        status = sweep["status"]
        line = f"{status['phase']}: {status['running']} trial(s) running, {status['ended']} ended"
        if line != shown and "completionTime" not in status:
            print(shown := line, flush=True)
    if not status["reproducible"]:
        warn(f"the sweep is not reproducible: {printable(str(status['reproducibleReason']))}")
    return status


def _warnings(kubectl: Kubectl, job: Json) -> list[str]:
    with suppress(ClusterError):
        events = kubectl.events(f"involvedObject.uid={job['metadata']['uid']},reason=JobWarning")
        return [printable(event["message"]) for event in events]
    return []
