"""Builds the job of a trial, and reads its result from the job's last status."""

import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import Any, NamedTuple

from rollcast.lifecycle.reports import shorten
from rollcast.lifecycle.status import ExitCause, Phase, Status
from rollcast.spec.job import TrainingJob
from rollcast.spec.paths import with_values, without_nulls
from rollcast.spec.sweep import TrainingSweep
from rollcast.spec.sweep_status import Trial
from rollcast.spec.validation import parse_job
from rollcast.sweeps.space import Space

TRIALS_FOLDER = "trials"
MAX_MESSAGE_LENGTH = 240
# These come with the same exit code as a NaN loss, so only their texts tell them apart.
_STORAGE_ERRORS = re.compile(
    r"cannot write /|cannot use s3://|startupTimeoutSeconds has passed|a later learner has|\S+ is in use by another run"
)
_TIMEOUTS = re.compile("taskTimeoutSeconds|learnerTimeoutSeconds")


def job_with(sweep: TrainingSweep, values: Mapping[str, Any]) -> TrainingJob:
    """Returns the sweep's job with these values at their paths. Raises JobError."""
    document = sweep.job.document()
    return parse_job(document | {"spec": with_values(document["spec"], values)})


def whole_job(sweep: TrainingSweep, space: Space, lineage: Sequence[Trial]) -> TrainingJob:
    """Returns the job that repeats the last trial of `lineage` in one run. The trials before it are its ancestors."""
    changes: dict[int | None, dict[str, Any]] = {}
    for parent, child in pairwise(lineage):
        before = space.values(parent.point)
        for path, value in space.values(child.point).items():
            if value != before[path]:
                changes.setdefault(child.fork_steps, {})[path.removeprefix("training.")] = value
    document = job_with(sweep, space.values(lineage[0].point)).document()
    spec, training = document["spec"], document["spec"]["training"]
    training["seed"] = lineage[-1].seed
    if changes:
        training["changes"] = [{"atSteps": steps, "set": values} for steps, values in changes.items()]
    if sweep.spec.objective.metric == "evalReturn":
        training.setdefault("evaluation", {"everySteps": training["steps"]})
    # It is a new run, so it must not go on in the sweep's own folder.
    spec["storage"] = spec.get("storage") and spec["storage"] | dict.fromkeys(("url", "credentialsSecret", "folder"))
    return parse_job(document | {"spec": {key: value for key, value in without_nulls(spec).items() if value != {}}})


def stage_job(
    sweep: TrainingSweep, whole: TrainingJob, trial: Trial, pause: int | None, folder_of: Callable[[str], str]
) -> TrainingJob:
    """Returns the job that takes a trial to the step `pause`, or to its end. `folder_of` locates another trial."""
    values: dict[str, Any] = {"training.statusMetric": sweep.spec.objective.metric}
    if pause:
        values["training.stopAtSteps"] = pause
    if trial.parent:
        values["training.fork"] = {"from": folder_of(trial.parent), "steps": trial.fork_steps}
    if (storage := sweep.spec.job.storage) and storage.url:
        values["storage"] = storage.document() | {"url": trial_url(storage.url, trial.name)}
    if tracking := sweep.spec.job.tracking:
        values["tracking.runName"] = f"{(tracking.run_name or sweep.metadata.name)[:200]}-{trial.name}"
    document = whole.document()
    return parse_job(document | {"spec": with_values(document["spec"], values)})


def trial_url(url: str, trial: str) -> str:
    """Returns where a trial's run folder is, in a sweep whose job has this `storage.url`."""
    return f"{url.rstrip('/')}/{TRIALS_FOLDER}/{trial}"


class Blame(Enum):
    """What has made a trial's job fail."""

    TRIAL = auto()
    """It would fail in the same way anywhere."""
    LIMIT = auto()
    """It has run out of time or memory, which it might not have on another machine or with less beside it."""
    FAULTS = auto()
    """Its processes were killed too often, or could not be started."""
    STORAGE = auto()
    """Its run folder could not be written."""


class Failure(NamedTuple):
    """Why a trial's job has failed."""

    message: str
    blame: Blame


def failure_of(status: Status) -> Failure | None:
    """Returns why a job that has ended has failed, or None if it has succeeded."""
    if status.phase is Phase.SUCCEEDED:
        return None
    exits = [record.last_exit for record in status.components.values() if record.last_exit and record.last_exit.cause]
    last = max(exits, key=lambda one: one.at, default=None)
    killed = status.reason in ("RestartLimit", "RejoinDisabled", "TooFewActors") and last and not last.own_fault
    if killed or status.reason in ("StartupTimeout", "KillAll"):  # With KillAll, the learner had too few actors.
        return Failure(one_line(status.message), Blame.FAULTS)
    out_of_memory = last and last.cause is ExitCause.OUT_OF_MEMORY
    if status.reason == "DeadlineExceeded" or out_of_memory or _TIMEOUTS.search(status.message):
        return Failure(one_line(status.message), Blame.LIMIT)
    # The error comes without the component's name, which would depend on timing and on where the sweep runs.
    error = last.error if last and last.error else status.message
    return Failure(one_line(error), Blame.STORAGE if _STORAGE_ERRORS.match(error) else Blame.TRIAL)


def one_line(error: str) -> str:
    """Shortens an error for a status. Of a traceback it keeps the exception."""
    lines = error.strip().splitlines() or [""]
    text = lines[-1] if "Traceback (most recent call last)" in error else " ".join(lines)
    return shorten("".join(c if c.isprintable() else " " for c in text.strip()), MAX_MESSAGE_LENGTH)
