"""`rollcast list`: shows the jobs and sweeps on a cluster."""

import json
import time
from typing import Annotated

import typer

from rollcast.cli.cluster_options import Context, Namespace, kubectl_for
from rollcast.kube.kubectl import Json
from rollcast.launcher.console import format_metric
from rollcast.lifecycle.status import seconds_of
from rollcast.spec.loader import SWEEP_KIND

_HEADER = ("NAMESPACE", "NAME", "PHASE", "PROGRESS", "ACTORS", "RETURN", "AGE")


def list_jobs(
    everywhere: Annotated[bool, typer.Option("--all-namespaces", "-A", help="List those of every namespace.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each one's name and status as JSON.")] = False,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """List the jobs and sweeps on the cluster, oldest first."""
    with kubectl_for(namespace, context) as kubectl:
        found = kubectl.jobs_and_sweeps(everywhere=everywhere)
    found.sort(key=lambda one: (one["metadata"]["creationTimestamp"], one["metadata"]["name"]))
    if as_json:
        names = [{"kind": one["kind"], **{key: one["metadata"][key] for key in ("namespace", "name")}} for one in found]
        print(
            json.dumps(
                [name | {"status": one.get("status", {})} for name, one in zip(names, found, strict=True)], indent=2
            )
        )
    elif not found:
        print("There are no jobs.")
    else:
        rows = [row[0 if everywhere else 1 :] for row in (_HEADER, *map(_row, found))]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _row(document: Json) -> tuple[str, ...]:
    meta, spec, status = document["metadata"], document["spec"], document.get("status", {})
    phase, reason = status.get("phase", "Unseen"), status.get("reason")
    reason = f"{reason}: {cause}" if (cause := status.get("queue", {}).get("cause")) and reason == "Queued" else reason
    state = phase if reason in (None, phase, "Completed") else f"{phase} ({reason})"
    if document["kind"] == SWEEP_KIND:
        name, score = f"sweep/{meta['name']}", status.get("best", {}).get("meanScore")
        done, actors = f"{status.get('ended', 0):,} trials ended", "-"
    else:
        name, progress = meta["name"], status.get("progress", {})
        score = progress.get("evalReturn", progress.get("meanReturn"))
        done = f"{progress.get('steps', 0):,}/{spec['training']['steps']:,}" if "training" in spec else "-"
        actors = (
            f"{status.get('readyActors', 0)}/{status.get('autoscale', {}).get('actors', spec['actor']['replicas'])}"
        )
    age = max(time.time() - seconds_of(meta["creationTimestamp"]), 0)
    size, unit = next(
        (size, unit) for size, unit in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")) if age >= 2 * size or size == 1
    )
    return (
        meta["namespace"],
        name,
        state,
        done,
        actors,
        "-" if score is None else format_metric(score),
        f"{age // size:.0f}{unit}",
    )
