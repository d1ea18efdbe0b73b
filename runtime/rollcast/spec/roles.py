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
    """Its value, taken literally."""


class RoleSpec(Container):
    """What every role takes."""

    command: Annotated[list[Text], Field(min_length=1, max_length=256)] | None = None
    """The program and its arguments, taken literally. Needed when the job has no `training`."""
    env: Annotated[list[EnvVar], Field(max_length=256)] = []
    """More environment variables."""


class Learner(RoleSpec):
    """The components that learn. The end of the first is the job's end."""

    replicas: Annotated[int, Field(ge=1, le=MAX_LEARNERS)] = 1
    """Several built-in learners share each gradient step. Their number affects the weights."""


class Actor(RoleSpec):
    """The components that step environments."""

    replicas: Annotated[int, Field(ge=0, le=MAX_REPLICAS)] = 2
    """How many actors. This may change while the job runs, and never changes the result."""


class Evaluator(RoleSpec):
    """The components that play evaluation episodes."""

    replicas: Annotated[int, Field(ge=0, le=MAX_REPLICAS)] = 0
    """How many evaluators. With none, actors evaluate."""
