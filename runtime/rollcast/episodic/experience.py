"""Experience, which is a dict of columns for each agent: recording it in an episode, and joining that of workers."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from rollcast.episodic.protocol import Experience

COLUMNS = ("state", "action", "reward", "next_state", "terminated", "truncated")


class ExperienceRecorder:
    """Records one episode. It pairs each action with the same agent's next observation, whoever acts in between."""

    def __init__(self, *, keeps_experience: bool) -> None:
        self.returns: dict[Any, float] = {}
        """The sum of each agent's rewards."""
        self.experience: Experience | None = {} if keeps_experience else None
        self._pending: dict[Any, tuple[Any, Any]] = {}

    def record_action(self, agent_id: Any, state: Any, action: Any) -> None:
        """Begins a transition of this agent."""
        if self.experience is not None:
            # This copies, because an environment may write each observation into the same array.
            self._pending[agent_id] = deepcopy((state, action))

    def record_observation(self, agent_id: Any, state: Any, reward: Any, terminated: Any, truncated: Any) -> None:
        """Adds a reward to the agent's return, and completes its transition if one has begun."""
        self.returns[agent_id] = self.returns.get(agent_id, 0.0) + float(reward)
        if self.experience is not None and agent_id in self._pending:
            row = (*self._pending.pop(agent_id), float(reward), deepcopy(state), bool(terminated), bool(truncated))
            columns = self.experience.setdefault(agent_id, {})
            for key, value in zip(COLUMNS, row, strict=True):
                columns.setdefault(key, []).append(value)


def concat_experiences_by_agent(exp_by_source: Mapping[str, Any]) -> Experience:
    """Joins the experience of several workers. It is the default `experience_collecting_func` of `ActorProxy`.

    Args:
        exp_by_source: The experience of each worker, as `{worker name: {agent id: {column name: values}}}`. A worker
            whose experience is None is skipped.

    Returns:
        A dict of columns for each agent id. Each column is a list of the workers' values, in the order of the workers.

    Raises:
        TypeError: A worker's experience does not have that form.
    """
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
