"""`rollcast logs`: prints the log of a component on a cluster."""

import subprocess
from typing import Annotated

import typer

from rollcast.cli.cluster_options import Context, Name, Namespace, kubectl_for
from rollcast.cli.common import EXIT_FAILED
from rollcast.kube.kubectl import ClusterError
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
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Print the log of a job's learner, or of another component."""
    with kubectl_for(namespace, context) as kubectl:
        found = kubectl.pods(kubectl.job(name))
        pods = found.get(f"{name}-{component}") or found.get(component) or []
        if len(pods) <= previous:
            others = ", ".join(sorted(found)[:20]) or "none"
            raise ClusterError(f"{component} has no {'earlier ' * previous}pod; the components with pods are: {others}")
        pod = pods[-1 - previous]["metadata"]["name"]
        if subprocess.call(kubectl.command("logs", pod, "-c", labels.CONTAINER, f"--follow={follow}")):
            raise typer.Exit(EXIT_FAILED)
