"""`rollcast fetch`: copies a job's run folder from a cluster."""

from pathlib import Path
from typing import Annotated

import typer

from rollcast.cli.cluster_options import Context, Name, Namespace, kubectl_for
from rollcast.cli.common import EXIT_FAILED, fail
from rollcast.kube.fetch import fetch as fetch_folder


def fetch(
    name: Name,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to create.", show_default="runs/NAME")
    ] = None,
    timeout: Annotated[
        int, typer.Option(min=1, help="The seconds to wait for the pod that reads the job's volume.")
    ] = 300,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Copy a job's run folder to this machine. This also works after the job or its pods have been deleted."""
    out = out or Path("runs", name)
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            fail(f"{out} exists and is not an empty folder; remove it, or name another with --out")
        with kubectl_for(namespace, context) as kubectl:
            fetch_folder(kubectl, name, out.resolve(), timeout)
    except OSError as error:
        fail(f"cannot write {out}: {error.strerror}", EXIT_FAILED)
    print(f"copied to {out}: {', '.join(sorted(path.name for path in out.iterdir()))}")
