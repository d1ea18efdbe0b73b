"""`SimpleActor`, which runs episodes in this process."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from rollcast.episodic.agent_manager import AgentManager, as_manager
from rollcast.episodic.env_loops import env_loop_for
from rollcast.episodic.protocol import RolloutMode, whole_number


class SimpleActor:
    """Runs episodes of one environment in this process.

    Args:
        env: An environment with the interface of Gymnasium, of PettingZoo (parallel or turn-based), or of MARO. MARO's
            needs a `SimpleAgentManager`.
        inference_agents: The agents that act, as an `AgentManager` or a dict by id.
        agent_manager: Another name for `inference_agents`.

    Raises:
        TypeError: The environment has none of those interfaces, or the agents are not given exactly once.
        ValueError: A Gymnasium environment was given several agents.
    """

    def __init__(
        self,
        env: Any,
        inference_agents: AgentManager | Mapping[Any, Any] | None = None,
        *,
        agent_manager: AgentManager | Mapping[Any, Any] | None = None,
    ) -> None:
        self.env = env
        self.inference_agents = as_manager(inference_agents=inference_agents, agent_manager=agent_manager)
        """The `AgentManager` of the agents that act."""
        self._run_episode = env_loop_for(env, self.inference_agents)

    def roll_out(
        self,
        mode: RolloutMode,
        models: Mapping[Any, Any] | None = None,
        epsilon_dict: Mapping[Any, Any] | None = None,
        seed: int | None = None,
    ) -> tuple[Any, Any]:
        """Runs one episode.

        Args:
            mode: With `TRAIN`, the agents explore and their experience is returned. With `TEST` or `VALIDATION`, they
                explore only if `epsilon_dict` is given. With `EXIT`, nothing happens.
            models: Models to load first, by agent id.
            epsilon_dict: Exploration parameters to set first, as `AgentManager.set_exploration_params` takes them.
            seed: The seed of the environment and the agents.

        Returns:
            The performance and the experience. The performance is each agent's return, or for MARO the simulator's
            metrics. The experience is a dict by agent id in `TRAIN`, and otherwise None. Unless a shaper makes it, its
            columns are `state`, `action`, `reward`, `next_state`, `terminated` and `truncated`.
        """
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
            return self._run_episode(seed, training)
