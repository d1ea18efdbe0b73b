"""Validates a document that may be either a job or a sweep."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import SWEEP_KIND, full_path, kind_of, parse_document
from rollcast.spec.paths import is_within, split_dotted
from rollcast.spec.validation import parse_job, warnings
from rollcast.spec.yaml_dialect import Document

if TYPE_CHECKING:
    from rollcast.spec.sweep import TrainingSweep


def parse_job_or_sweep(document: Document, overrides: Iterable[str]) -> "tuple[TrainingJob | TrainingSweep, list[str]]":
    """Returns the job or the sweep, and its warnings. Raises JobError."""
    if kind_of(document) != SWEEP_KIND:
        job = parse_document(document, overrides, parse_job)
        return job, warnings(job)
    from rollcast.sweeps.validation import parse_sweep, sweep_warnings  # A plain job starts sooner without them.

    overrides = list(overrides)
    sweep = parse_document(document, overrides, parse_sweep)
    paths = [".".join(full_path(split_dotted(one.partition("=")[0]), SWEEP_KIND)) for one in overrides]
    varied = [name for name in sweep.spec.parameters if any(is_within(path, f"spec.job.{name}") for path in paths)]
    unused = [f"setting {name} has no effect, because the sweep varies it; set parameters.{name}" for name in varied]
    return sweep, [*sweep_warnings(sweep), *unused]
