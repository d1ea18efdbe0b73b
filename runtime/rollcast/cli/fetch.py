"""`rollcast fetch`: copies the folder of a job or a sweep from a cluster."""

import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollcast.cli.cluster_options import Context, Name, Namespace, Timeout, kubectl_for, read_sweep
from rollcast.cli.common import EXIT_FAILED, EXIT_INTERRUPTED, fail
from rollcast.errors import UnfixableError
from rollcast.kube.kubectl import ClusterError, Json, Kubectl
from rollcast.launcher.console import pluralize, warn
from rollcast.spec.loader import SWEEP_KIND
from rollcast.storage import filenames

if TYPE_CHECKING:
    from rollcast.kube.folder_copy import FolderCopy

FOLLOW_SECONDS = 5
# Each update of a sweep starts a pod.
FOLLOW_SWEEP_SECONDS = 30


def fetch(
    name: Name,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to create or update.", show_default="runs/NAME")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep updating the folder until the job ends.")
    ] = False,
    timeout: Timeout = 300,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Copy the folder of a job or a sweep to this machine, or update the copy. It works for a deleted job too."""
    out = out or Path("runs", name.rpartition("/")[2])
    existed = out.is_dir() and any(out.iterdir())
    try:
        with kubectl_for(namespace, context) as kubectl:
            found = _follow(kubectl, name, out, timeout) if follow else kubectl.job_or_sweep(name)
            copy = _fetch_once(kubectl, name, found, out, timeout)
    except UnfixableError as error:
        fail(str(error))
    except OSError as error:
        fail(f"cannot write {out}: {error.strerror}", EXIT_FAILED)
    except KeyboardInterrupt:
        raise typer.Exit(EXIT_INTERRUPTED) from None
    if existed and not follow:
        print(f"updated {pluralize(len(copy.updated), 'file')} in {out}")
    else:
        print(f"copied to {out}: {', '.join(sorted(path.name for path in out.glob('[!.]*')))}")


def _follow(kubectl: Kubectl, name: str, out: Path, timeout: float) -> Json | None:
    """Keeps the copy up to date until the job has ended or is gone, and returns it as it is then."""
    from rollcast.kube.fetch import running_learner

    last_error, is_following = "", False
    while (found := kubectl.job_or_sweep(name)) and "completionTime" not in found.get("status", {}):
        if not is_following:
            print(f"updating {out} until {name} ends", flush=True)
        is_sweep, is_following = found["kind"] == SWEEP_KIND, True
        try:
            # Without a learner nothing is new, and a pod of ours could take the volume that the next one needs.
            if "status" in found and (is_sweep or running_learner(name, kubectl.pods(found))):
                _fetch_once(kubectl, name, found, out, timeout)
        except ClusterError as error:  # The learner may have ended in the middle of the copy.
            if last_error != (last_error := str(error)):
                warn(f"{error}; trying again")
        time.sleep(FOLLOW_SWEEP_SECONDS if is_sweep else FOLLOW_SECONDS)
    return found


def _fetch_once(kubectl: Kubectl, name: str, found: Json | None, out: Path, timeout: float) -> "FolderCopy":
    from rollcast.kube import fetch as fetching
    from rollcast.kube.folder_copy import FolderCopy

    is_sweep, short_name = bool(found and found["kind"] == SWEEP_KIND), name.rpartition("/")[2]
    if found and "status" not in found:
        what = "sweep" if is_sweep else "job"
        fail(f"no operator has seen the {what} {name} yet, so there is nothing to fetch", EXIT_FAILED)
    source = fetching.source_of(kubectl, short_name, found)
    makes_events = bool(source.url and find_spec("google_crc32c") and find_spec("gymnasium"))
    copy = FolderCopy(out, source.identity, without_events=makes_events)
    if found and is_sweep:
        fetching.fetch_sweep(kubectl, found, source, copy, timeout, partial(_write_results, found))
    else:
        fetching.fetch(kubectl, short_name, found, source, copy, timeout)
    copy.touch()
    if makes_events:
        from rollcast.telemetry.metrics_file import extend_events

        for folder in (out, *out.glob(f"{filenames.TRIALS}/*")):
            extend_events(folder)
    return copy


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
