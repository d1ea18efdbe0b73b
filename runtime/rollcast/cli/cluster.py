"""The commands for jobs on a cluster: submit, status, logs and fetch."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from rollcast.cli.common import EXIT_FAILED, JobFile, Overrides, fail, read_job
from rollcast.kube.fetch import fetch as fetch_folder
from rollcast.kube.kubectl import ClusterError, Json, Kubectl
from rollcast.spec import labels
from rollcast.spec.cluster_status import ClusterStatus
from rollcast.spec.code_files import config_map_of

MAX_EXITS_SHOWN = 10

Name = Annotated[str, typer.Argument(metavar="NAME", help="The job's name.", show_default=False)]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="The namespace, if not the context's.")]
Context = Annotated[str | None, typer.Option("--context", help="The kubeconfig context, if not the current one.")]


def register(app: typer.Typer) -> None:
    for command in (submit, status, logs, fetch):
        app.command(rich_help_panel="On a cluster")(command)


def submit(
    job_file: JobFile, overrides: Overrides = None, namespace: Namespace = None, context: Context = None
) -> None:
    """Check a job and create it on the cluster. In a sweep, --set metadata.name for each job."""
    job = read_job(job_file, overrides)
    with _cluster(namespace, context) as kubectl:
        if config_map := config_map_of(job, job_file):
            kubectl.run("apply", "--filename=-", given=config_map)
        try:
            meta = kubectl.create(job.document())["metadata"]
        except ClusterError as error:
            if "(AlreadyExists)" in str(error):
                fail(f"a job named {job.metadata.name} exists; delete it, or add --set metadata.name=...", EXIT_FAILED)
            raise
    print(f"submitted {meta['name']} in the namespace {meta['namespace']}")


def status(
    name: Name,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole status as JSON.")] = False,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Show a job's phase, progress and failures."""
    with _cluster(namespace, context) as kubectl:
        job = kubectl.job(name)
    if as_json:
        print(json.dumps(job.get("status", {}), indent=2))
    else:
        # What a job's programs wrote must not steer the reader's terminal.
        print("".join(c if c.isprintable() or c == "\n" else " " for c in "\n".join(_summary(job))))


def logs(
    name: Name,
    component: Annotated[str, typer.Option("--component", "-c", help="Such as actor-1, or redis.")] = "learner-0",
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the pod ends.")] = False,
    previous: Annotated[bool, typer.Option("--previous", "-p", help="The incarnation before the latest.")] = False,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Print the log of a job's learner, or of another component."""
    with _cluster(namespace, context) as kubectl:
        found = kubectl.pods(kubectl.job(name))
        pods = found.get(f"{name}-{component}") or found.get(component) or []
        if len(pods) <= previous:
            others = ", ".join(sorted(found)[:20]) or "none"
            raise ClusterError(f"{component} has no {'earlier ' * previous}pod; the components with pods are: {others}")
        pod = pods[-1 - previous]["metadata"]["name"]
        if subprocess.call(kubectl.command("logs", pod, "-c", labels.CONTAINER, f"--follow={follow}")):
            raise typer.Exit(EXIT_FAILED)


def fetch(
    name: Name,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder.", show_default="runs/NAME")] = None,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds to wait for the pod that reads the claim.")] = 300,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Copy a job's run folder here, also after its pods, or the job itself, are gone."""
    out = out or Path("runs", name)
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            fail(f"{out} exists and is not an empty folder; remove it, or name another with --out")
        with _cluster(namespace, context) as kubectl:
            fetch_folder(kubectl, name, out.resolve(), timeout)
    except OSError as error:
        fail(f"cannot write {out}: {error.strerror}", EXIT_FAILED)
    print(f"copied to {out}: {', '.join(sorted(path.name for path in out.iterdir()))}")


@contextmanager
def _cluster(namespace: str | None, context: str | None) -> Iterator[Kubectl]:
    try:
        yield Kubectl(namespace, context)
    except ClusterError as error:
        fail(str(error), EXIT_FAILED)


def _summary(job: Json) -> Iterator[str]:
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
