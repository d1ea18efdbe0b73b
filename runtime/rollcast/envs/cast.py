"""An environment's agents, grouped by the policy that they act with. A Gymnasium environment has one of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from rollcast.envs.gymnasium_spaces import spaces_of, spaces_of_agent
from rollcast.envs.spaces import Spaces
from rollcast.errors import UnfixableError

SOLE_AGENT = "agent"
_KINDS = {"single": "one agent", "parallel": "agents that step together", "turns": "agents that take turns"}


@dataclass(frozen=True)
class Part:
    """One policy, and the agents that play it."""

    name: str
    spaces: Spaces
    agents: tuple[str, ...]


@dataclass(frozen=True)
class Cast:
    kind: Literal["single", "parallel", "turns"]
    parts: tuple[Part, ...]

    @property
    def single(self) -> bool:
        return self.kind == "single"

    @property
    def agents(self) -> dict[str, Spaces]:
        return {agent: part.spaces for part in self.parts for agent in part.agents}

    def difference(self, other: "Cast") -> tuple[str, str] | None:
        """What this has, and what the other has in its place. How agents are grouped does not count."""
        ours, theirs = self.agents, other.agents
        if self.kind != other.kind:
            return _KINDS[self.kind], _KINDS[other.kind]
        if ours.keys() != theirs.keys():
            return f"the agents {_listed(list(ours))}", _listed(list(theirs))
        for agent, spaces in ours.items():
            if spaces != theirs[agent]:
                found = "other action bounds" if str(spaces) == str(theirs[agent]) else str(theirs[agent])
                return str(spaces) if self.single else f"{agent} with {spaces}", found
        return None


def solo(spaces: Spaces) -> Cast:
    return Cast("single", (Part(SOLE_AGENT, spaces, (SOLE_AGENT,)),))


def cast_of(env: Any) -> Cast:
    """With a part for each agent."""
    if not callable(env.action_space):
        return solo(spaces_of(env))
    agents = list(getattr(env, "possible_agents", ()))
    if not agents or len(set(map(str, agents))) < len(agents):
        raise UnfixableError("a PettingZoo environment needs possible_agents: all its agents, with different names")
    parts = tuple(Part(str(agent), spaces_of_agent(env, agent), (str(agent),)) for agent in agents)
    return Cast("turns" if hasattr(env, "last") else "parallel", parts)


def regroup(cast: Cast, policies: Sequence[tuple[str, Sequence[str]]], *, share: bool) -> Cast:
    """The job's `agents`. A policy that it does not name takes the name of its first agent."""
    left, parts = cast.agents, []
    for name, patterns in policies:
        for pattern in patterns:
            if cast.single or not any(_matches(agent, pattern) for agent in cast.agents):
                has = "is not a PettingZoo one" if cast.single else f"has {_listed(list(cast.agents))}"
                raise UnfixableError(f"agents.policies: {pattern!r} matches no agent; the environment {has}")
        members = {agent: left.pop(agent) for agent in list(left) if any(_matches(agent, p) for p in patterns)}
        if not members:
            raise UnfixableError(f"agents.policies: earlier policies have taken all the agents of {name}")
        (first, spaces), *others = members.items()
        for agent, theirs in others:
            if theirs != spaces:
                raise UnfixableError(f"{first} and {agent} cannot share the policy {name}: {spaces}, against {theirs}")
        parts.append(Part(name, spaces, tuple(members)))
    groups: dict[Spaces | str, list[str]] = {}
    for agent, spaces in left.items():
        groups.setdefault(spaces if share else agent, []).append(agent)
    parts += [Part(agents[0], left[agents[0]], tuple(agents)) for agents in groups.values()]
    if len(set(names := [part.name for part in parts])) < len(names):
        raise UnfixableError(f"agents.policies: two policies have the name {max(names, key=names.count)}")
    return Cast(cast.kind, tuple(parts))


def _matches(agent: str, pattern: str) -> bool:
    return fnmatchcase(agent, pattern.replace("[", "[[]"))


def _listed(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
