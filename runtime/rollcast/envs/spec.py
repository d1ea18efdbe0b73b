"""An environment's agents and their spaces, grouped by the policy that they act with."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

import msgspec

from rollcast.envs.gymnasium_spaces import spaces_of, spaces_of_agent
from rollcast.envs.spaces import Space, Spaces
from rollcast.errors import UnfixableError

SINGLE_AGENT_NAME = "agent"
_KIND_DESCRIPTIONS = {"single": "one agent", "parallel": "agents that step together", "turns": "agents that take turns"}


@dataclass(frozen=True)
class Script:
    """A player that is code, and not a network."""

    name: str
    """The user's class as module:Class, or `random`."""
    kwargs: str = "{}"
    """Its keyword arguments, as JSON text."""


@dataclass(frozen=True)
class PolicyGroup:
    """The agents that share one policy, and the spaces that they all have."""

    name: str
    spaces: Spaces
    agents: tuple[str, ...]
    frozen: bool = False
    script: Script | None = None

    @property
    def learns(self) -> bool:
        return not (self.frozen or self.script)


@dataclass(frozen=True)
class EnvSpec:
    """What a learner needs to know about an environment without building it: its agents, spaces and policies.

    A Gymnasium environment has one group with one agent.
    """

    kind: Literal["single", "parallel", "turns"]
    """"single" for Gymnasium, "parallel" for PettingZoo's Parallel API, and "turns" for its AEC API."""
    groups: tuple[PolicyGroup, ...]
    """One group for each of the job's policies."""
    saves_state: bool = False
    """Whether the environment moves between actors by its `get_state` and `set_state`, and not by resimulation."""
    state: Space | None = field(default=None, compare=False)
    """The space of a PettingZoo environment's `state()`. Only a new run needs it, so files do not hold it."""

    @property
    def sides(self) -> list[frozenset[str]]:
        """The agents of each side in a game: each policy that learns is one, or if there is only one, each agent."""
        learning = [group.agents for group in self.groups if group.learns]
        return [frozenset(side) for side in (learning if learning[1:] else zip(*learning, strict=True))]

    @property
    def learning_agents(self) -> frozenset[str]:
        """The agents whose policies are neither frozen nor scripted."""
        return frozenset(agent for group in self.groups if group.learns for agent in group.agents)

    @property
    def single_agent(self) -> bool:
        """Whether this is a Gymnasium environment, rather than a PettingZoo one."""
        return self.kind == "single"

    @property
    def agents(self) -> dict[str, Spaces]:
        """The spaces of each agent, by name."""
        return {agent: group.spaces for group in self.groups for agent in group.agents}

    def difference(self, other: "EnvSpec") -> tuple[str, str] | None:
        """Describes the first mismatch as (what this has, what `other` has instead), or returns None if there is none.

        How the agents are grouped into policies does not count.
        """
        ours, theirs = ({agent: spaces.of_env for agent, spaces in one.agents.items()} for one in (self, other))
        if self.kind != other.kind:
            return _KIND_DESCRIPTIONS[self.kind], _KIND_DESCRIPTIONS[other.kind]
        if ours.keys() != theirs.keys():
            return f"the agents {_format_names(list(ours))}", _format_names(list(theirs))
        for agent, spaces in ours.items():
            if spaces != theirs[agent]:
                found = "other action bounds" if str(spaces) == str(theirs[agent]) else str(theirs[agent])
                return str(spaces) if self.single_agent else f"{agent} with {spaces}", found
        return None

    def to_document(self) -> dict[str, Any]:
        """Returns the JSON object that policy files and checkpoints hold."""
        stored = _StoredEnvSpec(self.kind, self.groups, self.saves_state)
        return dict(_without_unused_keys(msgspec.to_builtins(stored)))

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> "EnvSpec":
        """Reads what `to_document` wrote. Raises ValueError if the document is not valid."""
        stored = msgspec.convert(document, _StoredEnvSpec)
        return cls(stored.kind, stored.parts, stored.saves_state)


@dataclass(frozen=True)
class _StoredEnvSpec:
    """An EnvSpec with the keys that stored files use."""

    kind: Literal["single", "parallel", "turns"]
    parts: tuple[PolicyGroup, ...]
    saves_state: bool = False


def _without_unused_keys(value: Any) -> Any:
    """Keys that earlier formats lack are stored only where they are used, so that other files keep their format."""
    if isinstance(value, list | tuple):
        return value if value and isinstance(value[0], float) else [_without_unused_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    unused = ["largest"] if value.get("scale") else ["largest", "centre", "scale"]
    unused += [key for key in ("critic", "frozen", "script", "saves_state") if not value.get(key)]
    return {key: _without_unused_keys(item) for key, item in value.items() if key not in unused}


def single_agent_spec(spaces: Spaces) -> EnvSpec:
    """Returns the spec of a Gymnasium environment with these spaces."""
    return EnvSpec("single", (PolicyGroup(SINGLE_AGENT_NAME, spaces, (SINGLE_AGENT_NAME,)),))


def env_spec_of(env: Any) -> EnvSpec:
    """Reads the spec of a Gymnasium or PettingZoo environment. Each agent gets a group of its own."""
    if (kind := kind_of(env)) == "single":
        return single_agent_spec(spaces_of(env))
    if not (callable(env.observation_space) and callable(env.action_space)):
        raise UnfixableError(
            "a PettingZoo environment needs the methods observation_space(agent) and action_space(agent)"
        )
    agents = list(getattr(env, "possible_agents", ()))
    if not agents or len(set(map(str, agents))) < len(agents):
        raise UnfixableError("a PettingZoo environment needs possible_agents: all its agents, with different names")
    groups = tuple(PolicyGroup(str(agent), spaces_of_agent(env, agent), (str(agent),)) for agent in agents)
    return EnvSpec(kind, groups)


def kind_of(env: Any) -> Literal["single", "parallel", "turns"]:
    """Tells an environment's API by its class. Only if that says nothing do its attributes count."""
    import gymnasium

    pettingzoo = sys.modules.get("pettingzoo.utils.env")
    if pettingzoo and isinstance(env, pettingzoo.ParallelEnv | pettingzoo.AECEnv):
        return "parallel" if isinstance(env, pettingzoo.ParallelEnv) else "turns"
    if isinstance(env.action_space, gymnasium.Space) or not callable(env.action_space):
        return "single"
    return "turns" if callable(getattr(env, "last", None)) else "parallel"


def group_agents(env_spec: EnvSpec, policies: Sequence[tuple[str, Sequence[str]]], *, share: bool) -> EnvSpec:
    """Assigns agents to policies, as the job's `agents` field says.

    `policies` holds each named policy with the patterns that select its agents. Of the remaining agents, those with
    equal spaces share a policy if `share` is true. Such a policy takes the name of its first agent.
    """
    ungrouped, groups = env_spec.agents, []
    for name, patterns in policies:
        _check_patterns(env_spec, patterns)
        selected = [agent for agent in ungrouped if any(_matches(agent, pattern) for pattern in patterns)]
        members = {agent: ungrouped.pop(agent) for agent in selected}
        if not members:
            raise UnfixableError(f"agents.policies: earlier policies have taken all the agents of {name}")
        (first, spaces), *others = members.items()
        for agent, theirs in others:
            if theirs != spaces:
                raise UnfixableError(
                    f"{first} and {agent} cannot share the policy {name}: one has {spaces}, and the other has {theirs}"
                )
        groups.append(PolicyGroup(name, spaces, tuple(members)))
    default_groups: dict[Spaces | str, list[str]] = {}
    for agent, spaces in ungrouped.items():
        default_groups.setdefault(spaces if share else agent, []).append(agent)
    groups += [PolicyGroup(agents[0], ungrouped[agents[0]], tuple(agents)) for agents in default_groups.values()]
    if len(set(names := [group.name for group in groups])) < len(names):
        raise UnfixableError(f"agents.policies: two policies have the name {max(names, key=names.count)}")
    return replace(env_spec, groups=tuple(groups))


def _check_patterns(env_spec: EnvSpec, patterns: Sequence[str]) -> None:
    agents = list(env_spec.agents)
    for pattern in patterns:
        if env_spec.single_agent or not any(_matches(agent, pattern) for agent in agents):
            cause = "is not a PettingZoo one" if env_spec.single_agent else f"has {_format_names(agents)}"
            raise UnfixableError(f"agents.policies: {pattern!r} matches no agent; the environment {cause}")


def _matches(agent: str, pattern: str) -> bool:
    """Only * and ? are wildcards, because an agent's name may contain brackets."""
    return fnmatchcase(agent, pattern.replace("[", "[[]"))


def _format_names(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
