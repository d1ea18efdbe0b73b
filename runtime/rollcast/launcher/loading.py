"""Validates a document that may be either a job or a sweep."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import SWEEP_KIND, kind_of, parse_document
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

    sweep = parse_document(document, overrides, parse_sweep)
    return sweep, sweep_warnings(sweep)
