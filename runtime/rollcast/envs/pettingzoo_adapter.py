"""The adapters for PettingZoo environments, which turn an episode into a sequence of transitions for each agent.

An agent's transition runs from one of its actions to its next. In a turn-based game it spans the other agents' moves.
"""

import struct
from abc import abstractmethod
from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from rollcast import job_warnings
from rollcast.envs import masks
from rollcast.envs.factory import EnvConfig
from rollcast.envs.infos import numbers_in
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.scripted import Player, PlayerFactory, player_factory
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.shard_state import OpenEpisode
from rollcast.envs.spaces import LARGEST, Array
from rollcast.envs.spec import EnvSpec
from rollcast.envs.step_values import as_flag, as_reward, step_result
from rollcast.errors import UnfixableError


class SampledAction(NamedTuple):
    """One agent's action as its policy sampled it, with its log probability."""

    action: Any
    """An index in a Discrete space, and otherwise a float32 array of shape `[act]`."""
    log_prob: float


class Transition(NamedTuple):
    """One agent's step. Both observations are packed, with the shape `[obs]`."""

    agent: str
    observation: Array
    sampled: SampledAction
    reward: float
    next_observation: Array
    done: bool
    truncated: bool
    time: int
    """The steps that the episode had taken before the action."""


class PettingZooAdapter(ReplayableEnv):
    """Steps one PettingZoo environment. The subclasses handle the Parallel API and the turn-based (AEC) API."""

    _SAVED = ("observations", "returns", "pending")

    def __init__(self, env_config: EnvConfig, env_spec: EnvSpec, seed: int, purpose: Purpose, index: int) -> None:
        super().__init__(env_config, env_spec, seed, purpose, index)
        self.observations: dict[str, Array] = {}
        """The packed observation of each agent that acts next. It is empty once the episode is over."""
        self.returns: dict[str, float] = {}
        """The return so far of each agent that has appeared in this episode."""
        self.opponents: Mapping[str, PlayerFactory] = {}
        """The agents that other players take over from the next episode on, as in an evaluation."""
        self.players: dict[str, Player] = {}
        """The agents whose actions this adapter chooses itself: the scripted ones, and any `opponents`."""
        self.pending: dict[str, tuple[Array, SampledAction, int]] = {}
        """The observation, action and time of each agent whose transition is not complete yet."""
        self._spaces = env_spec.agents
        self._scripts = {a: player_factory(g.script, g.spaces) for g in env_spec.groups if g.script for a in g.agents}
        self._seen_by_players: dict[str, tuple[Any, Any]] = {}
        self._state: Any = None
        """The environment's `state()` since its last step, once a critic has needed it."""
        self._agent_ids: dict[str, Any] = {}
        """The environment's own id for each agent's name. An id need not be a string."""
        self._completed: list[Transition] = []
        self._slot_width = 1 + max(spaces.action.width for spaces in self._spaces.values())
        self.log_width = self._slot_width * (1 if env_spec.kind == "turns" else len(self._spaces))
        """The width of a row of the action log. Each agent that can act at once has a slot: log probability, action."""

    def start_episode(self, episode: int, env_kwargs: str = "") -> None:
        reset_result = self._reset(episode, env_kwargs)
        self.observations, self.returns, self.pending, self._state = {}, {}, {}, None
        self.players = {agent: make() for agent, make in {**self._scripts, **self.opponents}.items()}
        if self.players:  # A resimulation asks them again, with the same random numbers, which restores their memory.
            self._players_rng = stream(self._seed, Purpose.SCRIPTED_ACTIONS, self._purpose, self.index, episode)
        self._agent_ids = {str(agent): agent for agent in self.env.possible_agents}
        self._after_reset(reset_result)
        if not self.observations:
            raise UnfixableError(f"{self._env_config} has no agent that can act after reset()")

    def step(self, actions: Mapping[str, SampledAction]) -> list[Transition]:
        """Takes an action for each agent in `observations` but `players`. Returns the transitions that it completes."""
        env_actions = {}
        self._generators.activate()
        for agent, observation in self.observations.items():
            if agent in self.players:
                env_actions[self._agent_ids[agent]] = self._players_action(agent)
                continue
            self.pending[agent] = observation, actions[agent], self.length
            batch = np.asarray(actions[agent].action)[None]
            env_actions[self._agent_ids[agent]] = self._spaces[agent].action.to_env_actions(batch)[0]
        self.observations, self._completed, self._state = {}, [], None
        self.length += 1
        self._step_env(env_actions)
        if not self.observations:
            # The environment removed these agents without giving them a last observation or reward.
            for agent, (last, sampled, time) in self.pending.items():
                self._completed.append(Transition(agent, last, sampled, 0.0, last, True, False, time))
        return self._completed

    def log_actions(self, actions: Mapping[str, SampledAction], row: Array) -> None:
        """Writes the actions into a `[log_width]` row of the action log. Call it before `step`.

        The log probabilities go in too, because transitions that are pending when the shard moves still need them.
        """
        for slot, agent in zip(row.reshape(-1, self._slot_width), self.observations, strict=False):
            if agent not in self.players:
                action, slot[0] = actions[agent]
                slot[1 : 1 + np.size(action)] = action

    def resimulate(self, episode: OpenEpisode, on_step: Callable[[], None]) -> bool:
        assert episode.actions is not None
        self.start_episode(episode.number, episode.env_kwargs)
        for row in episode.actions:  # [steps, log_width]
            on_step()
            actions = {}
            for slot, agent in zip(row.reshape(-1, self._slot_width), self.observations, strict=False):
                space = self._spaces[agent].action
                action = int(slot[1]) if space.discrete else slot[1 : 1 + space.width].astype(np.float32)
                actions[agent] = SampledAction(action, slot[0])
            self.step(actions)
            if not self.observations:
                return False
        return self.digest() == episode.digest

    def digest(self) -> int:
        return self._observation_hash << 32 | self._reward_hash

    def _savable_info(self) -> dict[Any, Any]:
        return {agent: numbers_in(info) for agent, info in self.info.items()}

    def _players_action(self, agent: str) -> Any:
        player, (observation, mask) = self.players[agent], self._seen_by_players[agent]
        action, space = player.act(observation, mask, self._players_rng), self._spaces[agent].action
        if space.discrete:
            allowed = self._spaces[agent].action_mask(self.observations[agent][None])
            options = np.arange(space.choices) if allowed is None else np.flatnonzero(allowed)
            if np.ndim(action) or action not in (options + space.start).tolist():
                raise UnfixableError(
                    f"the player {type(player).__name__} gave {agent} the action {action!r:.80}, which is not allowed"
                )
        return action

    def _env_state(self) -> Any:
        if self._state is None:
            try:
                self._state = self.env.state()
            except NotImplementedError:
                raise UnfixableError(f"agents.critic is state, but {self._env_config} has no method state()") from None
        return self._state

    @abstractmethod
    def _after_reset(self, reset_result: Any) -> None:
        """Calls `_observe` for each agent that acts first."""

    @abstractmethod
    def _step_env(self, actions: dict[Any, Any]) -> None:
        """Steps the environment, and calls `_observe` for each agent that acts next or is done."""

    def _observe(
        self,
        agent_id: Any,
        observation: Any,
        info: Any,
        reward: Any = 0,
        flags: Any = (False, False),
        *,
        gone: bool = False,
    ) -> None:
        """Checks and hashes what the environment gave one agent, and completes that agent's pending transition.

        `flags` are its `terminated` and `truncated`. An agent that is `gone` is done whatever they say.
        """
        try:
            agent, reward = str(agent_id), as_reward(reward)
            terminated, truncated = as_flag(flags[0], "terminated"), as_flag(flags[1], "truncated")
        except ValueError as error:
            raise self._refusal(error) from None
        done, truncated = terminated or truncated or gone, truncated and not terminated
        if (spaces := self._spaces.get(agent)) is None:
            raise UnfixableError(f"{self._env_config} has the agent {agent}, which is not among its possible_agents")
        try:
            if (mask := masks.mask_in(info)) is not None and not spaces.masked:
                self._warn_of_unused_mask()
                mask = None
            for_critic = truncated or not done  # After its end, a game may have no state.
            state = self._env_state() if for_critic and spaces.critic and spaces.critic.has_state else None
            if done and observation is None:
                packed = spaces.placeholder()
            else:
                packed = spaces.pack(observation, mask, state, for_critic=for_critic)
        except (ValueError, TypeError, KeyError) as error:
            raise UnfixableError(f"{self._env_config} gave {agent} a bad observation: {error}") from None
        non_finite = spaces.find_non_finite(packed[None])
        if non_finite or not abs(reward) <= LARGEST:
            raise UnfixableError(
                f"{self._env_config} gave {agent} a NaN or infinite {non_finite[1] if non_finite else 'reward'}"
                f": environment {self.index}, at step {self.length} of its episode {self.episode}"
            )
        self._observation_hash = crc32(agent.encode() + packed.tobytes(), self._observation_hash)
        self._reward_hash = crc32(struct.pack("<d?", reward, done), self._reward_hash)
        self.returns[agent] = self.returns.get(agent, 0.0) + reward
        if agent in self.players:
            inside = masks.mask_in(observation)
            self._seen_by_players[agent] = observation, mask if inside is None else inside
        if pending := self.pending.pop(agent, None):
            if info and isinstance(info, Mapping):
                self._update_info({agent: {**self.info.get(agent, {}), **info}})
            truncated = done and truncated and observation is not None  # Bootstrapping needs a real observation.
            self._completed.append(Transition(agent, *pending[:2], reward, packed, done, truncated, pending[2]))
        if not done:
            self.observations[agent] = packed

    def _warn_of_lost_rewards(self, rewards: Mapping[Any, Any], observed: Container[Any]) -> None:
        for agent, reward in rewards.items():
            if agent not in observed and np.any(reward):
                job_warnings.warn(
                    f"{self._env_config} gave a reward to {agent} when that agent was not in the episode, so it "
                    "is dropped. Keep the agent in `agents` until it has had its last reward"
                )


class ParallelAdapter(PettingZooAdapter):
    """Steps a PettingZoo environment whose agents all act at once."""

    def _after_reset(self, reset_result: Any) -> None:
        observations, infos = reset_result
        for agent in self.env.agents:
            self._observe(agent, observations[agent], infos.get(agent))

    def _step_env(self, actions: dict[Any, Any]) -> None:
        result = self.env.step(actions)
        try:
            observations, rewards, terminations, truncations, infos = step_result(result)
            if not all(hasattr(values, "get") for values in result):
                raise ValueError("should return five dicts from step(), each with the agents as its keys")
        except ValueError as error:
            raise self._refusal(error) from None
        present = dict.fromkeys(self.env.agents)
        for agent in (observed := actions | present):
            flags, gone = (terminations.get(agent), truncations.get(agent)), agent not in present
            self._observe(agent, observations.get(agent), infos.get(agent), rewards.get(agent, 0), flags, gone=gone)
        self._warn_of_lost_rewards(rewards, observed)


class TurnBasedAdapter(PettingZooAdapter):
    """Steps a PettingZoo environment whose agents take turns."""

    def _after_reset(self, reset_result: Any) -> None:
        self._advance_to_next_agent()

    def _step_env(self, actions: dict[Any, Any]) -> None:
        self.env.step(*actions.values())
        if len(agents := self.env.agents) < len(self._agent_ids):
            self._warn_of_lost_rewards(getattr(self.env, "rewards", {}), agents)
        self._advance_to_next_agent()

    def _advance_to_next_agent(self) -> None:
        """Finds the next agent that can act. Agents that are done are stepped with None, as PettingZoo requires."""
        removed = set()
        while self.env.agents and not self.observations:
            if (agent := self.env.agent_selection) in removed:
                raise UnfixableError(f"{self._env_config} kept {agent} after step(None), which should remove it")
            observation, reward, terminated, truncated, info = self.env.last()
            self._observe(agent, observation, info, reward, (terminated, truncated))
            if not self.observations:
                removed.add(agent)
                self.env.step(None)


def make_pettingzoo_adapter(
    env_config: EnvConfig, env_spec: EnvSpec, seed: int, purpose: Purpose, index: int
) -> PettingZooAdapter:
    """Returns the adapter for the PettingZoo API that the environment uses."""
    adapter_class = TurnBasedAdapter if env_spec.kind == "turns" else ParallelAdapter
    return adapter_class(env_config, env_spec, seed, purpose, index)
