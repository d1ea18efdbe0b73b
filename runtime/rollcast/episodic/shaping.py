"""Agents for a simulator that raises decision events, as MARO's do. Shapers translate between the two."""

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from rollcast.episodic.agent_manager import AgentManager

Shaper = Callable[..., Any]


class AgentManagerMode(Enum):
    """What a `SimpleAgentManager` is used for."""

    TRAIN = "train"
    """It only trains, so it needs no shapers and cannot run episodes."""
    INFERENCE = "inference"
    """It runs episodes, so it needs all three shapers."""
    TRAIN_INFERENCE = "train_inference"
    """It runs episodes and trains, so it needs all three shapers."""


class DecisionLog(list[dict[str, Any]]):
    """The decisions of one episode, which the experience shaper gets as its `trajectory`.

    Each is a dict with `agent_id`, `event`, `state`, `action`, `reward` (always None) and `metrics`.
    """

    def get_by_key(self, key: str) -> list[Any]:
        """Returns one field of every decision, in order."""
        return [decision[key] for decision in self]


class SimpleAgentManager(AgentManager):
    """An `AgentManager` for a simulator that raises decision events, as MARO's do.

    Args:
        name: A name for error messages.
        mode: Whether it trains, runs episodes, or does both.
        agent_dict: The agents, by id.
        state_shaper: A function of `(event, snapshots)` that returns the id of the agent that decides, and its state.
        action_shaper: A function of `(action, event, snapshots)` that returns the action for the simulator.
        experience_shaper: A function of `(trajectory, snapshots)` that returns the experience by agent. The trajectory
            is a list with a dict for each decision, which has `agent_id`, `event`, `state`, `action`, `reward` (always
            None) and `metrics`.
        explorer: An exploration schedule, as for `AgentManager`.

    Raises:
        TypeError: The mode needs a shaper that was not given.
    """

    def __init__(
        self,
        name: str,
        mode: AgentManagerMode,
        agent_dict: Mapping[Any, Any],
        state_shaper: Shaper | None = None,
        action_shaper: Shaper | None = None,
        experience_shaper: Shaper | None = None,
        *,
        explorer: Any = None,
    ) -> None:
        super().__init__(agent_dict, explorer=explorer)
        self.name, self.mode = name, AgentManagerMode(mode)
        given = {"state_shaper": state_shaper, "action_shaper": action_shaper, "experience_shaper": experience_shaper}
        self._shapers = {argument: shaper for argument, shaper in given.items() if callable(shaper)}
        if self.mode is not AgentManagerMode.TRAIN and (missing := sorted(given.keys() - self._shapers.keys())):
            raise TypeError(f"{name} needs {' and '.join(missing)} in mode {self.mode.name}")
        self._trajectory = DecisionLog()

    def start_episode(self, seed: int | None) -> None:
        """Seeds the agents, clears the recorded decisions, and resets each shaper that has a `reset` method.

        Raises:
            ValueError: The mode is `TRAIN`.
        """
        if self.mode is AgentManagerMode.TRAIN:
            raise ValueError(f"{self.name} is in mode TRAIN, and cannot play; use INFERENCE or TRAIN_INFERENCE")
        super().start_episode(seed)
        # This is done at the start, because a test or a failed episode never reaches post_process.
        self._trajectory = DecisionLog()
        for shaper in self._shapers.values():
            if hasattr(shaper, "reset"):
                shaper.reset()

    def choose_action(self, decision_event: Any, snapshot_list: Any, /) -> Any:
        """Returns the simulator's action for a decision event, and records the decision."""
        agent_id, state = self._shapers["state_shaper"](decision_event, snapshot_list)
        action = super().choose_action(agent_id, state)
        decision = {"agent_id": agent_id, "event": decision_event, "state": state, "action": action, "reward": None}
        self._trajectory.append(decision)
        return self._shapers["action_shaper"](action, decision_event, snapshot_list)

    def on_env_feedback(self, metrics: Any) -> None:
        """Adds the metrics that the simulator returned to the latest decision."""
        self._trajectory[-1]["metrics"] = metrics

    def post_process(self, snapshot_list: Any) -> Any:
        """Returns the experience by agent that the experience shaper makes from the episode's decisions."""
        return self._shapers["experience_shaper"](self._trajectory, snapshot_list)
