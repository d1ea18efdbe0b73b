"""The loops that run one episode, one for each interface that an environment may have."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from rollcast.episodic.agent_manager import AgentManager
from rollcast.episodic.experience import ExperienceRecorder
from rollcast.episodic.introspection import accepts, require_method
from rollcast.episodic.shaping import SimpleAgentManager

EnvLoop = Callable[[int | None, bool], tuple[Any, Any]]
"""Runs one episode. It takes the seed and whether to keep experience, and returns the performance and experience."""

_RESET = ("observation", "info")
_STEP = ("observation", "reward", "terminated", "truncated", "info")
_EVENT = ("metrics", "event", "is_done")


def env_loop_for(env: Any, agents: AgentManager) -> EnvLoop:
    """Returns the loop for this environment's interface: Gymnasium's, one of PettingZoo's, or MARO's."""
    reset = require_method(env, "the environment", "reset")
    require_method(env, "the environment", "step")
    if isinstance(agents, SimpleAgentManager):
        return partial(_run_event_driven, env, agents)
    if hasattr(env, "snapshot_list") or not accepts(reset, seed=0):
        raise TypeError(
            f"{type(env).__name__} should have reset(seed=...), as in Gymnasium and PettingZoo; "
            "an environment with MARO's interface needs a SimpleAgentManager"
        )
    if hasattr(env, "agent_iter"):
        run_episode = _run_turn_based
    elif hasattr(env, "possible_agents"):
        run_episode = _run_parallel
    elif len(agents.agent_dict) == 1:
        run_episode = _run_gymnasium
    else:
        raise ValueError(
            f"{type(env).__name__} has no possible_agents, so it takes one agent; found {list(agents.agent_dict)}"
        )

    def recorded(seed: int | None, wants_experience: bool) -> tuple[Any, Any]:
        recorder = ExperienceRecorder(keeps_experience=wants_experience)
        run_episode(env, agents, seed, recorder)
        return recorder.returns, recorder.experience

    return recorded


def _run_gymnasium(env: Any, agents: AgentManager, seed: int | None, recorder: ExperienceRecorder) -> None:
    (agent_id,) = agents.agent_dict
    state, _ = _checked_tuple(env.reset(seed=seed), "reset", _RESET)
    terminated = truncated = False
    while not (terminated or truncated):
        action = _act(agents, agent_id, state, recorder)
        state, reward, terminated, truncated, _ = _checked_tuple(env.step(action), "step", _STEP)
        recorder.record_observation(agent_id, state, reward, terminated, truncated)


def _run_parallel(env: Any, agents: AgentManager, seed: int | None, recorder: ExperienceRecorder) -> None:
    states, _ = _checked_tuple(env.reset(seed=seed), "reset", _RESET)
    active = list(env.agents)
    while active:
        actions = {agent_id: _act(agents, agent_id, states[agent_id], recorder) for agent_id in active}
        seen, rewards, terminated, truncated, _ = _checked_tuple(env.step(actions), "step", _STEP)
        # Some environments give an agent that has just ended no last observation.
        states = {**states, **seen}
        for agent_id, reward in rewards.items():
            recorder.record_observation(
                agent_id, states.get(agent_id), reward, terminated.get(agent_id), truncated.get(agent_id)
            )
        active = [agent_id for agent_id in env.agents if not (terminated.get(agent_id) or truncated.get(agent_id))]


def _run_turn_based(env: Any, agents: AgentManager, seed: int | None, recorder: ExperienceRecorder) -> None:
    env.reset(seed=seed)
    for agent_id in env.agent_iter():
        state, reward, terminated, truncated, _ = _checked_tuple(env.last(), "last", _STEP)
        recorder.record_observation(agent_id, state, reward, terminated, truncated)
        env.step(None if terminated or truncated else _act(agents, agent_id, state, recorder))


def _run_event_driven(
    env: Any, agents: SimpleAgentManager, seed: int | None, wants_experience: bool
) -> tuple[Any, Any]:
    if hasattr(env, "set_seed"):
        if seed is not None:
            env.set_seed(seed)
        env.reset()
    elif accepts(env.reset, seed=seed):
        env.reset(seed=seed)
    else:
        env.reset()
    metrics, event, is_done = _checked_tuple(env.step(None), "step", _EVENT)
    while not is_done:
        action = agents.choose_action(event, getattr(env, "snapshot_list", None))
        metrics, event, is_done = _checked_tuple(env.step(action), "step", _EVENT)
        agents.on_env_feedback(metrics)
    experience = agents.post_process(getattr(env, "snapshot_list", None)) if wants_experience else None
    # This copies, because the simulator may go on changing its metrics while the learner keeps them.
    return deepcopy(getattr(env, "metrics", metrics)), experience


def _act(agents: AgentManager, agent_id: Any, state: Any, recorder: ExperienceRecorder) -> Any:
    action = agents.choose_action(agent_id, state)
    recorder.record_action(agent_id, state, action)
    return action


def _checked_tuple(result: Any, call: str, names: tuple[str, ...]) -> tuple[Any, ...]:
    if not isinstance(result, tuple) or len(result) != len(names):
        raise TypeError(f"the environment's {call}() should return ({', '.join(names)}); found {result!r:.80}")
    return result
