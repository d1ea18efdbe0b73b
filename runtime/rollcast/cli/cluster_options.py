"""What the commands for a cluster share: their options, and the handling of kubectl's errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from rollcast.cli.common import EXIT_FAILED, fail
from rollcast.kube.kubectl import ClusterError, Kubectl

Name = Annotated[str, typer.Argument(metavar="NAME", help="The job's name.", show_default=False)]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="The namespace to use instead of the context's.")
]
Context = Annotated[
    str | None, typer.Option("--context", help="The kubeconfig context to use instead of the current one.")
]


@contextmanager
def kubectl_for(namespace: str | None, context: str | None) -> Iterator[Kubectl]:
    """Yields a `Kubectl`, and ends the command with the text of any `ClusterError`."""
    try:
        yield Kubectl(namespace, context)
    except ClusterError as error:
        fail(str(error), EXIT_FAILED)
