"""`rollcast fetch`: copies the folder of a job or a sweep from a cluster."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rollcast.cli.cluster_options import Context, Name, Namespace, kubectl_for, read_sweep
from rollcast.cli.common import EXIT_FAILED, fail
from rollcast.kube.kubectl import Json
from rollcast.spec.loader import SWEEP_KIND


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
    """Copy the folder of a job or a sweep to this machine. This also works after it or its pods have been deleted."""
    from rollcast.kube.fetch import fetch as fetch_job
    from rollcast.kube.fetch import fetch_sweep

    out = out or Path("runs", name.rpartition("/")[2])
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            fail(f"{out} exists and is not an empty folder; remove it, or name another with --out")
        with kubectl_for(namespace, context) as kubectl:
            found = kubectl.job_or_sweep(name)
            if found and "status" not in found:
                what = "sweep" if found["kind"] == SWEEP_KIND else "job"
                fail(f"no operator has seen the {what} {name} yet, so there is nothing to fetch", EXIT_FAILED)
            if found and found["kind"] == SWEEP_KIND:
                fetch_sweep(kubectl, found, out.resolve(), timeout, partial(_write_results, found))
            else:
                fetch_job(kubectl, name.rpartition("/")[2], found, out.resolve(), timeout)
    except OSError as error:
        fail(f"cannot write {out}: {error.strerror}", EXIT_FAILED)
    print(f"copied to {out}: {', '.join(sorted(path.name for path in out.iterdir()))}")


def _write_results(document: Json, path: Path) -> None:
    from rollcast.local.sweep_folder import SweepFolder
    from rollcast.sweeps.progress import SweepProgress

    sweep, status = read_sweep(document)
    if sweep is None:
        fail(f"the sweep is not valid, so it has no results: {status.message}", EXIT_FAILED)
    folder = SweepFolder(path)
    folder.save_sweep(sweep)
    try:
        folder.save(SweepProgress(sweep, status), status)
    except FileNotFoundError as error:
        fail(f"the winner's run folder has lost its {Path(error.filename).name}", EXIT_FAILED)
