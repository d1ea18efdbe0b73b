"""Finds runs, on a disk or in a bucket, and reads what `rollcast plot` and `rollcast report` need of them."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from rollcast.errors import UnfixableError
from rollcast.spec.loader import load_job
from rollcast.spec.problems import JobError
from rollcast.storage import filenames
from rollcast.storage.bucket import is_url, local_file
from rollcast.telemetry.metrics_file import Row, read_rows


class TrialSummary(msgspec.Struct, rename="camel"):
    """One entry of a sweep's `summary.json`."""

    name: str
    parameters: dict[str, Any]
    seed: int
    phase: str
    score: float | None
    candidate: int
    mean_score: float | None
    steps: int
    parent: str | None = None
    fork_steps: int | None = None
    message: str = ""


class SweepSummary(msgspec.Struct):
    """A sweep's `summary.json`."""

    name: str
    strategy: str
    objective: dict[str, str]
    phase: str
    best: TrialSummary | None
    trials: list[TrialSummary]


@dataclass(frozen=True)
class Run:
    """The job and the metrics of one run."""

    location: str
    name: str
    """The name of its job, or of its sweep."""
    training: dict[str, Any]
    """Its `spec.training`."""
    rows: list[Row]
    evaluations: list[Row]
    trial: TrialSummary | None = None
    failed_seeds: int = 0
    """The number of trials of the same candidate that have failed."""

    @property
    def env(self) -> str:
        return str(self.training["env"].get("id") or self.training["env"].get("factory"))


def read_runs(locations: Sequence[str]) -> tuple[list[Run], list[SweepSummary]]:
    """Reads run folders, sweeps' folders, and folders that contain either. Raises UnfixableError.

    It leaves out the trials that have failed or not started, which only their sweep's summary lists.
    """
    runs: dict[str, Run] = {}
    sweeps: dict[str, SweepSummary] = {}
    for location in (inner for given in locations for inner in _folders_in(given)):
        key = location if is_url(location) else os.path.realpath(location)
        if is_url(location) or not filenames.is_sweep_folder(Path(location)):
            runs[key] = runs.get(key) or _read_run(location)
        elif key not in sweeps:
            sweep = sweeps[key] = _read_summary(Path(location, filenames.SUMMARY))
            failed = Counter(trial.candidate for trial in sweep.trials if trial.phase == "Failed")
            for trial in sweep.trials:
                folder = Path(location, filenames.TRIALS, trial.name)
                if trial.phase != "Failed" and (folder / filenames.METRICS).exists():
                    run, lost = _read_run(str(folder)), failed[trial.candidate]
                    runs[os.path.realpath(folder)] = replace(run, name=sweep.name, trial=trial, failed_seeds=lost)
    return list(runs.values()), list(sweeps.values())


def _folders_in(location: str) -> list[str]:
    def has_results(folder: Path) -> bool:
        return (folder / filenames.METRICS).exists() or filenames.is_sweep_folder(folder)

    if is_url(location) or has_results(Path(location)):
        return [location]
    return [str(folder) for folder in sorted(Path(location).glob("*/")) if has_results(folder)] or [location]


def _read_summary(path: Path) -> SweepSummary:
    try:
        return msgspec.json.decode(path.read_bytes(), type=SweepSummary)
    except (OSError, msgspec.DecodeError) as error:
        raise UnfixableError(f"{path} cannot be read: {error}") from None


def _read_run(location: str) -> Run:
    if not is_url(location) and not Path(location).is_dir():
        raise UnfixableError(f"{location} is not a folder")
    with _reading(location):
        with local_file(location, filenames.METRICS) as path:
            rows = read_rows(path)
        evaluations = []
        with suppress(FileNotFoundError), local_file(location, filenames.EVALUATIONS) as path:
            evaluations = read_rows(path)
        with local_file(location, filenames.JOB) as path:
            job = load_job(path)
    if job.spec.training is None:
        raise UnfixableError(f"the job in {location} has no spec.training")
    return Run(location, job.metadata.name, job.spec.training.document(), rows, evaluations)


@contextmanager
def _reading(location: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        needs = f"{filenames.METRICS} and {filenames.JOB}"
        raise UnfixableError(f"{location} is not a run folder: it needs {needs}") from None
    except JobError as error:
        raise UnfixableError(f"the {filenames.JOB} of {location} is not a valid job: {error}") from None
    except OSError as error:
        raise UnfixableError(str(error)) from None
