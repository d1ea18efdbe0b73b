"""Divides a job's components into those of its core and the spare ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from rollcast.lifecycle.components import Component, Role, components
from rollcast.lifecycle.status import ComponentState
from rollcast_operator.jobs import StoredJob, active_pod_names
from rollcast_operator.observe import Pod


@dataclass(frozen=True)
class Members:
    """The components that can still run."""

    core: list[Component]
    spare: list[Component]
    """In the order in which they get capacity."""


def core_actors(job: StoredJob) -> int:
    """The number of actors without which the job cannot run."""
    spec = job.model.spec
    needs_all = not spec.fault_tolerance.enable_rejoin or bool(spec.training and spec.training.wait_for_all_actors)
    if needs_all and not spec.actor.autoscale:
        return spec.actor.replicas
    return min(spec.fault_tolerance.minimal_peers, spec.actor.replicas)


def members_of(job: StoredJob, live: Mapping[str, Pod], barred: Collection[str] = ()) -> Members:
    """Any actors but the `barred` will do for the core, so those whose `live` pod already has a place come first."""
    ended = (ComponentState.FINISHED, ComponentState.FAILED)
    gone = {*barred, *(name for name, record in job.status.components.items() if record.state in ended)}
    wanted = [component for component in components(job.model) if component.name not in gone]

    def order(component: Component) -> tuple[bool, bool]:
        pod = live.get(component.name)
        return not (pod and pod.has_node), pod is None

    actors, count = sorted((c for c in wanted if c.role is Role.ACTOR), key=order), core_actors(job)
    learners, evaluators = ([c for c in wanted if c.role is role] for role in (Role.LEARNER, Role.EVALUATOR))
    return Members([*learners, *actors[:count]], sorted([*evaluators, *actors[count:]], key=order))


def live_pods(job: StoredJob, pods: Sequence[Pod]) -> dict[str, Pod]:
    """The pod of each component's current incarnation, by component name, unless it has ended or is being deleted."""
    active = active_pod_names(job.status)
    return {pod.component: pod for pod in pods if pod.name in active and not pod.exit}
