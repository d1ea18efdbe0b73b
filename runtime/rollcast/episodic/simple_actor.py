"""Plays episodes in this process."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from rollcast.episodic.agent_manager import AgentManager, as_manager
from rollcast.episodic.env_loops import player_for
from rollcast.episodic.protocol import RolloutMode, whole_number


class SimpleActor:
    """`env` has the interface of Gymnasium, of PettingZoo (parallel or turn-based), or of MARO."""

    def __init__(
        self,
        env: Any,
        inference_agents: AgentManager | Mapping[Any, Any] | None = None,
        *,
        agent_manager: AgentManager | Mapping[Any, Any] | None = None,
    ) -> None:
        self.env = env
        self.inference_agents = as_manager(inference_agents=inference_agents, agent_manager=agent_manager)
        self._play = player_for(env, self.inference_agents)

    def roll_out(
        self,
        mode: RolloutMode,
        models: Mapping[Any, Any] | None = None,
        epsilon_dict: Mapping[Any, Any] | None = None,
        seed: int | None = None,
    ) -> tuple[Any, Any]:
        """One episode's performance, and in TRAIN its experience by agent. Other modes explore only if told to."""
        mode, agents = RolloutMode(mode), self.inference_agents
        if mode is RolloutMode.EXIT:
            return None, None
        seed = None if seed is None else whole_number("seed", seed)
        if models is not None:
            agents.load_models(models)
        if epsilon_dict is not None:
            agents.set_exploration_params(epsilon_dict)
        agents.start_episode(seed)
        training = mode is RolloutMode.TRAIN
        with nullcontext() if training or epsilon_dict is not None else agents.greedy():
            return self._play(seed, training)
