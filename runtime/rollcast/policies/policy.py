"""Trained policies as a user gets them: `Policy` for one agent, and `Team` for several."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rollcast import job_warnings
from rollcast.envs.masks import mask_in
from rollcast.envs.spaces import Array
from rollcast.policies.heads import make_head, unscale_actions
from rollcast.policies.network import InferenceNetwork
from rollcast.policies.weights import PolicyWeights


class Policy:
    """A trained policy, which acts deterministically on one observation at a time.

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
        # Every PettingZoo agent with Discrete actions counts as masked, whether or not it ever got a mask.
        self._expects_mask = self.spaces.masked and weights.spec.env_spec.single_agent
        self.reset()

    def reset(self) -> None:
        """Clears a recurrent policy's state. Call it when an episode starts; for other policies it does nothing."""
        size = self._network.spec.trunk.recurrent_size
        self._recurrent_state = np.zeros((1, size), np.float32) if size else None

    def act(self, observation: Any, mask: Any = None) -> Any:
        """Returns the deterministic action for one observation, as a member of the environment's action space.

        `mask` is the environment's `info["action_mask"]` or `action_masks()`, if it has one. A recurrent policy's state
        moves on by one step. Raises ValueError if the observation has a NaN, or if it or the mask does not fit.
        """
        if self._expects_mask and mask is None and not self.spaces.mask_is_observed:
            job_warnings.warn("this policy was trained with action masks, and without one it may choose any action")
        return self.spaces.action.to_env_actions(self._act_packed(self._pack(observation, mask)))[0]

    def value(self, observation: Any, mask: Any = None) -> float:
        """Returns the critic's value of one observation. For DQN and SAC, that is the Q value of `act`'s action.

        With `normalize.rewards`, the value is in scaled rewards. A recurrent policy's state stays as it is, so call
        this before `act`.
        """
        network, packed = self._network, self._pack(observation, mask)[None]
        features, _ = network.encode(packed, self._recurrent_state)
        if self._head.critic == "V(s)":
            return float(network.mlp("critic", features)[0, 0])
        outputs = network.mlp("policy", features)
        if self._head.critic == "Q(s, a)":
            inputs = np.concatenate([features, unscale_actions(self.spaces.action, self._head.mode(outputs))], axis=1)
            critics = ("critic", "critic2") if network.mlps["critic2"] else ("critic",)
            return min(float(network.mlp(name, inputs)[0, 0]) for name in critics)
        if not network.mlps["critic"]:
            return float(network.head_inputs(packed, outputs).max())
        mean = outputs.mean()  # A dueling network's outputs are advantages, and its critic has the state's value.
        return float(network.mlp("critic", features)[0, 0]) + float(network.head_inputs(packed, outputs).max() - mean)

    def _pack(self, observation: Any, mask: Any) -> Array:
        packed = self.spaces.pack(observation, mask)
        if non_finite := self.spaces.observation.find_non_finite(packed[None]):
            raise ValueError(f"the {non_finite[1]} has a NaN or an infinite number")
        return packed

    def _act_packed(self, packed: Array) -> Array:
        """From one packed observation, returns a batch `[1, ...]` of one action as the head gives it."""
        outputs, self._recurrent_state = self._network.forward(packed[None], self._recurrent_state)
        return self._head.mode(outputs)


class Team(Mapping[str, Policy]):
    """The trained policies of a multi-agent job: a read-only mapping from each agent's name to its `Policy`.

    Get one from `rollcast.load_policy` or `RunResult.policy`. Agents that shared a policy map to the same object.
    """

    steps: int
    """The number of environment steps that the policies have learned from."""
    policies: list[Policy]
    """Each distinct policy, once."""

    def __init__(self, weights: PolicyWeights) -> None:
        self.steps, groups = weights.steps, weights.spec.env_spec.groups
        self.policies = [Policy(weights, index) for index in range(len(groups))]
        self._by_agent = {a: policy for group, policy in zip(groups, self.policies, strict=True) for a in group.agents}

    def act(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None) -> dict[Any, Any]:
        """Returns a deterministic action for each agent in `observations`. `infos` may hold their action masks."""
        masks = {agent: mask_in(info) for agent, info in (infos or {}).items()}
        return {agent: self[agent].act(observation, masks.get(agent)) for agent, observation in observations.items()}

    def __getitem__(self, agent: Any) -> Policy:
        return self._by_agent[str(agent)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_agent)

    def __len__(self) -> int:
        return len(self._by_agent)
