"""Experience as columns by agent: recording one episode's, and joining several workers'."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from rollcast.episodic.protocol import Experience

COLUMNS = ("state", "action", "reward", "next_state", "terminated", "truncated")


class Recorder:
    """Pairs each agent's action with what that agent sees next, however many others move in between."""

    def __init__(self, *, keeps_experience: bool) -> None:
        self.returns: dict[Any, float] = {}
        self.experience: Experience | None = {} if keeps_experience else None
        self._open: dict[Any, tuple[Any, Any]] = {}

    def acted(self, agent_id: Any, state: Any, action: Any) -> None:
        if self.experience is not None:
            # Copies, because an environment may write each observation into the same array.
            self._open[agent_id] = deepcopy((state, action))

    def saw(self, agent_id: Any, state: Any, reward: Any, terminated: Any, truncated: Any) -> None:
        self.returns[agent_id] = self.returns.get(agent_id, 0.0) + float(reward)
        if self.experience is not None and agent_id in self._open:
            row = (*self._open.pop(agent_id), float(reward), deepcopy(state), bool(terminated), bool(truncated))
            columns = self.experience.setdefault(agent_id, {})
            for key, value in zip(COLUMNS, row, strict=True):
                columns.setdefault(key, []).append(value)


def concat_experiences_by_agent(exp_by_source: Mapping[str, Any]) -> Experience:
    """Joins the workers' columns, in the order of the workers."""
    joined: Experience = {}
    for worker, experience in exp_by_source.items():
        if experience is None:
            continue
        if not isinstance(experience, Mapping) or not all(isinstance(part, Mapping) for part in experience.values()):
            raise TypeError(f"{worker}'s experience should be {{agent id: {{key: list}}}}; found {experience!r:.80}")
        for agent_id, columns in experience.items():
            ours = joined.setdefault(agent_id, {})
            for key, values in columns.items():
                if not isinstance(values, list | tuple) and not getattr(values, "ndim", 0):
                    raise TypeError(f"{worker}'s {key!r} for agent {agent_id!r} should be a list; found {values!r:.80}")
                ours.setdefault(key, []).extend(values)
    return joined
