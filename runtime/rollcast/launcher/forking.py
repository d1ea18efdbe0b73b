"""Builds the job of a fork from the job of its parent."""

from collections.abc import Iterable

from rollcast.errors import UnfixableError
from rollcast.spec.changes import fork_changes
from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import job_from
from rollcast.spec.timeline import Timeline
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import Checkpoint


def forked_job(parent: TrainingJob, source: str, checkpoint: Checkpoint, overrides: Iterable[str]) -> TrainingJob:
    """Returns the job that goes on from a checkpoint of the run at `source`. Raises JobError or UnfixableError.

    The changes that the parent has been through become plain settings, or they would undo an override.
    """
    latest = parent.spec.training
    assert latest
    saved, document = Training.model_validate(checkpoint.training), parent.document()
    done = [one for one in saved.changes or () if one.at_steps < checkpoint.steps]
    starting = [one for one in latest.changes or () if one.at_steps == checkpoint.steps]
    training = Timeline(saved.model_copy(update={"changes": done + starting})).at(checkpoint.steps).document()
    # A resume may have changed these since the checkpoint, and the parent would still be reproducible.
    training |= {name: document["spec"]["training"].get(name) for name in ("steps", "evaluation", "checkpoint")}
    to_come = [one for one in latest.changes or () if one.at_steps > checkpoint.steps]
    training["changes"] = [one.document() for one in to_come] or None
    training |= {"fork": {"from": source, "steps": checkpoint.steps}, "stopAtSteps": None}
    # The fork must not write to its parent's bucket.
    document["spec"] |= {"training": training, "storage": None}
    if tracking := document["spec"].get("tracking"):
        tracking["runName"] = None
    job = job_from(document, overrides)
    if job.spec.training is None or job.spec.training.fork is None:
        raise UnfixableError("a fork needs spec.training and its field fork")
    if refusal := fork_changes(checkpoint.training, checkpoint.steps, job.spec.training).refusal:
        raise UnfixableError(refusal)
    return job
