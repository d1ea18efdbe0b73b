"""One episode, for each interface that an environment may have."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from rollcast.episodic.agent_manager import AgentManager
from rollcast.episodic.experience import Recorder
from rollcast.episodic.introspection import accepts, method
from rollcast.episodic.shaping import SimpleAgentManager

Player = Callable[[int | None, bool], tuple[Any, Any]]
"""Takes the seed and whether experience is wanted. Returns the performance and the experience."""

_RESET = ("observation", "info")
_STEP = ("observation", "reward", "terminated", "truncated", "info")
_EVENT = ("metrics", "event", "is_done")


def player_for(env: Any, agents: AgentManager) -> Player:
    reset = method(env, "the environment", "reset")
    method(env, "the environment", "step")
    if isinstance(agents, SimpleAgentManager):
        return partial(_play_events, env, agents)
    if hasattr(env, "snapshot_list") or not accepts(reset, seed=0):
        raise TypeError(
            f"{type(env).__name__} should have reset(seed=...), as in Gymnasium and PettingZoo; "
            "an environment with MARO's interface needs a SimpleAgentManager"
        )
    if hasattr(env, "agent_iter"):
        play = _play_turns
    elif hasattr(env, "possible_agents"):
        play = _play_parallel
    elif len(agents.agent_dict) == 1:
        play = _play_alone
    else:
        raise ValueError(
            f"{type(env).__name__} has no possible_agents, so it takes one agent; found {list(agents.agent_dict)}"
        )

    def recorded(seed: int | None, wants_experience: bool) -> tuple[Any, Any]:
        recorder = Recorder(keeps_experience=wants_experience)
        play(env, agents, seed, recorder)
        return recorder.returns, recorder.experience

    return recorded


def _play_alone(env: Any, agents: AgentManager, seed: int | None, recorder: Recorder) -> None:
    (agent_id,) = agents.agent_dict
    state, _ = _fields(env.reset(seed=seed), "reset", _RESET)
    terminated = truncated = False
    while not (terminated or truncated):
        action = _act(agents, agent_id, state, recorder)
        state, reward, terminated, truncated, _ = _fields(env.step(action), "step", _STEP)
        recorder.saw(agent_id, state, reward, terminated, truncated)


def _play_parallel(env: Any, agents: AgentManager, seed: int | None, recorder: Recorder) -> None:
    states, _ = _fields(env.reset(seed=seed), "reset", _RESET)
    playing = list(env.agents)
    while playing:
        actions = {agent_id: _act(agents, agent_id, states[agent_id], recorder) for agent_id in playing}
        seen, rewards, terminated, truncated, _ = _fields(env.step(actions), "step", _STEP)
        # Some environments give an agent that has just ended no last observation.
        states = {**states, **seen}
        for agent_id, reward in rewards.items():
            recorder.saw(agent_id, states.get(agent_id), reward, terminated.get(agent_id), truncated.get(agent_id))
        playing = [agent_id for agent_id in env.agents if not (terminated.get(agent_id) or truncated.get(agent_id))]


def _play_turns(env: Any, agents: AgentManager, seed: int | None, recorder: Recorder) -> None:
    env.reset(seed=seed)
    for agent_id in env.agent_iter():
        state, reward, terminated, truncated, _ = _fields(env.last(), "last", _STEP)
        recorder.saw(agent_id, state, reward, terminated, truncated)
        env.step(None if terminated or truncated else _act(agents, agent_id, state, recorder))


def _play_events(env: Any, agents: SimpleAgentManager, seed: int | None, wants_experience: bool) -> tuple[Any, Any]:
    if hasattr(env, "set_seed"):
        if seed is not None:
            env.set_seed(seed)
        env.reset()
    elif accepts(env.reset, seed=seed):
        env.reset(seed=seed)
    else:
        env.reset()
    metrics, event, is_done = _fields(env.step(None), "step", _EVENT)
    while not is_done:
        action = agents.choose_action(event, getattr(env, "snapshot_list", None))
        metrics, event, is_done = _fields(env.step(action), "step", _EVENT)
        agents.on_env_feedback(metrics)
    experience = agents.post_process(getattr(env, "snapshot_list", None)) if wants_experience else None
    # The simulator may go on counting in the same object, and the learner keeps every performance.
    return deepcopy(getattr(env, "metrics", metrics)), experience


def _act(agents: AgentManager, agent_id: Any, state: Any, recorder: Recorder) -> Any:
    action = agents.choose_action(agent_id, state)
    recorder.acted(agent_id, state, action)
    return action


def _fields(result: Any, call: str, names: tuple[str, ...]) -> tuple[Any, ...]:
    if not isinstance(result, tuple) or len(result) != len(names):
        raise TypeError(f"the environment's {call}() should return ({', '.join(names)}); found {result!r:.80}")
    return result
