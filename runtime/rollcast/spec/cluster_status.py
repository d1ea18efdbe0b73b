"""A TrainingJob's `.status`: the status of any run, with the fields that only Kubernetes needs."""

from enum import StrEnum

from rollcast.lifecycle.status import Record, Status
from rollcast.spec.base import Model


class StorageLocation(Model):
    """Where a run folder is kept on a cluster."""

    claim_name: str
    """The name of the PersistentVolumeClaim."""
    folder: str
    """The path of the run folder on that claim's volume."""


class QueueCause(StrEnum):
    """What a job waits for."""

    TURN = "Turn"
    QUOTA = "Quota"
    NEVER_FITS = "NeverFits"
    SCHEDULER = "Scheduler"
    GATE = "Gate"
    KUEUE = "Kueue"
    PREEMPTED = "Preempted"


class Shortage(Record):
    """Why the job's core could not be placed. It is kept until the whole core has been."""

    cause: QueueCause
    """What refused a pod: Quota or Scheduler."""
    message: str
    """What the API server or the scheduler said."""
    lacking: list[str] = []
    """The resources of which the nodes have too little left. It is empty if freeing pods would not help."""
    since: str | None = None
    """When a pod of the current attempt was first refused."""
    attempts: int = 0
    """The number of times that the job has given its pods back."""
    retry_at: str | None = None
    """When the job tries again."""
    rivals: int = 0
    """The number of other jobs that had such capacity. The job tries again as soon as there are fewer."""
    blocks_others: bool = True
    """Whether later jobs wait for this one. That ends once it has failed with no other job in its way."""


class QueueStatus(Record):
    """The job's place in the queue."""

    admitted: bool = False
    """Whether it is the job's turn, so that it has or may create the pods of its core."""
    priority: int = 0
    """The value of the job's PriorityClass."""
    cause: QueueCause | None = None
    """What the job waits for: Turn, Quota, NeverFits, Scheduler, Gate, Kueue or Preempted."""
    withheld: int = 0
    """The number of actors and evaluators beyond the core that wait for spare capacity."""
    shortage: Shortage | None = None
    """Why the job's core could not be placed."""
    workloads: bool = False
    """Whether the job may have Workloads in Kueue."""


class ClusterStatus(Status):
    """What the job is doing."""

    observed_generation: int | None = None
    """The generation of the job that this describes."""
    default_image: str | None = None
    """The image of the roles that name none. It is the chart's default when the job started, and survives upgrades."""
    actors: int = 0
    """The number of actors that have a pod or are about to get one."""
    ready_actors: int = 0
    """The number of actors whose program is running."""
    selector: str | None = None
    """The label selector of the actors' pods, for autoscalers."""
    queue: QueueStatus | None = None
    """The job's place in the queue."""
    storage: StorageLocation | None = None
    """Where the run folder is. Copy this to a new job's `spec.storage` to continue the run."""
    reader_pod: str | None = None
    """The spec, as JSON, of the pod through which `rollcast fetch` reads the run folder."""
