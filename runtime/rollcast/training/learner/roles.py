"""Gives a new run's agents their policies, and says which of those learn, are frozen or are scripted."""

import json
from dataclasses import replace

from rollcast import job_warnings
from rollcast.envs.critic_inputs import with_critic_inputs
from rollcast.envs.spec import EnvSpec, PolicyGroup, Script, group_agents
from rollcast.errors import UnfixableError
from rollcast.spec.agents import AgentPolicy
from rollcast.spec.training import Training


def assign_roles(env_spec: EnvSpec, training: Training) -> EnvSpec:
    """Applies the job's `agents` and `network.criticOnly`. Raises UnfixableError if they do not fit the environment."""
    agents, named = training.agents, {policy.name: policy for policy in training.agents.policies}
    env_spec = group_agents(env_spec, [(one.name, one.agents) for one in agents.policies], share=agents.share)
    env_spec = with_critic_inputs(env_spec, training.network.critic_only or [], state=agents.critic == "state")
    env_spec = replace(env_spec, groups=tuple(_with_role(group, named.get(group.name)) for group in env_spec.groups))
    if not env_spec.learning_agents:
        raise UnfixableError("agents.policies: every policy is frozen or scripted, so nothing would learn")
    if agents.league and not env_spec.sides[1:]:
        raise UnfixableError("agents.league needs a PettingZoo environment in which at least two agents learn")
    if training.algorithm.settings.hindsight_settings and not env_spec.single_agent:
        raise UnfixableError("hindsight replay is for Gymnasium environments, and this one has several agents")
    return replace(env_spec, saves_state=uses_saved_states(env_spec, training))


def uses_saved_states(probed: EnvSpec, training: Training) -> bool:
    """Whether the job moves its environments by their `get_state` and `set_state`."""
    if probed.saves_state and any(policy.scripted for policy in training.agents.policies):
        job_warnings.warn("get_state and set_state are not used, because scripted players need episodes resimulated")
        return False
    return probed.saves_state


def _with_role(group: PolicyGroup, policy: AgentPolicy | None) -> PolicyGroup:
    if policy and policy.scripted:
        script = Script(policy.scripted, json.dumps(policy.kwargs or {}, sort_keys=True))
        return replace(group, script=script, spaces=group.spaces.of_env)
    return replace(group, frozen=bool(policy and policy.frozen))
