"""`spec.training.env`: the environment and its wrappers."""

from typing import Annotated, Any

from pydantic import Field

from rollcast.spec.base import Count, ImportPath, Model, Text


class Wrapper(Model):
    """An environment wrapper: a class or function that takes an environment and returns another."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z_][\w.]*(:[A-Za-z_][\w.]*)?$", max_length=1024)]
    """The wrapper, as module:callable, or the name of one of Gymnasium's own, such as TimeLimit."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the wrapper."""


class Env(Model):
    """The environment. Give exactly one of `id` and `factory`."""

    id: Annotated[Text, Field(min_length=1)] | None = None
    """A Gymnasium id, such as CartPole-v1, or module:Id to import the module that registers it."""
    factory: ImportPath | None = None
    """A function or class that returns one Gymnasium or PettingZoo environment, as module:callable."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for gymnasium.make or the factory."""
    wrappers: Annotated[list[Wrapper], Field(max_length=64)] = []
    """Wrappers to apply to the environment, from the innermost to the outermost."""
    atari: bool = False
    """Applies the usual Atari preprocessing: four stacked 84x84 grey frames, a frame skip of 4, and sign rewards."""
    batched: bool = False
    """Makes each shard one vector environment, from the id's vector entry point or from `factory(num_envs=N)`."""
    fresh_each_episode: bool = False
    """Builds a new environment for every episode. Exact recovery needs this if any state survives a seeded reset."""
    max_replay_steps: Count = 100_000
    """The longest unfinished episode, in steps, whose actions are kept so that another actor can resimulate it."""


class EvaluationEnv(Model):
    """How the environment of evaluations differs from that of training. Its spaces must be the same."""

    id: Annotated[Text, Field(min_length=1)] | None = None
    """Another Gymnasium id, in place of the training environment's `id` or `factory`."""
    factory: ImportPath | None = None
    """Another factory, in place of the training environment's `id` or `factory`."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments. They override the training environment's, or with `id` or `factory` replace them all."""
    wrappers: Annotated[list[Wrapper], Field(max_length=64)] | None = None
    """Wrappers, in place of the training environment's."""
    batched: bool | None = None
    """Whether this is a vector environment. By default it is one if the training environment is."""

    def applied_to(self, env: Env) -> Env:
        """Returns the training environment `env` with these differences."""
        other = {"id": self.id, "factory": self.factory} if self.id or self.factory else {}
        given = {name: value for name, value in self if value is not None} | other
        return env.model_copy(update=given | {"kwargs": self.kwargs if other else env.kwargs | self.kwargs})
