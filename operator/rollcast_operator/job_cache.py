"""What the operator remembers about a job between passes. All of it may be lost, since the status is the record."""

from collections import Counter
from dataclasses import dataclass, field

from rollcast.lifecycle.status import ExitCause, Phase
from rollcast.lifecycle.supervision import BlockedReason
from rollcast.spec.cluster_status import QueueCause
from rollcast_operator.observe import Pod
from rollcast_operator.queueing.admission import Priority
from rollcast_operator.queueing.resources import PodSize
from rollcast_operator.redis_link import RedisAddress, RedisLink
from rollcast_operator.settings import Json


@dataclass(frozen=True)
class OwnedObjects:
    """A job's pods and Workloads, as they were listed."""

    pods: list[Pod]
    taken_names: set[str]
    """The names of the terminating pods of an earlier job with the same name."""
    workloads: dict[str, Json] | None
    """They are None if the cluster has no Kueue."""
    read_at: float


@dataclass
class JobCache:
    """One job's entry."""

    uid: str
    phase: Phase = Phase.PENDING
    reason: str = "Starting"
    queue_cause: QueueCause | None = None
    has_learner: bool = False
    restarts: Counter[tuple[str, ExitCause]] = field(default_factory=Counter)
    """The restarts that this replica has seen, by role and cause."""
    passes: int = 0
    grace_until: float = 0.0
    """The time before which the startup timeout does not fail the job."""
    apply_error: BlockedReason | None = None
    """Why the last pass could not create something."""
    blocked_passes: int = 0
    """The number of passes in a row that had such an error."""
    dependencies_checked_at: float = 0.0
    has_lost_turn: bool = False
    """Whether the queue has given the job's capacity to others while the job could create no pod."""
    redis_address: RedisAddress | None = None
    redis_link: RedisLink | None = None
    warnings: set[str] = field(default_factory=set)
    """The warnings that have been recorded as Events."""
    replicas: int | None = None
    """`spec.actor.replicas` at the last pass."""
    objects: OwnedObjects | None = None
    """The last listing, unless something has changed since."""
    changes: int = 0
    """It counts the changes, so that a listing that one overtook is not kept."""
    may_reuse_objects: bool = False
    """Whether the next pass was asked for by something that says nothing about pods, such as progress."""
    priority: Priority | None = None
    """It is None if the operator may not read the job's PriorityClass."""
    sizes: tuple[object, dict[str, PodSize]] | None = None
    """The size of a new pod of each role, after what that was worked out from."""

    def drop_objects(self) -> None:
        self.objects, self.changes = None, self.changes + 1
