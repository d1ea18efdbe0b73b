"""What the commands share: reading a job, and refusing bad input."""

import sys
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from typing import Annotated, NoReturn

import typer

from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import load_job
from rollcast.spec.problems import JobError
from rollcast.spec.validation import warnings

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130

JobFile = Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The TrainingJob file.", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Change a field, as in spec.actor.replicas=4. May be repeated."),
]


def fail(message: str, code: int = EXIT_BAD_INPUT) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    raise typer.Exit(code)


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def read_job(path: Path, overrides: Sequence[str] | None) -> TrainingJob:
    """The job, after printing its warnings. A bad one ends the command with every mistake."""
    try:
        job = load_job(path, overrides or ())
    except JobError as error:
        fail(f"{path} is not a valid job:\n{indent(str(error), '  ')}")
    for warning in warnings(job):
        warn(warning)
    return job
