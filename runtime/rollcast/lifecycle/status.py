"""A job's status: `status.json` locally and `.status` on a cluster. It is also the supervisor's whole memory."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


class Phase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class State(StrEnum):
    STARTING = "Starting"
    """The incarnation is numbered and should exist, but has not been seen yet."""
    CREATED = "Created"
    """It exists, but its program does not run yet."""
    RUNNING = "Running"
    WAITING = "Waiting"
    """It failed, and restarts at `restartAt`."""
    FINISHED = "Finished"
    FAILED = "Failed"
    STOPPED = "Stopped"
    """It was scaled away or suspended, or the job is over."""


class ExitCause(StrEnum):
    """Why a component ended without succeeding. The values are also the `cause` label of the restart metric."""

    FAILURE = "failure"
    OUT_OF_MEMORY = "out_of_memory"
    DISRUPTION = "disruption"


class _Record(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, frozen=True, use_attribute_docstrings=True
    )

    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class Progress(_Record):
    """How far training has come."""

    steps: int = 0
    """Environment steps learned from."""
    updates: int = 0
    """Rounds learned from."""
    steps_per_second: float = 0.0
    """The recent rate of steps."""
    mean_return: float | None = None
    """The mean return of the last 100 training episodes."""
    eval_return: float | None = None
    """The mean return of the latest evaluation."""


class Condition(_Record):
    """A standard Kubernetes condition."""

    type: str
    """Running, Suspended, Succeeded, Failed or Reproducible."""
    status: Literal["True", "False"]
    """Whether the condition holds."""
    reason: str
    """Why, in one word."""
    message: str = ""
    """Why, in full."""
    last_transition_time: str
    """When `status` last changed."""
    observed_generation: int | None = None
    """The generation of the job that this describes."""


class LastExit(_Record):
    """How a component last ended."""

    incarnation: int
    """The incarnation that ended."""
    how: str
    """Its exit code, signal or disruption."""
    cause: ExitCause | None = None
    """The kind of exit: failure, out_of_memory or disruption. It is absent after a success."""
    own_fault: bool
    """False if it was disrupted or killed from outside."""
    error: str | None = None
    """The last lines of its error. Only the most recent failures keep them."""
    at: str
    """When the supervisor saw it."""


class ComponentStatus(_Record):
    """One component."""

    state: State
    """Where it is in its life."""
    incarnation: int
    """How often it has been started."""
    failures: int = 0
    """Restarts in a row, which count against maxRejoinTimes."""
    restart_at: str | None = None
    """When its backoff ends."""
    pid: int | None = None
    """Its process, in a local run."""
    last_exit: LastExit | None = None
    """How it last ended."""

    @property
    def active(self) -> bool:
        """Whether its incarnation should exist."""
        return self.state in (State.STARTING, State.CREATED, State.RUNNING)


class Status(_Record):
    """What the job is doing."""

    phase: Phase = Phase.PENDING
    """Pending, Running, Suspended, Succeeded or Failed."""
    reason: str = "Starting"
    """Why the job is in this phase, in one word."""
    message: str = ""
    """Why the job is in this phase, in full."""
    conditions: list[Condition] = Field(default_factory=list)
    """The phase and reproducibility, as standard conditions."""
    restarts: dict[str, int] = Field(default_factory=dict)
    """Restarts after failures, by component. Disruptions are not counted."""
    reproducible: bool = True
    """False once the weights may differ from those of an undisturbed run."""
    reproducible_reason: str | None = None
    """Why `reproducible` is false."""
    progress: Progress = Progress()
    """How far training has come."""
    components: dict[str, ComponentStatus] = Field(default_factory=dict)
    """Every component that has been started."""
    start_time: str | None = None
    """When the job started, or last resumed."""
    completion_time: str | None = None
    """When the job succeeded or failed."""

    @property
    def finished(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.FAILED)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds_of(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
