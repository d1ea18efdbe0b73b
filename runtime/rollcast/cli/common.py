"""What the commands share: reading a job or a policy, writing a file, and reporting an error."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from rollcast.errors import UnfixableError
from rollcast.imports import DEFINITIONS_VARIABLE, import_from
from rollcast.launcher.console import warn
from rollcast.launcher.loading import parse_job_or_sweep
from rollcast.spec.code_files import config_map_of
from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import SWEEP_KIND, kind_of, read_document
from rollcast.spec.problems import JobError
from rollcast.storage import filenames
from rollcast.storage.bucket import run_folder_of

if TYPE_CHECKING:
    from rollcast.envs.factory import EnvConfig
    from rollcast.policies.weights import PolicyWeights
    from rollcast.spec.sweep import TrainingSweep

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130

JobFile = Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The job's file.", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Override a field, as in training.seed=2. Repeatable."),
]
RunLocation = Annotated[
    str, typer.Argument(metavar="DIR", help="A run folder, a policy file or a checkpoint, as a path or an s3:// URL.")
]
Best = Annotated[bool, typer.Option("--best", help="Use the policy with the best evaluation instead of the final one.")]
At = Annotated[
    int | None,
    typer.Option(metavar="STEPS", min=1, help="Use the checkpoint at this step, rounded up to a whole round."),
]


def fail(message: str, code: int = EXIT_BAD_INPUT) -> NoReturn:
    """Prints an error and ends the command with this exit code."""
    print(f"error: {message}", file=sys.stderr)
    raise typer.Exit(code)


def read_job_or_sweep(path: Path, overrides: Sequence[str] | None) -> "TrainingJob | TrainingSweep":
    """Returns what a file holds, after printing its warnings. An invalid one ends the command with every mistake."""
    what = "job"
    try:
        document = read_document(path)
        what = "sweep" if kind_of(document) == SWEEP_KIND else what
        model, warnings = parse_job_or_sweep(document, overrides or ())
        config_map_of(model if isinstance(model, TrainingJob) else model.job, path)
    except JobError as error:
        fail(f"{path} is not a valid {what}:\n{indent(str(error), '  ')}")
    for warning in warnings:
        warn(warning)
    return model


def read_job(path: Path, overrides: Sequence[str] | None) -> TrainingJob:
    """Like `read_job_or_sweep`, but of a sweep it returns the job that is varied."""
    model = read_job_or_sweep(path, overrides)
    return model if isinstance(model, TrainingJob) else model.job


def open_policy(location: str, *, best: bool, at: int | None) -> "tuple[PolicyWeights, EnvConfig]":
    """Returns the weights of a run's policies, and the settings of its environment.

    It also puts the user's modules on the import path, because a policy may name a network of theirs.
    """
    from rollcast.envs.factory import import_from_working_directory
    from rollcast.policies.policy_file import read_policy
    from rollcast.storage.envelope import DamagedError

    if best and at:
        fail("give either --best or --at, and not both")
    folder = Path(run_folder_of(location)).absolute()
    if filenames.is_sweep_folder(folder) and (best or at or not (folder / filenames.POLICY).exists()):
        fail(f"{location} holds a sweep, and not that policy; name one of the run folders in its {filenames.TRIALS}/")
    if (folder / filenames.CODE).is_dir():
        import_from(folder / filenames.CODE)
    if (folder / filenames.DEFINITIONS).is_file():
        os.environ[DEFINITIONS_VARIABLE] = str(folder / filenames.DEFINITIONS)
    import_from_working_directory()
    try:
        weights, env_config = read_policy(location, best=best, at=at)
    except (OSError, DamagedError, UnfixableError) as error:
        fail(str(error))
    if weights.updates and weights.steps != at and not location.endswith(".safetensors"):
        why = "" if at else "The run is unfinished. "
        print(f"{why}This is the checkpoint at step {weights.steps:,}.", file=sys.stderr)
    return weights, env_config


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
