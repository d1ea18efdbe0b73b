"""The components of a job, and their names."""

from dataclasses import dataclass
from enum import StrEnum

from rollcast.spec.job import TrainingJob
from rollcast.spec.roles import Actor, Evaluator, Learner


class Role(StrEnum):
    LEARNER = "learner"
    ACTOR = "actor"
    EVALUATOR = "evaluator"


@dataclass(frozen=True)
class Component:
    job: str
    role: Role
    index: int

    @property
    def name(self) -> str:
        """The same after every restart."""
        return f"{self.job}-{self.role}-{self.index}"

    @property
    def is_lead_learner(self) -> bool:
        """Learner 0 alone has the run folder, and reports the job's progress."""
        return self.role is Role.LEARNER and self.index == 0


def role_spec(job: TrainingJob, role: Role) -> Learner | Actor | Evaluator:
    spec: Learner | Actor | Evaluator = getattr(job.spec, role)
    return spec


def components(job: TrainingJob) -> list[Component]:
    """Every component that the job asks for, the learner first."""
    return [
        Component(job.metadata.name, role, index) for role in Role for index in range(role_spec(job, role).replicas)
    ]
