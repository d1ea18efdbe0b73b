"""`rollcast status`: shows the state of a job or a sweep on a cluster."""

import json
from collections.abc import Iterator
from textwrap import indent
from typing import Annotated

import typer

from rollcast.cli.cluster_options import Context, Name, Namespace, kubectl_for, read_sweep
from rollcast.kube.kubectl import ClusterError, Json
from rollcast.launcher.console import printable
from rollcast.spec.cluster_status import ClusterStatus
from rollcast.spec.loader import SWEEP_KIND

MAX_EXITS_SHOWN, MAX_TRIALS_SHOWN = 10, 20


def status(
    name: Name,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole status as JSON.")] = False,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Show the phase, progress and failures of a job or a sweep."""
    with kubectl_for(namespace, context) as kubectl:
        if (job := kubectl.job_or_sweep(name)) is None:
            raise ClusterError(kubectl.describe_missing(name))
    if as_json:
        print(json.dumps(job.get("status", {}), indent=2))
    else:
        lines = _sweep_lines(job) if job["kind"] == SWEEP_KIND else _status_lines(job)
        print(printable("\n".join(lines)))


def _sweep_lines(document: Json) -> Iterator[str]:
    from rich.console import Console

    from rollcast.launcher.sweep_table import trial_table

    name = document["metadata"]["name"]
    if "status" not in document:
        yield f"{name}: no operator has seen this sweep yet"
        return
    sweep, state = read_sweep(document)
    yield f"{name}: {state.phase}" + (f" ({state.reason})" if state.reason != state.phase else "")
    if state.message:
        yield indent(state.message, "  ")
    yield f"trials        {state.running} running, {state.ended} ended, of which {state.failed} failed"
    yield f"reproducible  {'yes' if state.reproducible else f'no: {state.reproducible_reason}'}"
    if state.storage:
        yield f"folder        {state.storage.folder} on the claim {state.storage.claim_name}"
    if sweep and state.trials:
        with (console := Console(color_system=None)).capture() as table:
            console.print(trial_table(sweep, state.trials, MAX_TRIALS_SHOWN))
        yield f"\n{table.get().rstrip()}"
    for trial in [trial for trial in state.trials if trial.message][-MAX_EXITS_SHOWN:]:
        yield f"{trial.name} failed: {trial.message}"


def _status_lines(job: Json) -> Iterator[str]:
    name = job["metadata"]["name"]
    if "status" not in job:
        yield f"{name}: no operator has seen this job yet"
        return
    state = ClusterStatus.model_validate(job["status"])
    yield f"{name}: {state.phase}" + (f" ({state.reason})" if state.reason != state.phase else "")
    if state.message:
        yield indent(state.message, "  ")
    actors = f"{state.autoscale.actors} (autoscaled)" if state.autoscale else job["spec"]["actor"]["replicas"]
    withheld = f"; {state.queue.withheld} wait for spare capacity" if state.queue and state.queue.withheld else ""
    yield f"actors        {state.ready_actors} of {actors} ready{withheld}"
    for condition in state.conditions:
        if (condition.type, condition.status) == ("UpToDate", "False"):
            yield f"up to date    no: {condition.message}"
    if training := job["spec"].get("training"):
        progress = state.progress
        yield f"steps         {progress.steps:,} of {training['steps']:,}, {progress.steps_per_second:,.0f} a second"
        returns = {"training": progress.mean_return, "evaluation": progress.eval_return}
        known = [f"{value:g} in {kind}" for kind, value in returns.items() if value is not None]
        yield f"return        {', '.join(known) or 'none yet'}"
        yield f"reproducible  {'yes' if state.reproducible else f'no: {state.reproducible_reason}'}"
    if state.storage:
        yield f"run folder    {state.storage.folder} on the claim {state.storage.claim_name}"
    elif url := job["spec"].get("storage", {}).get("url"):
        yield f"run folder    {url}"
    yield f"restarts      {sum(state.restarts.values())}"
    exits = [(record.last_exit, component) for component, record in state.components.items() if record.last_exit]
    for last, component in sorted(exits, key=lambda pair: pair[0].at)[-MAX_EXITS_SHOWN:]:
        yield f"{last.at[:19]}Z  {component} {last.how}"
        if last.error and last.error not in state.message:
            yield indent(last.error, "  ")
