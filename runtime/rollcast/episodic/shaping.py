"""Agents for a simulator that raises decision events, as MARO's do. Shapers translate between the two."""

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from rollcast.episodic.agent_manager import AgentManager

Shaper = Callable[..., Any]


class AgentManagerMode(Enum):
    TRAIN = "train"
    INFERENCE = "inference"
    TRAIN_INFERENCE = "train_inference"


class Trajectory(list[dict[str, Any]]):
    """An episode's decisions, each with `agent_id`, `event`, `state`, `action`, `reward` (None) and `metrics`."""

    def get_by_key(self, key: str) -> list[Any]:
        return [decision[key] for decision in self]


class SimpleAgentManager(AgentManager):
    """`state_shaper(event, snapshots)` gives `(agent id, state)`, `action_shaper(action, event, snapshots)` the
    simulator's action, and `experience_shaper(trajectory, snapshots)` the experience by agent."""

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
        self._trajectory = Trajectory()

    def start_episode(self, seed: int | None) -> None:
        if self.mode is AgentManagerMode.TRAIN:
            raise ValueError(f"{self.name} is in mode TRAIN, and cannot play; use INFERENCE or TRAIN_INFERENCE")
        super().start_episode(seed)
        # At the start, because a test or a failed episode never reaches post_process.
        self._trajectory = Trajectory()
        for shaper in self._shapers.values():
            if hasattr(shaper, "reset"):
                shaper.reset()

    def choose_action(self, decision_event: Any, snapshot_list: Any, /) -> Any:
        agent_id, state = self._shapers["state_shaper"](decision_event, snapshot_list)
        action = super().choose_action(agent_id, state)
        decision = {"agent_id": agent_id, "event": decision_event, "state": state, "action": action, "reward": None}
        self._trajectory.append(decision)
        return self._shapers["action_shaper"](action, decision_event, snapshot_list)

    def on_env_feedback(self, metrics: Any) -> None:
        self._trajectory[-1]["metrics"] = metrics

    def post_process(self, snapshot_list: Any) -> Any:
        return self._shapers["experience_shaper"](self._trajectory, snapshot_list)
