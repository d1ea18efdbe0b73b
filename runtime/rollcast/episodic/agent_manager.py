"""`AgentManager`, which holds a user's agents by id. docs/episodic.md lists the methods that an agent may have."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np

from rollcast.episodic.experience import concat_experiences_by_agent
from rollcast.episodic.files import Folder, read_models, write_models
from rollcast.episodic.introspection import accepts, require_method

_log = logging.getLogger("rollcast.episodic")


class AgentManager:
    """Holds agents by id, and lets them act, train, save and load together. `manager[agent_id]` returns one agent.

    An agent is any object with a `choose_action` method. One that has `train` also needs `dump_model` and `load_model`.

    Args:
        agent_dict: The agents, by id. Several ids may share one agent.
        explorer: An exploration schedule, which is used when the scheduler gives no parameters. It has an attribute
            `epsilon`, a dict by agent id, and a method `update(performance)`.

    Raises:
        TypeError: `agent_dict` is not a mapping, or is empty.
    """

    def __init__(self, agent_dict: Mapping[Any, Any], *, explorer: Any = None) -> None:
        if not isinstance(agent_dict, Mapping) or not agent_dict:
            raise TypeError(f"the agents should be an AgentManager or a dict, by id; found {agent_dict!r:.80}")
        self.agent_dict = dict(agent_dict)
        self.explorer = explorer
        self._exploration: dict[Any, dict[str, Any]] = {}
        self._choosers: dict[Any, Callable[[Any, float], Any]] = {}
        self._untrained: dict[int, list[Any]] = {}

    def __getitem__(self, agent_id: Any) -> Any:
        self._check_known([agent_id])
        return self.agent_dict[agent_id]

    def start_episode(self, seed: int | None) -> None:
        """Calls `start_episode` on each agent that has it, with a seed that is derived from this one.

        Each agent gets a different seed, so that its random actions mirror neither another's nor the environment's.
        """
        for index, agent in enumerate(self._distinct().values()):
            if hasattr(agent, "start_episode"):
                stream = np.random.SeedSequence(seed, spawn_key=(index,))
                agent.start_episode(None if seed is None else int(stream.generate_state(1)[0]))

    def choose_action(self, agent_id: Any, state: Any, /) -> Any:
        """Returns an agent's action for a state. The agent is also given its epsilon, if it takes one."""
        if agent_id not in self._choosers:
            self._choosers[agent_id] = self._chooser(agent_id)
        return self._choosers[agent_id](state, self._exploration.get(agent_id, {}).get("epsilon", 0.0))

    def set_exploration_params(self, params: Mapping[Any, Any]) -> None:
        """Sets the agents' exploration parameters, which hold until they are set again.

        Args:
            params: Either `{name: value}` for all agents, or a dict by agent id whose values are each an epsilon or a
                `{name: value}`.

        Raises:
            ValueError: An epsilon is negative or not a number, or a parameter other than epsilon is given for an agent
                that has no `set_exploration_params`.
        """
        if not isinstance(params, Mapping):
            raise TypeError(f"exploration parameters should be a dict, such as {{'epsilon': 0.1}}; found {params!r}")
        by_agent = not params or any(key in self.agent_dict for key in params)
        settings = params if by_agent else dict.fromkeys(self.agent_dict, params)
        for agent_id, setting in settings.items():
            agent = self[agent_id]
            named = dict(setting) if isinstance(setting, Mapping) else {"epsilon": setting}
            epsilon: Any = named.get("epsilon", 0)
            if not isinstance(epsilon, Real) or not float(epsilon) >= 0:
                raise ValueError(f"agent {agent_id!r}'s epsilon should be a number from 0; found {epsilon!r}")
            if hasattr(agent, "set_exploration_params"):
                agent.set_exploration_params(**named)
            elif unknown := named.keys() - {"epsilon"}:
                raise ValueError(f"{list(unknown)} are no agent ids, and {agent_id!r} has no set_exploration_params()")
            self._exploration[agent_id] = named

    @contextmanager
    def greedy(self) -> Iterator[None]:
        """Returns a context manager in which every epsilon that has been set is 0."""
        before = {agent_id: named for agent_id, named in self._exploration.items() if "epsilon" in named}
        self.set_exploration_params({agent_id: named | {"epsilon": 0.0} for agent_id, named in before.items()})
        try:
            yield
        finally:
            self.set_exploration_params(before)

    def update_epsilon(self, performance: Any) -> None:
        """Passes the performance of an episode to the explorer, if there is one."""
        if self.explorer is not None:
            self.explorer.update(performance)

    def store_experiences(self, experiences: Mapping[Any, Any]) -> None:
        """Gives each agent its experience, from a dict by agent id.

        For an agent that has no `store_experiences`, the experience is kept until the next `train`.

        Raises:
            KeyError: An id is unknown.
        """
        if not isinstance(experiences, Mapping):
            raise TypeError(f"experience should be a dict, by agent id; found {experiences!r:.80}")
        self._check_known(experiences)
        for agent_id, experience in experiences.items():
            agent = self.agent_dict[agent_id]
            if hasattr(agent, "store_experiences"):
                agent.store_experiences(experience)
            elif hasattr(agent, "train"):
                self._untrained.setdefault(id(agent), []).append(experience)

    def train(self, experiences_by_agent: Mapping[Any, Any] | None = None) -> None:
        """Stores the experience, if any is given, and trains each agent once. An agent without `train` is skipped.

        An agent that has `store_experiences` is called as `train()`, and any other as `train(experience)`.
        """
        if experiences_by_agent is not None:
            self.store_experiences(experiences_by_agent)
        for agent_id, agent in self._distinct().items():
            if not hasattr(agent, "train"):
                continue
            parts = self._untrained.pop(id(agent), [])
            if hasattr(agent, "store_experiences"):
                agent.train()
            elif not accepts(agent.train, None):
                raise TypeError(f"agent {agent_id!r} needs either train(experience), or store_experiences(experience)")
            elif len(parts) == 1:
                agent.train(parts[0])
            elif parts:
                numbered = {f"part {index}": {agent_id: part} for index, part in enumerate(parts)}
                agent.train(concat_experiences_by_agent(numbered)[agent_id])

    def get_models(self) -> dict[Any, Any]:
        """Returns each agent's `dump_model()`, by id. An agent with neither that method nor `train` is left out."""
        return {
            agent_id: self._method(agent_id, "dump_model")()
            for agent_id, agent in self.agent_dict.items()
            if hasattr(agent, "train") or hasattr(agent, "dump_model")
        }

    def load_models(self, models: Mapping[Any, Any]) -> None:
        """Passes each model, from a dict by agent id, to that agent's `load_model`.

        Raises:
            KeyError: An id is unknown. No agent is changed.
        """
        if not isinstance(models, Mapping):
            raise TypeError(f"models should be a dict, by agent id; found {models!r:.80}")
        # All are looked up first, so that a wrong id changes no agent.
        for load, model in [(self._method(agent_id, "load_model"), model) for agent_id, model in models.items()]:
            load(model)

    def dump_models(self, dir_path: Folder) -> None:
        """Writes the models of all agents to `models.safetensors` in this folder, which is created if necessary.

        Raises:
            CodecError: A model holds a value that cannot be stored.
        """
        write_models(dir_path, self.get_models())

    def load_models_from_files(self, dir_path: Folder) -> None:
        """Loads the models that `dump_models` wrote to this folder.

        Raises:
            ModelFileError: The file is damaged, or cannot be decoded.
        """
        self.load_models(read_models(dir_path))

    def get_states(self) -> dict[Any, Any]:
        """Returns each agent's `dump_state()` by id: what a checkpoint holds besides models, such as optimizers."""
        agents = self._distinct().items()
        return {agent_id: agent.dump_state() for agent_id, agent in agents if hasattr(agent, "dump_state")}

    def load_states(self, states: Mapping[Any, Any]) -> None:
        """Passes each state that `get_states` returned to that agent's `load_state`."""
        for agent_id, state in states.items():
            self._method(agent_id, "load_state")(state)

    def _distinct(self) -> dict[Any, Any]:
        """Returns each agent once, under the last of its ids."""
        return dict({id(agent): (agent_id, agent) for agent_id, agent in self.agent_dict.items()}.values())

    def _chooser(self, agent_id: Any) -> Callable[[Any, float], Any]:
        """Adapts an agent's `choose_action`. The result is cached, because reading a signature is slow."""
        choose, agent = self._method(agent_id, "choose_action"), self[agent_id]
        if not accepts(choose, None) and accepts(choose, None, 0.0):
            return choose
        has_setter = hasattr(agent, "set_exploration_params")
        if accepts(choose, None, epsilon=0.0) and not (has_setter and accepts(choose, None)):
            return lambda state, epsilon: choose(state, epsilon=epsilon)
        if not has_setter and hasattr(agent, "train") and self._exploration.get(agent_id):
            _log.warning("agent %r ignores epsilon: its choose_action has no such argument", agent_id)
        return lambda state, _: choose(state)

    def _method(self, agent_id: Any, name: str) -> Callable[..., Any]:
        return require_method(self[agent_id], f"agent {agent_id!r}", name)

    def _check_known(self, agent_ids: Iterable[Any]) -> None:
        for agent_id in agent_ids:
            if agent_id not in self.agent_dict:
                raise KeyError(f"there is no agent {agent_id!r}; the agents are {list(self.agent_dict)}")


def as_manager(**arguments: AgentManager | Mapping[Any, Any] | None) -> AgentManager:
    """Returns the `AgentManager` for an argument that has several names, of which exactly one must be given."""
    given = [agents for agents in arguments.values() if agents is not None]
    if len(given) != 1:
        raise TypeError(f"give the agents once, as {' or as '.join(arguments)}")
    return given[0] if isinstance(given[0], AgentManager) else AgentManager(given[0])
