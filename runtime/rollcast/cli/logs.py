"""`rollcast logs`: prints the log of a component on a cluster."""

import re
import subprocess
import sys
from typing import Annotated

import typer

from rollcast.cli.cluster_options import Context, Name, Namespace, Timeout, kubectl_for
from rollcast.cli.common import EXIT_FAILED
from rollcast.kube.kubectl import JOBS, ClusterError, Json, Kubectl, container_state
from rollcast.spec import labels


def logs(
    name: Name,
    component: Annotated[
        str, typer.Option("--component", "-c", help="The component, such as actor-1 or redis.")
    ] = "learner-0",
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the pod ends.")] = False,
    previous: Annotated[
        bool, typer.Option("--previous", "-p", help="Print the log from before the last restart.")
    ] = False,
    timeout: Timeout = 300,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Print the log of a job's learner, or of another component. Once its pod is gone, the run folder has it."""
    with kubectl_for(namespace, context) as kubectl:
        if (job := kubectl.get(JOBS, name)) is None and kubectl.job_or_sweep(name):
            kubectl.job(name)  # It says that this is a sweep.
        found = kubectl.pods(job) if job else {}
        full_name = (
            component if re.fullmatch(rf"{re.escape(name)}-(redis|[a-z]+-[0-9]+)", component) else f"{name}-{component}"
        )
        if len(pods := found.get(full_name, [])) > previous:
            pod = pods[-1 - previous]
            command = kubectl.command("logs", pod["metadata"]["name"], "-c", _container(pod), f"--follow={follow}")
            if subprocess.call(command):
                raise typer.Exit(EXIT_FAILED)
        elif (kept := _kept_log(kubectl, name, job, full_name, timeout)) is not None:
            sys.stdout.buffer.write(kept)
        else:
            others = ", ".join(sorted(found)[:20]) or "none"
            raise ClusterError(
                f"{component} has no {'earlier ' * previous}pod, and no log in a run folder; "
                f"the components with pods are: {others}"
            )


def _container(pod: Json) -> str:
    """A pod that has not got past installing its code has only the log of that."""
    setups = [
        one for one in pod.get("status", {}).get("initContainerStatuses", ()) if one["name"] == labels.CODE_CONTAINER
    ]
    is_stuck = setups and "waiting" in container_state(pod) and "waiting" not in setups[0]["state"]
    return labels.CODE_CONTAINER if is_stuck else labels.CONTAINER


def _kept_log(kubectl: Kubectl, name: str, job: Json | None, component: str, timeout: float) -> bytes | None:
    from rollcast.kube.fetch import kept_log

    has_run = job is None or job.get("status", {}).get("components", {}).get(component, {}).get("incarnation")
    return kept_log(kubectl, name, job, component, timeout) if has_run else None
