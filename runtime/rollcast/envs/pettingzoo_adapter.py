"""A PettingZoo environment through its episodes, as each agent's own sequence of transitions.

An agent's transition runs from one of its decisions to its next, so in a turn-based game it takes in the others' moves.
"""

import struct
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from rollcast.envs.factory import EnvConfig
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.seeds import Purpose
from rollcast.envs.shard_state import OpenEpisode
from rollcast.envs.spaces import LARGEST, Array
from rollcast.envs.spec import EnvSpec
from rollcast.errors import UnfixableError


class Choice(NamedTuple):
    action: Any
    """As a policy draws it: a choice's index, or a row of float32."""
    log_prob: float


class Transition(NamedTuple):
    agent: str
    observation: Array
    choice: Choice
    reward: float
    following: Array
    done: bool
    truncated: bool


class PettingZooAdapter(ReplayableEnv):
    def __init__(self, env_config: EnvConfig, env_spec: EnvSpec, seed: int, purpose: Purpose, index: int) -> None:
        super().__init__(env_config, env_spec, seed, purpose, index)
        self.waiting: dict[str, Array] = {}
        """The records of the agents that act next. Empty once the episode is over."""
        self.returns: dict[str, float] = {}
        """Of the agents that have appeared in this episode."""
        self._spaces = env_spec.agents
        self._ids: dict[str, Any] = {}
        self._open: dict[str, tuple[Array, Choice]] = {}
        self._closed: list[Transition] = []
        # A line of the tape has a slot for each agent that can act in one step: its log probability and its action.
        self._slot = 1 + max(spaces.action.width for spaces in self._spaces.values())
        self.tape_width = self._slot * (1 if env_spec.kind == "turns" else len(self._spaces))

    def begin(self, episode: int, env_kwargs: str = "") -> None:
        answer = self._reset(episode, env_kwargs)
        self.waiting, self.returns, self._open = {}, {}, {}
        self._ids = {str(agent): agent for agent in self.env.possible_agents}
        self._start(answer)
        if not self.waiting:
            raise UnfixableError(f"{self._env_config} has no agent that can act after reset()")

    def step(self, choices: Mapping[str, Choice]) -> list[Transition]:
        """Takes a choice for each waiting agent, and returns the transitions that this completes."""
        actions = {}
        for agent, record in self.waiting.items():
            self._open[agent] = record, choices[agent]
            actions[self._ids[agent]] = self._spaces[agent].action.to_env_actions(
                np.asarray(choices[agent].action)[None]
            )[0]
        self.waiting, self._closed = {}, []
        self.length += 1
        self._act(actions)
        if not self.waiting:
            for agent, (record, choice) in self._open.items():  # They were removed without a word.
                self._closed.append(Transition(agent, record, choice, 0.0, record, done=True, truncated=False))
        return self._closed

    def write_down(self, choices: Mapping[str, Choice], line: Array) -> None:
        """Before `step`. The log probabilities are for the transitions that are still open when a shard moves."""
        for slot, agent in zip(line.reshape(-1, self._slot), self.waiting, strict=False):
            action, slot[0] = choices[agent]
            slot[1 : 1 + np.size(action)] = action

    def replay(self, episode: OpenEpisode, on_step: Callable[[], None]) -> bool:
        assert episode.tape is not None
        self.begin(episode.number, episode.env_kwargs)
        for line in episode.tape:
            on_step()
            choices = {}
            for slot, agent in zip(line.reshape(-1, self._slot), self.waiting, strict=False):
                space = self._spaces[agent].action
                action = int(slot[1]) if space.discrete else slot[1 : 1 + space.width].astype(np.float32)
                choices[agent] = Choice(action, slot[0])
            self.step(choices)
            if not self.waiting:
                return False
        return self.digest() == episode.digest

    def digest(self) -> int:
        return self._observation_hash << 32 | self._reward_hash

    @abstractmethod
    def _start(self, answer: Any) -> None:
        """`answer` is what `reset` returned."""

    @abstractmethod
    def _act(self, actions: dict[Any, Any]) -> None:
        """Steps the environment, and calls `_hear` for each agent that it has news for."""

    def _hear(self, agent_id: Any, observation: Any, info: Any, reward: Any, *, done: bool, truncated: bool) -> None:
        agent, reward = str(agent_id), float(reward.item() if isinstance(reward, np.ndarray) else reward)
        if (spaces := self._spaces.get(agent)) is None:
            raise UnfixableError(f"{self._env_config} has the agent {agent}, which is not among its possible_agents")
        try:
            mask = info.get("action_mask") if spaces.masked and isinstance(info, Mapping) else None
            record = spaces.placeholder() if done and observation is None else spaces.pack(observation, mask)
        except (ValueError, TypeError, KeyError) as error:
            raise UnfixableError(f"{self._env_config} gave {agent} a bad observation: {error}") from None
        fault = spaces.observation.not_finite(spaces.unmasked(record[None]))
        if fault or not abs(reward) <= LARGEST:
            raise UnfixableError(
                f"{self._env_config} gave {agent} a NaN or infinite {fault[1] if fault else 'reward'}"
                f": environment {self.index}, at step {self.length} of its episode {self.episode}"
            )
        self._observation_hash = crc32(agent.encode() + record.tobytes(), self._observation_hash)
        self._reward_hash = crc32(struct.pack("<d?", reward, done), self._reward_hash)
        self.returns[agent] = self.returns.get(agent, 0.0) + reward
        if opened := self._open.pop(agent, None):
            if info:
                self._note_info({agent: {**self.info.get(agent, {}), **info}} if isinstance(info, Mapping) else None)
            truncated = done and truncated and observation is not None
            self._closed.append(Transition(agent, *opened, reward, record, done, truncated))
        if not done:
            self.waiting[agent] = record


class ParallelGame(PettingZooAdapter):
    def _start(self, answer: Any) -> None:
        observations, infos = answer
        for agent in self.env.agents:
            self._hear(agent, observations[agent], infos.get(agent), 0, done=False, truncated=False)

    def _act(self, actions: dict[Any, Any]) -> None:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        present = dict.fromkeys(self.env.agents)
        for agent in actions | present:
            terminated, truncated = bool(terminations.get(agent)), bool(truncations.get(agent))
            done, news = terminated or truncated or agent not in present, (observations.get(agent), infos.get(agent))
            self._hear(agent, *news, rewards.get(agent, 0), done=done, truncated=truncated and not terminated)


class TurnBasedGame(PettingZooAdapter):
    def _start(self, answer: Any) -> None:
        self._advance()

    def _act(self, actions: dict[Any, Any]) -> None:
        self.env.step(*actions.values())
        self._advance()

    def _advance(self) -> None:
        """To the next agent that has a move. Those whose episode is over pass with None, as PettingZoo asks."""
        passed = set()
        while self.env.agents and not self.waiting:
            if (agent := self.env.agent_selection) in passed:
                raise UnfixableError(f"{self._env_config} kept {agent} after step(None), which should remove it")
            observation, reward, terminated, truncated, info = self.env.last()
            self._hear(agent, observation, info, reward, done=bool(terminated or truncated), truncated=not terminated)
            if not self.waiting:
                passed.add(agent)
                self.env.step(None)


def make_pettingzoo_adapter(
    env_config: EnvConfig, env_spec: EnvSpec, seed: int, purpose: Purpose, index: int
) -> PettingZooAdapter:
    return (TurnBasedGame if env_spec.kind == "turns" else ParallelGame)(env_config, env_spec, seed, purpose, index)
