"""`rollcast.run`: the `run` command, for a program or a notebook."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rollcast import imports
from rollcast.errors import UnfixableError
from rollcast.launcher.callback import Callback, RunEvent
from rollcast.launcher.console import warn
from rollcast.launcher.definitions import Definitions
from rollcast.launcher.launch import LaunchOptions, launch, refuse_launch_on_import
from rollcast.launcher.loading import parse_job_or_sweep
from rollcast.lifecycle.status import Phase, Progress
from rollcast.local.folder import RunFolder
from rollcast.local.user_code import UserCode
from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import as_override, document_from, read_document
from rollcast.spec.problems import refusal
from rollcast.storage import filenames

if TYPE_CHECKING:  # NumPy is imported late, so that a run with `debug` can still pin its kernels.
    from rollcast.policies.policy import Policy, Team
    from rollcast.spec.sweep import TrainingSweep


@dataclass(frozen=True)
class RunResult:
    """The outcome of `rollcast.run`."""

    phase: str
    """The last phase: "Succeeded", "Suspended" if the callback stopped the run, or "Failed" with `check=False`."""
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

    def policy(self, *, best: bool = False, at: int | None = None) -> "Policy | Team":
        """Loads the run's last policy. `best` and `at` choose another, as in `load_policy`."""
        from rollcast.policies.policy_file import load_policy

        return load_policy(self._run_folder(), best=best, at=at)

    def metrics(self) -> list[dict[str, Any]]:
        """Returns the rows of the run's metrics.jsonl, each as a dict from a metric's name to its value."""
        return self._rows(filenames.METRICS)

    def evaluations(self) -> list[dict[str, Any]]:
        """Returns the rows of evaluations.jsonl, each with `steps`, `meanReturn`, `stdReturn` and `episodes`."""
        return self._rows(filenames.EVALUATIONS)

    def figures(self) -> list[dict[str, Any]]:
        """Another name for `metrics`."""
        return self.metrics()

    def _run_folder(self) -> Path:
        return self.folder

    def _rows(self, name: str) -> list[dict[str, Any]]:
        from rollcast.telemetry.metrics_file import read_rows

        return read_rows(path) if (path := self._run_folder() / name).exists() else []


@dataclass(frozen=True)
class SweepResult(RunResult):
    """The outcome of `rollcast.run` for a sweep. Its steps, returns, policy and metrics are those of the best trial."""

    trials: list[dict[str, Any]]
    """Every trial as summary.json has it, with `name`, `parameters`, `seed`, `phase` and `score`."""
    best: dict[str, Any] | None
    """The winner among `trials`, or the leader of a sweep that was stopped. None if no candidate has a score."""

    def _run_folder(self) -> Path:
        return self.folder / filenames.TRIALS / self.best["name"] if self.best else self.folder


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
    callback: Callable[[RunEvent], object] | None = None,
) -> RunResult:
    """Runs a job or a sweep on this machine, and returns when it ends. For a sweep, the result is a `SweepResult`.

    `job` is a file's path, a whole TrainingJob or TrainingSweep as a dict, or only its `spec`. `overrides` maps paths
    such as "training.seed" to values. In both, a class or a function can stand where a file has module:name. `out` is
    the run folder, and a folder that has checkpoints is resumed. `redis` is the URL of a Redis through which the
    components find each other; without it they use a private one, or a folder. With `debug`, the whole job runs in this
    process, so that a debugger sees the environment.

    `callback` is called with a `RunEvent` for each new row of metrics and each evaluation. If it returns False, the
    run saves a checkpoint and stops.

    Raises JobError if the job cannot start, RunFailedError if it fails and `check` is true, and KeyboardInterrupt once
    an interrupted job has saved.
    """
    refuse_launch_on_import()
    if callback is not None and not callable(callback):
        raise TypeError("callback should be a function that takes a RunEvent")
    model, code = _load(job, overrides or {}, debug=debug)
    options = LaunchOptions(code, None if out is None else Path(out), redis, debug, Callback(callback))
    try:
        result = _run_job(model, options) if isinstance(model, TrainingJob) else _run_sweep(model, options)
    except UnfixableError as error:
        raise refusal(str(error)) from None
    if options.callback.error:
        raise options.callback.error
    if result.phase == Phase.SUSPENDED and not options.callback.stopped:
        raise KeyboardInterrupt(f"to go on, run it again with out={str(options.out or result.folder)!r}")
    if check and result.phase == Phase.FAILED:
        raise RunFailedError(result)
    return result


def _load(
    job: str | os.PathLike[str] | Mapping[str, Any], overrides: Mapping[str, Any], *, debug: bool
) -> "tuple[TrainingJob | TrainingSweep, UserCode]":
    definitions = Definitions()
    try:
        changes = [as_override(path, definitions.named(value, path)) for path, value in overrides.items()]
        document = document_from(definitions.named(job)) if isinstance(job, Mapping) else read_document(job)
    except RecursionError:
        raise refusal("a job holds only what JSON can: it contains itself, or is nested too deep") from None
    model, warnings = parse_job_or_sweep(document, changes)
    base = model if isinstance(model, TrainingJob) else model.job
    code = UserCode(Path.cwd()) if isinstance(job, Mapping) else UserCode.of_job_file(base, Path(job))
    if definitions.any_given or not code.definitions:
        code = UserCode(code.workdir, code.files, _shared(definitions, model.spec.document(), debug=debug))
    for warning in warnings:
        warn(warning)
    return model, code


def _shared(definitions: Definitions, spec: dict[str, Any], *, debug: bool) -> bytes | None:
    """Makes the script's or notebook's own objects known to this process, and returns them pickled for the others."""
    try:
        definitions.add_names_in(spec)
    except ValueError as error:
        raise refusal(str(error)) from None
    imports.define(definitions.objects)
    try:
        return imports.pickle_definitions(definitions.objects) if definitions.objects or definitions.any_given else None
    except ImportError as error:
        if debug:
            return None
        raise refusal(str(error)) from None


def _run_job(job: TrainingJob, options: LaunchOptions) -> RunResult:
    status, folder = launch(job, options)
    message = "the callback stopped the run" if options.callback.stopped and not status.finished else status.message
    return RunResult(status.phase.value, message, folder.absolute(), *_numbers(status.progress), status.reproducible)


def _run_sweep(sweep: "TrainingSweep", options: LaunchOptions) -> SweepResult:
    from rollcast.launcher.sweep_driver import launch_sweep

    status, folder = launch_sweep(sweep, options)
    summary = json.loads((folder / filenames.SUMMARY).read_bytes())
    of_best = RunFolder(folder / filenames.TRIALS / status.best.name).read_status() if status.best else None
    message = "the callback stopped the sweep" if options.callback.stopped and not status.finished else status.message
    numbers, results = _numbers(of_best.progress if of_best else Progress()), (summary["trials"], summary["best"])
    return SweepResult(status.phase.value, message, folder.absolute(), *numbers, status.reproducible, *results)


def _numbers(progress: Progress) -> tuple[int, float | None, float | None]:
    return progress.steps, progress.mean_return, progress.eval_return
