"""What the commands for a cluster share: their options, and the handling of kubectl's errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Annotated

import typer

from rollcast.cli.common import EXIT_FAILED, fail
from rollcast.kube.kubectl import ClusterError, Json, Kubectl
from rollcast.launcher.console import warn
from rollcast.spec.problems import JobError

if TYPE_CHECKING:
    from rollcast.spec.sweep import TrainingSweep
    from rollcast.spec.sweep_status import SweepStatus

Name = Annotated[str, typer.Argument(metavar="NAME", help="The name of the job or the sweep.", show_default=False)]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="The namespace to use instead of the context's.")
]
Context = Annotated[
    str | None, typer.Option("--context", help="The kubeconfig context to use instead of the current one.")
]
Timeout = Annotated[int, typer.Option(min=1, help="The seconds to wait for the pod that opens the job's volume.")]
Watch = Annotated[bool, typer.Option("--watch", "-w", help="Show its progress until it ends.")]


@contextmanager
def kubectl_for(namespace: str | None, context: str | None) -> Iterator[Kubectl]:
    """Yields a `Kubectl`, and ends the command with the text of any `ClusterError`."""
    try:
        yield Kubectl(namespace, context, cache(warn))  # `fetch --follow` would repeat its warnings.
    except ClusterError as error:
        fail(str(error), EXIT_FAILED)


def read_sweep(document: Json) -> "tuple[TrainingSweep | None, SweepStatus]":
    """Returns a sweep from the API server, or None if it is not valid, and its status."""
    from rollcast.spec.sweep_status import SweepStatus
    from rollcast.sweeps.validation import parse_sweep

    status = SweepStatus.model_validate(document["status"])
    try:
        return parse_sweep(document | {"metadata": {"name": document["metadata"]["name"]}}), status
    except JobError:
        return None, status
