"""What the commands share: reading a job or a policy, writing a file, and reporting an error."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from rollcast.errors import UnfixableError
from rollcast.imports import import_from
from rollcast.launcher.console import warn
from rollcast.spec.code_files import config_map_of
from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import load_job
from rollcast.spec.problems import JobError
from rollcast.spec.validation import warnings
from rollcast.storage import filenames

if TYPE_CHECKING:
    from rollcast.envs.factory import EnvConfig
    from rollcast.policies.weights import PolicyWeights

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130

JobFile = Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The TrainingJob file.", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Override a field, as in spec.actor.replicas=4. Repeatable."),
]
RunLocation = Annotated[
    str, typer.Argument(metavar="DIR", help="A run folder or a policy file, as a path or an s3:// URL.")
]
Best = Annotated[bool, typer.Option("--best", help="Use the policy with the best evaluation instead of the final one.")]


def fail(message: str, code: int = EXIT_BAD_INPUT) -> NoReturn:
    """Prints an error and ends the command with this exit code."""
    print(f"error: {message}", file=sys.stderr)
    raise typer.Exit(code)


def read_job(path: Path, overrides: Sequence[str] | None) -> TrainingJob:
    """Returns the job in a file, after printing its warnings. An invalid job ends the command with every mistake."""
    try:
        job = load_job(path, overrides or ())
        config_map_of(job, path)
    except JobError as error:
        fail(f"{path} is not a valid job:\n{indent(str(error), '  ')}")
    for warning in warnings(job):
        warn(warning)
    return job


def open_policy(location: str, *, best: bool) -> "tuple[PolicyWeights, EnvConfig]":
    """Returns the weights of a run's policies, and the settings of its environment.

    It also puts the user's modules on the import path, because a policy may name a network of theirs.
    """
    from rollcast.envs.factory import import_from_working_directory
    from rollcast.policies.policy_file import read_policy
    from rollcast.storage.envelope import DamagedError

    if (code := Path(location, filenames.CODE)).is_dir():
        import_from(code.absolute())
    import_from_working_directory()
    try:
        return read_policy(location, best=best)
    except (OSError, DamagedError, UnfixableError) as error:
        fail(str(error))


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a temporary path with the same file name, which replaces `path` only if the block succeeds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as scratch:
            yield Path(scratch, path.name)
            Path(scratch, path.name).replace(path)
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror or error}")
