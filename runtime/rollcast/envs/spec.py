"""An environment's agents, grouped by the policy that they act with. A Gymnasium environment has one of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

import msgspec

from rollcast.envs.gymnasium_spaces import spaces_of, spaces_of_agent
from rollcast.envs.spaces import Spaces
from rollcast.errors import UnfixableError

SOLE_AGENT = "agent"
_KINDS = {"single": "one agent", "parallel": "agents that step together", "turns": "agents that take turns"}


@dataclass(frozen=True)
class PolicyGroup:
    """One policy, and the agents that play it."""

    name: str
    spaces: Spaces
    agents: tuple[str, ...]


@dataclass(frozen=True)
class EnvSpec:
    kind: Literal["single", "parallel", "turns"]
    groups: tuple[PolicyGroup, ...]

    @property
    def single_agent(self) -> bool:
        return self.kind == "single"

    @property
    def agents(self) -> dict[str, Spaces]:
        return {agent: part.spaces for part in self.groups for agent in part.agents}

    def difference(self, other: "EnvSpec") -> tuple[str, str] | None:
        """What this has, and what the other has in its place. How agents are grouped does not count."""
        ours, theirs = self.agents, other.agents
        if self.kind != other.kind:
            return _KINDS[self.kind], _KINDS[other.kind]
        if ours.keys() != theirs.keys():
            return f"the agents {_listed(list(ours))}", _listed(list(theirs))
        for agent, spaces in ours.items():
            if spaces != theirs[agent]:
                found = "other action bounds" if str(spaces) == str(theirs[agent]) else str(theirs[agent])
                return str(spaces) if self.single_agent else f"{agent} with {spaces}", found
        return None

    def to_document(self) -> dict[str, Any]:
        """Returns the JSON object that policy files and checkpoints hold."""
        return dict(msgspec.to_builtins(_StoredEnvSpec(self.kind, self.groups)))

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> "EnvSpec":
        """Reads what `to_document` wrote. Raises ValueError if the document is not valid."""
        stored = msgspec.convert(document, _StoredEnvSpec)
        return cls(stored.kind, stored.parts)


@dataclass(frozen=True)
class _StoredEnvSpec:
    kind: Literal["single", "parallel", "turns"]
    parts: tuple[PolicyGroup, ...]


def single_agent_spec(spaces: Spaces) -> EnvSpec:
    return EnvSpec("single", (PolicyGroup(SOLE_AGENT, spaces, (SOLE_AGENT,)),))


def env_spec_of(env: Any) -> EnvSpec:
    """With a part for each agent."""
    if not callable(env.action_space):
        return single_agent_spec(spaces_of(env))
    agents = list(getattr(env, "possible_agents", ()))
    if not agents or len(set(map(str, agents))) < len(agents):
        raise UnfixableError("a PettingZoo environment needs possible_agents: all its agents, with different names")
    parts = tuple(PolicyGroup(str(agent), spaces_of_agent(env, agent), (str(agent),)) for agent in agents)
    return EnvSpec("turns" if hasattr(env, "last") else "parallel", parts)


def group_agents(env_spec: EnvSpec, policies: Sequence[tuple[str, Sequence[str]]], *, share: bool) -> EnvSpec:
    """The job's `agents`. A policy that it does not name takes the name of its first agent."""
    left, parts = env_spec.agents, []
    for name, patterns in policies:
        for pattern in patterns:
            if env_spec.single_agent or not any(_matches(agent, pattern) for agent in env_spec.agents):
                has = "is not a PettingZoo one" if env_spec.single_agent else f"has {_listed(list(env_spec.agents))}"
                raise UnfixableError(f"agents.policies: {pattern!r} matches no agent; the environment {has}")
        members = {agent: left.pop(agent) for agent in list(left) if any(_matches(agent, p) for p in patterns)}
        if not members:
            raise UnfixableError(f"agents.policies: earlier policies have taken all the agents of {name}")
        (first, spaces), *others = members.items()
        for agent, theirs in others:
            if theirs != spaces:
                raise UnfixableError(f"{first} and {agent} cannot share the policy {name}: {spaces}, against {theirs}")
        parts.append(PolicyGroup(name, spaces, tuple(members)))
    groups: dict[Spaces | str, list[str]] = {}
    for agent, spaces in left.items():
        groups.setdefault(spaces if share else agent, []).append(agent)
    parts += [PolicyGroup(agents[0], left[agents[0]], tuple(agents)) for agents in groups.values()]
    if len(set(names := [part.name for part in parts])) < len(names):
        raise UnfixableError(f"agents.policies: two policies have the name {max(names, key=names.count)}")
    return EnvSpec(env_spec.kind, tuple(parts))


def _matches(agent: str, pattern: str) -> bool:
    return fnmatchcase(agent, pattern.replace("[", "[[]"))


def _listed(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
