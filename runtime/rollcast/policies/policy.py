"""Trained policies as a user gets them: `Policy` for one agent, and `Team` for several."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rollcast import job_warnings
from rollcast.envs.masks import mask_in
from rollcast.envs.spaces import Array
from rollcast.policies.heads import make_head, unscale_actions
from rollcast.policies.network import InferenceNetwork
from rollcast.policies.preprocessing import preprocess_for_critic
from rollcast.policies.weights import PolicyWeights


class Policy:
    """A trained policy, which acts on one observation or on a batch, deterministically or by sampling.

    Get one from `rollcast.load_policy` or `RunResult.policy`. It includes its observation normalizer, so give it
    observations as the environment and the job's wrappers return them. It needs torch only if it takes images, or has
    an LSTM or a network of your own.
    """

    steps: int
    """The number of environment steps that it has learned from."""

    def __init__(self, weights: PolicyWeights, group: int = 0) -> None:
        self._network = InferenceNetwork(weights, group)
        self.steps, self.spaces = weights.steps, self._network.spaces
        self._head = make_head(weights.spec, group)
        self._recurrent_state: Array | None = None
        """`[B, recurrent_size]`, or None at the start of an episode."""
        # Every PettingZoo agent with Discrete actions counts as masked, whether or not it ever got a mask.
        self._expects_mask = self.spaces.masked and weights.spec.env_spec.single_agent
        self._stream = [group]
        """With a seed, it names the random numbers from which actions are sampled."""
        self.reset(seed=0)

    def reset(self, *, seed: int | None = None) -> None:
        """Clears a recurrent policy's state, so call it when an episode starts.

        `seed` restarts the random numbers from which actions are sampled. A policy that was just loaded has the seed 0.
        """
        self._recurrent_state = None
        if seed is not None:
            self._rng = np.random.default_rng([seed, *self._stream])

    def act(self, observation: Any, mask: Any = None, *, sample: bool = False) -> Any:
        """Returns the action for one observation, as a member of the environment's action space.

        It is the deterministic action, or with `sample` a draw from the policy's distribution. DQN has none, so it
        always gives its best action. `mask` is the environment's `info["action_mask"]` or `action_masks()`, if it has
        one. A recurrent policy's state moves on by one step. Raises ValueError if the observation has a NaN, or if it
        or the mask does not fit.
        """
        self._warn_of_missing_mask(mask)
        packed = self._pack(observation, mask)[None]
        return self.spaces.action.to_env_actions(self._act_packed(packed, sample=sample))[0]

    def act_batch(
        self, observations: Any, masks: Any = None, *, sample: bool = False, episode_starts: Any = None
    ) -> Any:
        """Like `act`, for B observations at once. The result can be passed to a Gymnasium vector environment.

        `observations` is a list of B observations, or a batch as a vector environment returns it. `masks` has a mask
        for each. A recurrent policy keeps a state for each row, and clears it where `episode_starts` is true.
        """
        self._warn_of_missing_mask(masks)
        rows = _rows_of(observations)
        if not rows or any(given is not None and len(given) != len(rows) for given in (masks, episode_starts)):
            raise ValueError("a batch needs at least one observation, and as many masks and episode_starts if any")
        packed = np.stack([self._pack(row, None if masks is None else masks[i]) for i, row in enumerate(rows)])
        if episode_starts is not None and (state := self._state_for(len(rows))) is not None:
            self._recurrent_state = np.where(np.asarray(episode_starts, bool)[:, None], np.float32(0), state)
        actions = self.spaces.action.to_env_actions(self._act_packed(packed, sample=sample))
        return tuple(actions) if "OneOf" in self.spaces.action.tree else _batch_of(actions)

    def probabilities(self, observation: Any, mask: Any = None) -> Any:
        """Returns the probability of each discrete action, as an array. Masked actions have 0.

        For a space with several discrete choices, it returns a list with such an array for each. A recurrent policy's
        state stays as it is, so call this before `act`. Raises ValueError if the actions are all continuous.
        """
        if not self.spaces.action.counts:
            raise ValueError(f"actions in {self.spaces.action} have no probabilities; use act(..., sample=True)")
        self._warn_of_missing_mask(mask)
        outputs, _ = self._network.forward(self._pack(observation, mask)[None], self._state_for(1))
        choices = [batch[0] for batch in self._head.probabilities(outputs)]
        return choices[0] if self.spaces.action.discrete else choices

    def value(self, observation: Any, mask: Any = None, *, state: Any = None) -> float:
        """Returns the critic's value of one observation. For DQN, SAC and TD3, that is the Q value of `act`'s action.

        With `normalize.rewards`, the value is in scaled rewards. A recurrent policy's state stays as it is, so call
        this before `act`. The observation needs any keys of `network.criticOnly`, and with `agents.critic: state`,
        `state` is the environment's `state()`.
        """
        if (state is not None) != bool(self.spaces.critic and self.spaces.critic.has_state):
            raise ValueError("this critic needs state=env.state()" if state is None else "this critic takes no state")
        network, packed = self._network, self._pack(observation, mask, state, for_critic=True)[None]
        features, _ = network.encode(packed, self._state_for(1))
        own = preprocess_for_critic(self.spaces, network.arrays, packed)
        inputs = features if own is None else np.concatenate([features, own], axis=1)
        if self._head.critic == "V(s)":
            return float(network.mlp("critic", inputs)[0, 0])
        outputs = network.mlp("policy", features)
        if self._head.critic == "Q(s, a)":
            inputs = np.concatenate([inputs, unscale_actions(self.spaces.action, self._head.mode(outputs))], axis=1)
            critics = ("critic", "critic2") if network.mlps["critic2"] else ("critic",)
            return min(float(network.mlp(name, inputs)[0, 0]) for name in critics)
        if not network.mlps["critic"]:
            return float(network.head_inputs(packed, outputs).max())
        mean = outputs.mean()  # A dueling network's outputs are advantages, and its critic has the state's value.
        return float(network.mlp("critic", features)[0, 0]) + float(network.head_inputs(packed, outputs).max() - mean)

    def _for_agent(self, number: int) -> "Policy":
        """Returns a policy with the same network. A recurrent one has a state and random numbers of its own."""
        if not (number and self._network.spec.trunk.recurrent_size):
            return self
        policy = copy.copy(self)
        policy._stream = [*self._stream, number]
        policy.reset(seed=0)
        return policy

    def _pack(self, observation: Any, mask: Any, state: Any = None, *, for_critic: bool = False) -> Array:
        packed = self.spaces.pack(observation, mask, state, for_critic=for_critic)
        if non_finite := self.spaces.find_non_finite(packed[None]):
            raise ValueError(f"the {non_finite[1]} has a NaN or an infinite number")
        return packed

    def _act_packed(self, packed: Array, *, sample: bool = False) -> Array:
        """From packed observations `[B, ...]`, returns the actions `[B, ...]` as the head gives them."""
        outputs, self._recurrent_state = self._network.forward(packed, self._state_for(len(packed)))
        return self._head.sample(outputs, 0, self._rng)[0] if sample else self._head.mode(outputs)

    def _state_for(self, rows: int) -> Array | None:
        state, size = self._recurrent_state, self._network.spec.trunk.recurrent_size
        if state is not None and len(state) != rows:
            raise ValueError(f"the recurrent state is that of {len(state)} observation(s), not {rows}; call reset()")
        return np.zeros((rows, size), np.float32) if state is None and size else state

    def _warn_of_missing_mask(self, mask: Any) -> None:
        if self._expects_mask and mask is None and not self.spaces.mask_is_observed:
            job_warnings.warn("this policy was trained with action masks, and without one it may choose any action")


def _rows_of(batch: Any) -> list[Any]:
    """Takes a batch apart. A dict or a tuple holds a batch of each of its parts, as a vector environment's does."""
    if isinstance(batch, Mapping):
        return [dict(zip(batch, row, strict=True)) for row in zip(*map(_rows_of, batch.values()), strict=True)]
    return list(zip(*map(_rows_of, batch), strict=True)) if isinstance(batch, tuple) else list(batch)


def _batch_of(rows: Sequence[Any]) -> Any:
    """Undoes `_rows_of`."""
    if isinstance(rows[0], Mapping):
        return {key: _batch_of([row[key] for row in rows]) for key in rows[0]}
    if isinstance(rows[0], tuple):
        return tuple(map(_batch_of, zip(*rows, strict=True)))
    return np.array(rows)


class Team(Mapping[str, Policy]):
    """The trained policies of a multi-agent job: a read-only mapping from each agent's name to its `Policy`.

    Get one from `rollcast.load_policy` or `RunResult.policy`. Agents that shared a policy map to the same object,
    unless it has an LSTM, whose state each agent needs for itself. Scripted agents are left out.
    """

    steps: int
    """The number of environment steps that the policies have learned from."""
    policies: list[Policy]
    """Each distinct policy, once."""

    def __init__(self, weights: PolicyWeights) -> None:
        self.steps, groups = weights.steps, weights.spec.env_spec.groups
        trained = {group.agents: Policy(weights, index) for index, group in enumerate(groups) if not group.script}
        self.policies = list(trained.values())
        self._by_agent = {a: one._for_agent(i) for agents, one in trained.items() for i, a in enumerate(agents)}

    def reset(self, *, seed: int | None = None) -> None:
        """Calls `Policy.reset` of each policy. Different policies get different random numbers from one seed."""
        for policy in dict.fromkeys(self._by_agent.values()):
            policy.reset(seed=seed)

    def act(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None, *, sample: bool = False
    ) -> dict[Any, Any]:
        """Returns an action for each agent in `observations`, as `Policy.act` does. `infos` may hold their masks."""
        masks = {agent: mask_in(info) for agent, info in (infos or {}).items()}
        return {agent: self[agent].act(seen, masks.get(agent), sample=sample) for agent, seen in observations.items()}

    def __getitem__(self, agent: Any) -> Policy:
        return self._by_agent[str(agent)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_agent)

    def __len__(self) -> int:
        return len(self._by_agent)
