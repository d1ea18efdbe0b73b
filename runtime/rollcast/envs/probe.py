"""Describes an environment before training starts, and warns of what would go wrong in silence."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from rollcast import job_warnings
from rollcast.envs import global_generators, masks
from rollcast.envs.closing import close_env
from rollcast.envs.env_state import members_offer_state, offers_state
from rollcast.envs.factory import EnvConfig, make_env, reset_env
from rollcast.envs.gymnasium_spaces import state_space_of
from rollcast.envs.scripted import find_player
from rollcast.envs.shards import ShardConfig
from rollcast.envs.spaces import Spaces
from rollcast.envs.spec import EnvSpec, PolicyGroup, env_spec_of
from rollcast.envs.state_check import state_problem
from rollcast.errors import UnfixableError

_STATISTICS = ("obs_rms", "return_rms", "ret_rms")


def probe(config: ShardConfig) -> EnvSpec:
    """Describes a job's environment, and imports its players, so that a mistake in either shows before training."""
    for name in config.players:
        find_player(name)
    return describe_env(config.env, config.env_state)


def describe_env(env_config: EnvConfig, env_state: str = "auto") -> EnvSpec:
    """Builds one environment to read its agents and their spaces, and closes it again.

    If its actions could be masked, it is also reset once, to see whether it offers masks. If it has `get_state` and
    `set_state`, and `env_state` is `auto`, two more environments take some steps to try them.
    """
    env = make_env(env_config)
    try:
        env_spec = env_spec_of(env)
        _warn_of_statistics(env, env_config)
        if any(group.spaces.action.counts and not group.spaces.masked for group in env_spec.groups):
            # This is a cheap place to learn that it uses the global generators.
            with suppress(global_generators.FirstUseError), global_generators.isolated():
                offered = _offered_masks(env, env_config, env_spec)
            env_spec = replace(env_spec, groups=tuple(_with_masks(one, offered, env_config) for one in env_spec.groups))
        env_spec = replace(env_spec, state=None if env_spec.single_agent else state_space_of(env))
        has_state, problem = env_state != "never" and offers_state(env), None
        if env_state != "never" and not has_state and members_offer_state(env):
            problem = "the vector environment itself needs them, and not only its members"
    finally:
        close_env(env)
    if env_state == "always" and not has_state:
        raise UnfixableError(f"envState is always, but {env_config} has no get_state and set_state of its own")
    if problem := problem or (has_state and env_state == "auto" and state_problem(env_config, env_spec)) or None:
        job_warnings.warn(
            f"get_state and set_state of {env_config} are not used, so its episodes are resimulated: {problem}"
        )
        return env_spec
    return replace(env_spec, saves_state=has_state)


def _offered_masks(env: Any, env_config: EnvConfig, env_spec: EnvSpec) -> dict[str, Any]:
    """Returns the first mask of each agent that has one."""
    result = reset_env(env, env_config, env_spec.kind, seed=0)
    if env_spec.single_agent:
        method = masks.mask_method(env)
        seen = {env_spec.groups[0].agents[0]: (*result, {masks.KEY: method() if method else None})}
    elif env_spec.kind == "parallel":
        seen = {agent: (observation, result[1].get(agent)) for agent, observation in result[0].items()}
    else:
        seen = {env.agent_selection: env.last()[::4]} if env.agents else {}
    found = {str(agent): [masks.mask_in(place) for place in places] for agent, places in seen.items()}
    return {agent: mask for agent, candidates in found.items() for mask in reversed(candidates) if mask is not None}


def _with_masks(group: PolicyGroup, offered: dict[str, Any], env_config: EnvConfig) -> PolicyGroup:
    spaces = group.spaces
    if spaces.masked or not spaces.action.counts or not (offered or spaces.mask_is_observed):
        return group
    try:
        if (mask := offered.get(group.agents[0])) is not None:
            masks.flat_mask(spaces.action, mask)
    except ValueError as error:
        job_warnings.warn(f"the action masks of {env_config} are not used: {error}")
        return group
    return replace(group, spaces=Spaces(spaces.observation, spaces.action, masked=True))


def _warn_of_statistics(env: Any, env_config: EnvConfig) -> None:
    listed = {wrapper["name"].replace(":", ".").rpartition(".")[2] for wrapper in env_config.wrappers}
    layers = masks.layers_of(env)
    if isinstance(members := getattr(layers[-1], "envs", None), list) and members:
        layers += masks.layers_of(members[0])
    for layer in layers:
        name = type(layer).__name__
        # Validation has already warned of Gymnasium's own in `env.wrappers`.
        known = name in listed and name.endswith(("NormalizeObservation", "NormalizeReward"))
        if not known and any(key in getattr(layer, "__dict__", ()) for key in _STATISTICS):
            job_warnings.warn(
                f"{env_config} has the wrapper {name}, whose statistics are not saved with the policy, so evaluation "
                "sees other numbers than training. Remove it, and use spec.training.normalize"
            )
