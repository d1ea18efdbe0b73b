"""`spec.training.agents`: the policies of a PettingZoo environment's agents, and whom they play against."""

from typing import Annotated, Any, Literal

from pydantic import Field

from rollcast.spec.base import Fraction, Model, StepCount, Text, added_later

MAX_LEAGUE_SIZE = 64


class AgentPolicy(Model):
    """One policy, and the agents that act with it."""

    name: Annotated[str, Field(min_length=1, max_length=253)]
    """The policy's name."""
    agents: Annotated[list[Annotated[str, Field(max_length=253)]], Field(min_length=1, max_length=1024)]
    """The names of the agents that act with this policy, with * and ? as wildcards. Their spaces must be equal."""
    initial_policy: Annotated[Text, Field(min_length=1)] | None = None
    """A run folder, policy file or checkpoint from which this policy starts, in place of the job's `initialPolicy`. It
    takes the weights that its first agent had there."""
    frozen: bool = added_later(False)
    """If true, the policy acts but does not learn."""
    scripted: Annotated[str, Field(pattern=r"^(random|[A-Za-z_][\w.]*:[A-Za-z_][\w.]*)$", max_length=1024)] | None = (
        None
    )
    """Your own class that chooses the actions, as module:Class, or `random`. The policy then has no network."""
    kwargs: dict[str, Any] | None = None
    """Keyword arguments for the `scripted` class."""


class League(Model):
    """Self-play against snapshots of the policy's earlier versions."""

    every_steps: StepCount = 50_000
    """A snapshot is taken of the first policy version at or after each multiple of this many steps."""
    size: Annotated[int, Field(ge=2, le=MAX_LEAGUE_SIZE)] = 16
    """The most snapshots that are kept. They stay spread over the whole run, and include its first and its newest."""
    sampling: Literal["uniform", "prioritized"] = "prioritized"
    """How a snapshot is drawn for an episode. `prioritized` prefers those that the policy has lately lost to."""
    self_play: Fraction = 0.2
    """The share of episodes in which the current version plays every seat, and all are learned from."""


class Agents(Model):
    """Which agents of a PettingZoo environment share a policy, and how those learn."""

    policies: Annotated[list[AgentPolicy], Field(max_length=1024)] = []
    """Policies with the agents that use them. An agent acts with the first policy that names it."""
    share: bool = True
    """If true, agents that `policies` does not name share a policy when their spaces are equal. If false, each has
    its own."""
    critic: Literal["observation", "state"] = added_later("observation")
    """With `state`, each critic gets the environment's `state()` beside its agent's observation. With PPO, that is
    MAPPO."""
    league: League | None = None
    """Self-play against earlier versions. `league: {}` takes every default."""
