"""The components of a job, which are its learners, actors and evaluators, and their names."""

from dataclasses import dataclass
from enum import StrEnum

from rollcast.spec.job import TrainingJob
from rollcast.spec.roles import ActorSpec, EvaluatorSpec, LearnerSpec


class Role(StrEnum):
    """What a component does in a job."""

    LEARNER = "learner"
    ACTOR = "actor"
    EVALUATOR = "evaluator"


@dataclass(frozen=True)
class Component:
    """One learner, actor or evaluator. Each start of it, as a process or as a pod, is called an incarnation."""

    job: str
    role: Role
    index: int

    @property
    def name(self) -> str:
        """The name, such as `cartpole-actor-0`, which stays the same after every restart."""
        return f"{self.job}-{self.role}-{self.index}"

    @property
    def is_lead_learner(self) -> bool:
        """Whether this is learner 0, which alone has the run folder and reports the job's progress."""
        return self.role is Role.LEARNER and self.index == 0


def role_spec(job: TrainingJob, role: Role) -> LearnerSpec | ActorSpec | EvaluatorSpec:
    """The part of the job's spec that describes a role, such as `spec.actor`."""
    spec: LearnerSpec | ActorSpec | EvaluatorSpec = getattr(job.spec, role)
    return spec


def components(job: TrainingJob) -> list[Component]:
    """Every component that the job asks for, with learner 0 first."""
    return [
        Component(job.metadata.name, role, index) for role in Role for index in range(role_spec(job, role).replicas)
    ]
