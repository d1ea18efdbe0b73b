"""`rollcast scale`: changes the number of actors of a local run."""

import time
from pathlib import Path
from typing import Annotated

import typer

from rollcast.cli.common import EXIT_FAILED, fail
from rollcast.launcher.console import pluralize, warn
from rollcast.spec.problems import JobError
from rollcast.spec.validation import warnings
from rollcast.storage import filenames

_TIMEOUT_SECONDS = 30


def scale(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a running job.")],
    actors: Annotated[
        int, typer.Option(metavar="N", help="The number of actors that the job should have.", show_default=False)
    ],
) -> None:
    """Change the number of actors of a local run. On a cluster, use kubectl scale."""
    from rollcast.local.folder import RunFolder
    from rollcast.local.runner import with_actors
    from rollcast.spec.loader import load_job

    folder = RunFolder(directory)
    if not folder.in_use():
        fail(f"no job is running in {directory}")
    try:
        job = with_actors(load_job(directory / filenames.JOB), actors)
    except JobError as error:
        fail(str(error))
    if job.spec.actor.autoscale:
        fail(f"the job in {directory} has spec.actor.autoscale, which chooses its number of actors")
    for warning in warnings(job):
        warn(warning)
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while load_job(directory / filenames.JOB).spec.actor.replicas != actors or folder.requested_actors() != actors:
        if not folder.in_use() or time.monotonic() > deadline:
            fail(f"the job in {directory} ended, or did not answer, before it was scaled", EXIT_FAILED)
        folder.request_actors(actors)
        time.sleep(0.1)
    print(f"{job.metadata.name} now has {pluralize(actors, 'actor')}")
