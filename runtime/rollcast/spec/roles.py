"""`spec.learner`, `spec.actor` and `spec.evaluator`: how many of each component, and what they run."""

from typing import Annotated

from pydantic import Field

from rollcast.spec.base import Model, Text
from rollcast.spec.kubernetes import Container

MAX_REPLICAS = 5000
MAX_LEARNERS = 64


class EnvVar(Model):
    """An environment variable."""

    name: Annotated[str, Field(pattern=r"^[-._a-zA-Z][-._a-zA-Z0-9]*$", max_length=253)]
    """The variable's name."""
    value: Text = ""
    """The variable's value. It is taken literally, so $(NAME) is not expanded."""


class RoleSpec(Container):
    """The fields that learners, actors and evaluators all have."""

    command: Annotated[list[Text], Field(min_length=1, max_length=256)] | None = None
    """The program to run and its arguments, taken literally. It is required if the job has no `training`."""
    env: Annotated[list[EnvVar], Field(max_length=256)] = []
    """Environment variables for this role, in addition to those that Rollcast sets."""


class LearnerSpec(RoleSpec):
    """The components that update the policy. The job ends when learner 0 ends."""

    replicas: Annotated[int, Field(ge=1, le=MAX_LEARNERS)] = 1
    """The number of learners. Several built-in learners share each gradient step, so it affects the weights."""


class Autoscale(Model):
    """The range within which the number of actors is chosen."""

    min: Annotated[int, Field(ge=1, le=MAX_REPLICAS)] = 1
    """The fewest actors. It must not be below `faultTolerance.minimalPeers`."""
    max: Annotated[int, Field(ge=1, le=MAX_REPLICAS)]
    """The most actors. No more than `training.shards` are ever started."""


class ActorSpec(RoleSpec):
    """The components that step environments."""

    replicas: Annotated[int, Field(ge=0, le=MAX_REPLICAS)] = 2
    """The number of actors. It may change while the job runs, and does not affect the weights of a sync job."""
    autoscale: Autoscale | None = None
    """Chooses the number of actors from the measured time of collecting and learning. `replicas` is then only the
    number to start with."""


class EvaluatorSpec(RoleSpec):
    """The components that play evaluation episodes."""

    replicas: Annotated[int, Field(ge=0, le=MAX_REPLICAS)] = 0
    """The number of evaluators. With none, the actors play the evaluation episodes."""
