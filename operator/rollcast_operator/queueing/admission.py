"""What one job asks of the queue, and what it does with its turn. It keeps its core only if it gets all of it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from rollcast.lifecycle.components import Role, components
from rollcast.lifecycle.status import ComponentState, Phase, seconds_of, timestamp
from rollcast.lifecycle.supervision import NEVER_FITS, QUEUED, BlockedReason
from rollcast.spec.cluster_status import QueueCause, QueueStatus, Shortage
from rollcast_operator.jobs import REDIS, StoredJob
from rollcast_operator.observe import Pod, Unplaced
from rollcast_operator.queueing.members import Members, live_pods, members_of
from rollcast_operator.queueing.resources import PodSize
from rollcast_operator.queueing.turns import UNLIMITED, Demand, Turn, can_be_helped

POD_OVER_QUOTA = "PodOverQuota"
"""The reason of the error with which the API server refuses a pod. It never appears in a status."""
MAX_PAUSE_SECONDS = 600


@dataclass(frozen=True)
class Priority:
    """What a job's PriorityClass says."""

    value: int = 0
    preempts: bool = True


@dataclass(frozen=True)
class Grant:
    """All that the queue and Kueue have decided about one job."""

    turn: Turn = UNLIMITED
    priority: Priority = Priority()
    barred: Collection[str] = ()
    """The spare components that Kueue has not admitted."""


@dataclass(frozen=True)
class Admission:
    """Which of a job's pods may exist now."""

    queue: QueueStatus
    withheld: Collection[str] = ()
    """The components that must not run."""
    has_redis: bool = True
    waiting: BlockedReason | None = None
    wake_at: float | None = None


def demand_of(
    job: StoredJob,
    pods: Sequence[Pod],
    sizes: Mapping[str, PodSize],
    priority: Priority,
    now: float,
    *,
    wants_core: bool = True,
    barred: Collection[str] = (),
) -> Demand:
    """What the job has and wants. `sizes` has the size of a new pod of each role."""
    held = [pod for pod in pods if pod.takes_capacity(now)]
    identity, sizes_held = (job.namespace, job.name, job.created), tuple(pod.size for pod in held)
    on_nodes = any(pod.has_node for pod in held)
    if job.status.finished or job.model.spec.suspend or not wants_core:
        return Demand(*identity, held=sizes_held, on_nodes=on_nodes)
    live, queue = live_pods(job, pods), _queue_of(job)
    members = members_of(job, live, barred)

    def size_of(name: str, role: str) -> PodSize:
        return live[name].size if name in live else sizes[role]

    redis = () if job.external_redis else (next((pod.size for pod in held if pod.role == REDIS), sizes[REDIS]),)
    return Demand(
        *identity,
        core=(*redis, *(size_of(c.name, c.role) for c in members.core)),
        spare=tuple(size_of(c.name, c.role) for c in members.spare),
        spare_placed=sum(c.name in live and not live[c.name].unplaced for c in members.spare),
        unplaced=tuple(live[c.name].size for c in members.core if c.name in live and live[c.name].unplaced),
        held=sizes_held,
        on_nodes=on_nodes,
        admitted=queue.admitted,
        shortage=queue.shortage,
        priority=priority.value,
        preempts=priority.preempts,
        preemptible=job.model.spec.fault_tolerance.enable_rejoin,
    )


def admit(
    job: StoredJob,
    pods: Sequence[Pod],
    redis: Pod | None,
    grant: Grant,
    apply_error: BlockedReason | None,
    now: float,
    hold_seconds: float,
) -> Admission:
    """Decides which of the job's components are withheld, and whether it gives its core back."""
    old, turn, live = _queue_of(job), grant.turn, live_pods(job, pods)
    queue = QueueStatus(priority=grant.priority.value, workloads=old.workloads, shortage=old.shortage)
    if job.status.finished or job.model.spec.suspend:
        return Admission(queue.model_copy(update={"shortage": None}))
    members = members_of(job, live, grant.barred)
    core = _core_pods(job, members, live, redis)
    if turn.cause:
        return _without_turn(job, queue, core, turn, now, hold_seconds)

    policy, is_running = job.model.spec.fault_tolerance, job.status.phase is Phase.RUNNING
    # The job must stop before its learner's own timeout would fail it.
    patience = (policy.timeout_for_minimal_peers_seconds if is_running else policy.startup_timeout_seconds) / 2
    unplaced = [(pod, pod.unplaced) for pod in core.values() if pod and pod.unplaced]
    refusal = next((why for _, why in unplaced if not why.will_end), None)
    if not refusal and apply_error and apply_error.reason == POD_OVER_QUOTA and not all(core.values()):
        refusal = Unplaced(QueueCause.QUOTA, apply_error.message)
    shortage = _next_shortage(old.shortage, refusal, list(core.values()), turn.rivals, now)
    withheld = {
        *(c.name for c in members.spare[len(members.spare) if turn.spare is None else turn.spare :]),
        *grant.barred,
    }
    queue = queue.model_copy(update={"admitted": True, "withheld": len(withheld), "shortage": shortage})

    if shortage and shortage.since and refusal:
        deadline = seconds_of(shortage.since) + min(hold_seconds, patience)
        if now >= deadline:
            queue = queue.model_copy(update={"shortage": _given_back(shortage, turn.rivals, now, hold_seconds)})
            turn = Turn(shortage.cause, shortage.message, keeps_pending=turn.keeps_pending)
            return _without_turn(job, queue, core, turn, now, hold_seconds)
        # It looks again every second, because that is how often more spare pods are shed for it.
        return _waiting(queue, withheld, shortage.cause, shortage.message, min(deadline, now + 1))
    if unplaced:  # A gate or a preemption is about to make way, and a new pod would lose its place there.
        pod, why = min(unplaced, key=lambda pair: pair[0].created)
        if now < pod.created + patience:
            return _waiting(queue, withheld, why.cause, why.message, pod.created + patience)
        if is_running:
            return _without_turn(job, queue, core, Turn(why.cause, why.message), now, hold_seconds, wake_at=now)
        learners = {c.name for c in members.core if c.role is Role.LEARNER}
        return _waiting(queue, withheld | learners - {pod.component for pod, _ in unplaced}, why.cause, why.message)
    if shortage:
        return _waiting(queue, withheld, shortage.cause, shortage.message)
    if apply_error and apply_error.reason == NEVER_FITS:  # A quota has refused its claim, Secret or Service.
        return _waiting(queue, withheld, QueueCause.QUOTA, apply_error.message)
    return Admission(queue, withheld)


def _queue_of(job: StoredJob) -> QueueStatus:
    if job.status.queue is None:  # An earlier release may have started the job.
        return QueueStatus(admitted=job.status.phase in (Phase.PENDING, Phase.RUNNING) and bool(job.status.components))
    if job.generation != job.status.observed_generation and not job.status.queue.admitted:
        return job.status.queue.model_copy(update={"shortage": None})  # The edit may have made the job fit.
    return job.status.queue


def _core_pods(job: StoredJob, members: Members, live: Mapping[str, Pod], redis: Pod | None) -> dict[str, Pod | None]:
    """The pod of each member of the core that should have one, by its name."""
    resting = {name for name, record in job.status.components.items() if record.state is ComponentState.WAITING}
    core = {c.name: live.get(c.name) for c in members.core if c.name not in resting}
    return core if job.external_redis else core | {REDIS: redis}


def _next_shortage(
    old: Shortage | None, refusal: Unplaced | None, core: list[Pod | None], rivals: int, now: float
) -> Shortage | None:
    if refusal is None:
        # The scheduler may not have looked at the pods of a new attempt yet.
        needs_nodes = old is not None and old.attempts > 0 and old.cause is QueueCause.SCHEDULER
        return None if all(pod and (pod.has_node or not needs_nodes) for pod in core) else old
    return Shortage(
        cause=refusal.cause,
        message=refusal.message,
        lacking=list(refusal.lacking),
        since=(old and old.since) or timestamp(now),
        attempts=old.attempts if old else 0,
        rivals=max(old.rivals if old and old.since else 0, rivals),
        blocks_others=old.blocks_others if old else True,
    )


def _given_back(shortage: Shortage, rivals: int, now: float, hold_seconds: float) -> Shortage:
    # If no other job was in its way throughout, then waiting for jobs to end will not help.
    was_alone = shortage.rivals == 0 and can_be_helped(shortage)
    retry_at = timestamp(now + _pause(shortage.attempts + 1, hold_seconds))
    changes = {"since": None, "attempts": shortage.attempts + 1, "rivals": rivals, "retry_at": retry_at}
    return shortage.model_copy(update=changes | {"blocks_others": shortage.blocks_others and not was_alone})


def _pause(attempts: int, hold_seconds: float) -> float:
    return float(min(hold_seconds * 2 ** min(attempts - 1, 20), MAX_PAUSE_SECONDS))


def _without_turn(
    job: StoredJob,
    queue: QueueStatus,
    core: Mapping[str, Pod | None],
    turn: Turn,
    now: float,
    hold_seconds: float,
    wake_at: float | None = None,
) -> Admission:
    """The job has no pods, except perhaps one that waits for a node. It takes no room, and an autoscaler sees it."""
    assert turn.cause
    shortage, message, kept = queue.shortage, turn.message, set[str]()
    if shortage and shortage.since:
        shortage = shortage.model_copy(update={"since": None})
    if shortage and shortage.retry_at and turn.keeps_pending:
        existing = {name: pod for name, pod in core.items() if pod}
        kept = set([name for name, pod in existing.items() if pod.unplaced][:1])  # More would take turns on the nodes.
        waited = now - seconds_of(shortage.retry_at) + _pause(shortage.attempts, hold_seconds)
        # A pod that is placed right away has only taken the room of the job's other pods.
        if existing and not kept and not queue.admitted and waited > hold_seconds / 2:
            kept, shortage = set(existing), shortage.model_copy(update={"retry_at": timestamp(now - 1)})
            wake_at = now
    if shortage and shortage.retry_at and seconds_of(shortage.retry_at) > now:
        wake_at = wake_at or seconds_of(shortage.retry_at)
    if shortage and turn.cause is QueueCause.SCHEDULER and not (shortage.lacking and shortage.blocks_others):
        message = f"the job can never fit on the nodes as they are, even without other jobs: {message}"
    queue = queue.model_copy(update={"admitted": False, "withheld": 0, "shortage": shortage})
    withheld = {component.name for component in components(job.model)} - kept
    return _waiting(queue, withheld, turn.cause, message, wake_at, has_redis=REDIS in kept)


def _waiting(
    queue: QueueStatus,
    withheld: Collection[str],
    cause: QueueCause,
    message: str,
    wake_at: float | None = None,
    *,
    has_redis: bool = True,
) -> Admission:
    waiting = BlockedReason(NEVER_FITS if cause is QueueCause.NEVER_FITS else QUEUED, message)
    return Admission(queue.model_copy(update={"cause": cause}), withheld, has_redis, waiting, wake_at)
