"""What an edit to a job means for the pods that were made before it."""

from collections.abc import Mapping, Sequence

from rollcast.lifecycle.components import Role, components
from rollcast.lifecycle.conditions import next_condition
from rollcast.lifecycle.status import Phase
from rollcast.spec.cluster_status import ClusterStatus
from rollcast_operator.jobs import StoredJob, active_pod_names
from rollcast_operator.manifests.layers import settings_hash
from rollcast_operator.observe import Pod

_MAX_PODS_NAMED = 5


def learners_to_restart(job: StoredJob, pods: Sequence[Pod], now: float) -> list[str]:
    """The built-in learners, if `steps` has been raised since they started. They stay stopped until they have saved."""
    active = active_pod_names(job.status)
    stopping = (pod for pod in _with_fewer_steps(job, pods) if pod.name in active or _is_saving(pod, now))
    return [c.name for c in components(job.model) if c.role is Role.LEARNER] if any(stopping) else []


def with_up_to_date(
    job: StoredJob, status: ClusterStatus, pods: Sequence[Pod], spec_hashes: Mapping[str, str], now: float
) -> ClusterStatus:
    """Adds the condition that says whether every pod has the job's present spec."""
    settings = {role: settings_hash(job, role) for role in spec_hashes}
    outdated = sorted(
        pod.name
        for pod in pods
        if pod.role in spec_hashes and not pod.exit and status.phase in (Phase.PENDING, Phase.RUNNING)
        if pod.spec_hash != spec_hashes[pod.role] or pod.settings_hash not in (None, settings[pod.role])
    )
    latest = {f"{name}-{record.incarnation}" for name, record in status.components.items()}
    reason, message = "Applied", ""
    if outdated:
        more = f" and {len(outdated) - _MAX_PODS_NAMED} more" if len(outdated) > _MAX_PODS_NAMED else ""
        reason = "PodsOutdated"
        message = (
            f"an edit has not reached {', '.join(outdated[:_MAX_PODS_NAMED])}{more}. Each gets it when it restarts; "
        )
        message += "to restart them all, suspend the job and resume it"
    elif status.finished and any(pod.name in latest for pod in _with_fewer_steps(job, pods)):
        reason, message = "JobEnded", f"the job ended before its steps were raised; run `rollcast retry {job.name}`"
    condition = next_condition(job.status.conditions, "UpToDate", not message, reason, message, now, job.generation)
    return status.model_copy(update={"conditions": [*status.conditions, condition]})


def _with_fewer_steps(job: StoredJob, pods: Sequence[Pod]) -> list[Pod]:
    training = job.model.spec.training
    if training is None or job.model.spec.learner.command:
        return []
    return [pod for pod in pods if pod.steps is not None and pod.steps < training.steps]


def _is_saving(pod: Pod, now: float) -> bool:
    return pod.takes_capacity(now) and pod.report is None and (pod.deleting or not pod.exit)
