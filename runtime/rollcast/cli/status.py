"""`rollcast status`: shows the state of a job on a cluster."""

import json
from collections.abc import Iterator
from textwrap import indent
from typing import Annotated

import typer

from rollcast.cli.cluster_options import Context, Name, Namespace, kubectl_for
from rollcast.kube.kubectl import Json
from rollcast.spec.cluster_status import ClusterStatus

MAX_EXITS_SHOWN = 10


def status(
    name: Name,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole status as JSON.")] = False,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Show a job's phase, progress and failures."""
    with kubectl_for(namespace, context) as kubectl:
        job = kubectl.job(name)
    if as_json:
        print(json.dumps(job.get("status", {}), indent=2))
    else:
        # Control characters that a job's programs wrote must not reach the reader's terminal.
        print("".join(c if c.isprintable() or c == "\n" else " " for c in "\n".join(_status_lines(job))))


def _status_lines(job: Json) -> Iterator[str]:
    name = job["metadata"]["name"]
    if "status" not in job:
        yield f"{name}: no operator has seen this job yet"
        return
    state = ClusterStatus.model_validate(job["status"])
    yield f"{name}: {state.phase}" + (f" ({state.reason})" if state.reason != state.phase else "")
    if state.message:
        yield indent(state.message, "  ")
    yield f"actors        {state.ready_actors} of {job['spec']['actor']['replicas']} ready"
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
