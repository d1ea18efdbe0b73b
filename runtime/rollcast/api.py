"""`rollcast.run`: the `run` command, for a program or a notebook."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rollcast.errors import UnfixableError
from rollcast.launcher.console import warn
from rollcast.launcher.launch import launch, refuse_launch_on_import
from rollcast.lifecycle.status import Phase
from rollcast.spec.loader import as_override, job_from, load_job
from rollcast.spec.problems import refusal
from rollcast.spec.validation import warnings
from rollcast.storage import filenames

if TYPE_CHECKING:  # NumPy is imported late, so that a run with `debug` can still pin its kernels.
    from rollcast.policies.policy import Policy, Team


@dataclass(frozen=True)
class RunResult:
    """The outcome of `rollcast.run`."""

    phase: str
    """The job's last phase: "Succeeded", or "Failed" if it was run with `check=False`."""
    message: str
    """Why the job ended. For a failure, this has the cause."""
    folder: Path
    """The run folder, as an absolute path."""
    steps: int
    """The number of environment steps that were learned from."""
    mean_return: float | None
    """The mean return of the last 100 training episodes, or None if no episode ended."""
    eval_return: float | None
    """The mean return of the latest evaluation, or None if there was none."""
    reproducible: bool
    """Whether the weights are those that an undisturbed run would give."""

    def policy(self, *, best: bool = False) -> "Policy | Team":
        """Loads the run's final policy, or with `best` the one that scored best in an evaluation."""
        from rollcast.policies.policy_file import load_policy

        return load_policy(self.folder, best=best)

    def metrics(self) -> list[dict[str, Any]]:
        """Returns the rows of the run's metrics.jsonl, each as a dict from a metric's name to its value."""
        return self._rows(filenames.METRICS)

    def evaluations(self) -> list[dict[str, Any]]:
        """Returns the rows of evaluations.jsonl, each with `steps`, `meanReturn`, `stdReturn` and `episodes`."""
        return self._rows(filenames.EVALUATIONS)

    def figures(self) -> list[dict[str, Any]]:
        """Another name for `metrics`."""
        return self.metrics()

    def _rows(self, name: str) -> list[dict[str, Any]]:
        from rollcast.telemetry.metrics_file import read_rows

        return read_rows(self.folder / name) if (self.folder / name).exists() else []


class RunFailedError(RuntimeError):
    """A job that `rollcast.run` started has failed. Its `result` has the cause and the run folder."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"{self.result.message}\nRun folder: {self.result.folder}"


def run(
    job: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    redis: str | None = None,
    debug: bool = False,
    check: bool = True,
) -> RunResult:
    """Runs a job on this machine, and returns when it ends.

    `job` is a file's path, a whole TrainingJob as a dict, or only its `spec`. `overrides` maps paths such as
    "spec.training.seed" to values. `out` is the run folder, and a folder that has checkpoints is resumed. `redis` is
    the URL of a Redis through which the components find each other; without it they use a folder. With `debug`, the
    whole job runs in this process, so that a debugger sees the environment.

    Raises JobError if the job cannot start, RunFailedError if it fails and `check` is true, and KeyboardInterrupt once
    an interrupted job has saved.
    """
    refuse_launch_on_import()
    changes = [as_override(path, value) for path, value in (overrides or {}).items()]
    file = None if isinstance(job, Mapping) else Path(job)
    model = load_job(file, changes) if file else job_from(job, changes)
    if not debug and (name := _first_name_from_main(model.spec.document())):
        raise refusal(f"other processes cannot import {name}: put it in a module, or pass debug=True")
    for warning in warnings(model):
        warn(warning)
    try:
        status, folder = launch(model, file, None if out is None else Path(out), redis, in_process=debug)
    except UnfixableError as error:
        raise refusal(str(error)) from None
    if not status.finished:
        raise KeyboardInterrupt(f"to go on, run it again with out={str(folder)!r}")
    progress = status.progress
    numbers = progress.steps, progress.mean_return, progress.eval_return
    result = RunResult(status.phase.value, status.message, folder.absolute(), *numbers, status.reproducible)
    if check and status.phase is Phase.FAILED:
        raise RunFailedError(result)
    return result


def _first_name_from_main(value: Any) -> str | None:
    if isinstance(value, dict | list):
        return next(
            filter(None, map(_first_name_from_main, value.values() if isinstance(value, dict) else value)), None
        )
    return value if isinstance(value, str) and value.startswith("__main__:") else None
