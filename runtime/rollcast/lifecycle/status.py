"""A job's status, which is `status.json` locally and `.status` on a cluster. A supervisor keeps no other state."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from rollcast.spec.described import DescribedModel


class Phase(StrEnum):
    """The stage that a whole job is in."""

    PENDING = "Pending"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class ComponentState(StrEnum):
    """The stage that one component is in."""

    STARTING = "Starting"
    """The incarnation is numbered and should exist, but has not been seen yet."""
    CREATED = "Created"
    """The incarnation exists, but its program does not run yet."""
    RUNNING = "Running"
    WAITING = "Waiting"
    """The component failed, and restarts at `restartAt`."""
    FINISHED = "Finished"
    FAILED = "Failed"
    STOPPED = "Stopped"
    """The component was removed by scaling down, or the job is suspended or has ended."""


class ExitCause(StrEnum):
    """Why a component ended without succeeding. The values are also the `cause` label of the restart metric."""

    FAILURE = "failure"
    OUT_OF_MEMORY = "out_of_memory"
    DISRUPTION = "disruption"


class Record(DescribedModel):
    """A part of a status. It ignores unknown fields, so that a release can read a later one's status."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True)

    def document(self) -> dict[str, Any]:
        """This record as it is stored, with camelCase keys and no nulls."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class Progress(Record):
    """How far training has come."""

    steps: int = 0
    """The number of environment steps that the learner has learned from."""
    updates: int = 0
    """The number of updates, each of which learns from one round of rollouts."""
    steps_per_second: float = 0.0
    """The recent number of environment steps per second."""
    mean_return: float | None = None
    """The mean return of the last 100 training episodes."""
    eval_return: float | None = None
    """The mean return of the latest evaluation."""
    metric: float | None = None
    """The latest value of the metric that `spec.training.statusMetric` names."""


class Condition(Record):
    """A standard Kubernetes condition."""

    type: str
    """The name of the condition: Running, Suspended, Succeeded, Failed, Reproducible or UpToDate."""
    status: Literal["True", "False"]
    """Whether the condition holds."""
    reason: str
    """Why the condition has this status, in one word."""
    message: str = ""
    """Why the condition has this status, in full."""
    last_transition_time: str
    """When `status` last changed."""
    observed_generation: int | None = None
    """The generation of the job that this describes."""


class LastExit(Record):
    """How a component last ended."""

    incarnation: int
    """The incarnation that ended."""
    how: str
    """A description of the exit code, signal or disruption."""
    cause: ExitCause | None = None
    """The kind of exit: failure, out_of_memory or disruption. It is absent after a success."""
    own_fault: bool
    """Whether the component ended by itself. It is false if the component was disrupted or killed from outside."""
    error: str | None = None
    """The last lines of the error. Only the most recent failures keep them."""
    at: str
    """When the exit was noticed."""


class ComponentStatus(Record):
    """The status of one learner, actor or evaluator."""

    state: ComponentState
    """The state of the component: Starting, Created, Running, Waiting, Finished, Failed or Stopped."""
    incarnation: int
    """The number of times that the component has been started."""
    failures: int = 0
    """The number of restarts in a row, which maxRejoinTimes limits."""
    restart_at: str | None = None
    """When the backoff ends and the component is started again."""
    pid: int | None = None
    """The component's process ID, in a local run."""
    last_exit: LastExit | None = None
    """How the component last ended."""

    @property
    def active(self) -> bool:
        """Whether the component's current incarnation should exist as a process or a pod."""
        return self.state in (ComponentState.STARTING, ComponentState.CREATED, ComponentState.RUNNING)


class AutoscaleStatus(Record):
    """The number of actors that `spec.actor.autoscale` has chosen, and what it has learned from earlier choices."""

    actors: int
    """The number of actors that the job should have."""
    previous_actors: int | None = None
    """The number before the last change, until that change has been judged."""
    previous_round_seconds: float | None = None
    """The time of a round with `previousActors`."""
    floor: int | None = None
    """Fewer actors than this have made a round longer."""
    ceiling: int | None = None
    """More actors than this have not made a round shorter."""
    balance: float | None = None
    """The time of a rollout over the learner's own time, when `floor` or `ceiling` was found. Both are forgotten once
    this has changed by a factor of two."""


class Status(Record):
    """What the job is doing."""

    phase: Phase = Phase.PENDING
    """The phase of the job: Pending, Running, Suspended, Succeeded or Failed."""
    reason: str = "Starting"
    """Why the job is in this phase, in one word."""
    message: str = ""
    """Why the job is in this phase, in full."""
    conditions: list[Condition] = Field(default_factory=list)
    """The phase and reproducibility, as standard conditions."""
    restarts: dict[str, int] = Field(default_factory=dict)
    """The number of restarts after failures, by component. Disruptions are not counted."""
    reproducible: bool = True
    """Whether the weights are certain to equal those of an undisturbed run."""
    reproducible_reason: str | None = None
    """Why `reproducible` is false."""
    progress: Progress = Progress()
    """How far training has come."""
    components: dict[str, ComponentStatus] = Field(default_factory=dict)
    """The status of every component that has been started, by name."""
    start_time: str | None = None
    """When the job started, or last resumed."""
    admission_time: str | None = None
    """When the job last stopped waiting in the queue. The startup timeout counts from then."""
    autoscale: AutoscaleStatus | None = None
    """The choice of `spec.actor.autoscale`."""
    completion_time: str | None = None
    """When the job succeeded or failed."""

    @property
    def finished(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.FAILED)


def timestamp(seconds: float) -> str:
    """Formats seconds since the epoch as an RFC 3339 time in UTC, to the millisecond."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds_of(stamp: str) -> float:
    """Parses an RFC 3339 time into seconds since the epoch."""
    return datetime.fromisoformat(stamp).timestamp()
