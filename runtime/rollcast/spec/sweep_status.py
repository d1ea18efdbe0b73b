"""A sweep's status, which is `status.json` locally and `.status` on a cluster. Its driver keeps no other state."""

from enum import StrEnum
from typing import Any

from pydantic import Field

from rollcast.lifecycle.status import Condition, Phase, Record
from rollcast.spec.cluster_status import StorageLocation


class TrialPhase(StrEnum):
    """The stage that one trial is in."""

    PENDING = "Pending"
    RUNNING = "Running"
    PAUSED = "Paused"
    """It has reached the step of the next comparison, and waits for the other trials."""
    STOPPED = "Stopped"
    """It has lost a comparison, and is not trained to the end."""
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Trial(Record):
    """One run of a sweep: one candidate with one seed."""

    name: str
    """The name of the trial's run folder."""
    candidate: int
    """The number of the candidate, which is one choice of values. Its trials differ only in their seeds."""
    seed: int
    """The trial's `training.seed`."""
    point: list[float]
    """A number for each parameter, in the order of their paths: its value, or its position among `values`."""
    parent: str | None = None
    """The trial that this one was forked from."""
    fork_steps: int | None = None
    """The step at which it was forked."""
    phase: TrialPhase = TrialPhase.PENDING
    """The phase of the trial: Pending, Running, Paused, Stopped, Succeeded or Failed."""
    steps: int = 0
    """The step at which it last paused or ended."""
    score: float | None = None
    """The objective's value at that step."""
    message: str | None = None
    """Why it has failed."""
    launches: int = 0
    """The number of jobs that have been started for it. Each goes on in the same run folder."""
    faults: int | None = None
    """The number of its jobs in a row that have failed for reasons other than its own."""


class Best(Record):
    """The best trial of the best candidate."""

    name: str
    """The trial's name."""
    parameters: dict[str, Any]
    """The value of each parameter. With `pbt`, these are the last values."""
    seed: int
    """The trial's seed."""
    score: float
    """The trial's own score."""
    mean_score: float
    """The candidate's mean score over its seeds."""


class SweepStatus(Record):
    """What the sweep is doing."""

    phase: Phase = Phase.PENDING
    """The phase of the sweep: Pending, Running, Suspended, Succeeded or Failed."""
    reason: str = "Starting"
    """Why the sweep is in this phase, in one word."""
    message: str = ""
    """Why the sweep is in this phase, in full."""
    conditions: list[Condition] = Field(default_factory=list)
    """The phase and reproducibility, as standard conditions."""
    reproducible: bool = True
    """Whether the winner and its weights are certain to equal those of an undisturbed sweep."""
    reproducible_reason: str | None = None
    """Why `reproducible` is false."""
    stage: int = 0
    """The number of times that the strategy has compared the candidates."""
    running: int = 0
    """The number of trials that are running."""
    ended: int = 0
    """The number of trials that have succeeded, failed or been stopped."""
    failed: int = 0
    """The number of trials that have failed."""
    best: Best | None = None
    """The winner, or until the sweep ends the best of the candidates that have come furthest."""
    trials: list[Trial] = Field(default_factory=list)
    """Every trial so far, in the order in which they were chosen."""
    start_time: str | None = None
    """When the sweep started."""
    completion_time: str | None = None
    """When the sweep succeeded or failed."""
    observed_generation: int | None = None
    """The generation of the sweep that this describes. Kubernetes only."""
    default_image: str | None = None
    """The chart's default image when the sweep started, which all its trials get. Kubernetes only."""
    storage: StorageLocation | None = None
    """The folder that holds `trials/`, unless the job has `storage.url`. Kubernetes only."""
    reader_pod: str | None = None
    """The spec, as JSON, of the pod through which `rollcast fetch` reads that folder. Kubernetes only."""

    @property
    def finished(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.FAILED)
