"""The policy and the critic of PPO and IMPALA on the core. `ActorCritic` in `models/` is their reference."""

from collections.abc import Mapping

import numpy as np

from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.core_algorithm import CoreAlgorithm, CoreObsBatch, mean
from rollcast.algorithms.on_policy import OnPolicyAlgorithm
from rollcast.core.functions import exp, native
from rollcast.core.mlp import backward, forward
from rollcast.core.networks import CoreNetworks, CoreVector
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Arrays
from rollcast.policies.heads import HALF_LOG_TWO_PI, logit_columns
from rollcast.spec.algorithm_bases import OnPolicySettings

# Values are computed for this many rows at a time, so that the hidden layers stay in the CPU's cache.
_VALUE_ROWS = 1024


class _Choices:
    """The discrete choices of a batch of actions, each under a softmax."""

    def __init__(self, logits: Array, choices: Array, counts: tuple[int, ...]) -> None:
        rows, self._counts = len(logits), counts
        if counts[1:]:  # Each choice becomes a row, which is padded with impossible options.
            padded = np.concatenate([logits, np.full((rows, 1), -np.inf, np.float32)], axis=1)
            logits = padded.take(logit_columns(counts), 1).reshape(-1, max(counts))
        self._choices = np.ascontiguousarray(choices, np.int64)
        self._saved, chosen = np.empty(2 * logits.size + len(logits), np.float32), np.empty(len(logits), np.float32)
        native.evaluate_choices(np.ascontiguousarray(logits), self._choices, self._saved, chosen)
        self.log_probs = chosen.reshape(rows, -1).sum(axis=1) if counts[1:] else chosen
        self.entropy = mean(self._saved[-len(logits) :]) * len(counts)

    def gradient(self, log_prob_gradient: Array, entropy_gradient: float) -> Array:
        """Returns the gradient `[B, options]` of the logits."""
        rows, counts = len(log_prob_gradient), self._counts
        outer = log_prob_gradient.repeat(len(counts)) if counts[1:] else log_prob_gradient
        gradient = np.empty((len(outer), max(counts)), np.float32)
        native.choices_gradient(self._choices, self._saved, outer, entropy_gradient / rows, gradient)
        if not counts[1:]:
            return gradient
        return gradient.reshape(rows, -1).take(np.flatnonzero(logit_columns(counts) < sum(counts)), 1)


class _Gaussians:
    """The continuous values of a batch of actions."""

    def __init__(self, means: Array, values: Array, log_std: Array) -> None:
        self._inverse_std = exp(-log_std)
        self._noise = (values - means) * self._inverse_std
        log_scale = float(np.add.reduce(log_std)) + len(log_std) * HALF_LOG_TWO_PI
        self.log_probs = -0.5 * np.add.reduce(self._noise * self._noise, axis=1) - log_scale
        self.entropy = log_scale + 0.5 * len(log_std)

    def gradients(self, log_prob_gradient: Array, entropy_gradient: float) -> tuple[Array, Array]:
        """Returns the gradient `[B, values]` of the means, and the gradient `[values]` of the log deviations."""
        outer = log_prob_gradient[:, None]
        weighted = outer * self._noise
        return weighted * self._inverse_std, np.add.reduce(weighted * self._noise - outer) + entropy_gradient


class CoreOnPolicyAlgorithm(OnPolicyAlgorithm, CoreAlgorithm):
    """A subclass calls `evaluate` and `backward`, and then steps `optimizer`."""

    settings: OnPolicySettings

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        space, orthogonal = self.spaces.action, self.settings.orthogonal_init
        self.policy = self.policy_mlp(space.size, 0.01 if orthogonal else None)
        self.critic = self.critic_mlp(1.0 if orthogonal else None)
        self.log_std = CoreVector(space.continuous, self.settings.initial_log_std) if space.continuous else None
        self.networks = [CoreNetworks({"log_std": self.log_std, "policy": self.policy, "critic": self.critic})]
        self.optimizer = self.adam(self.networks[0])

    def observations_and_values(self, packed: Array, trajectory: Trajectory) -> tuple[CoreObsBatch, Array]:
        observations = self.obs_batch(packed)
        parts = np.split(observations.for_critic, range(_VALUE_ROWS, len(packed), _VALUE_ROWS))
        return observations, np.concatenate([self.critic.infer(rows) for rows in parts]).ravel()

    def log_stds(self) -> Array | None:
        return None if self.log_std is None else self.log_std.parameters

    def evaluate(self, observations: CoreObsBatch, actions: Array) -> tuple[Array, float, Array]:
        """Returns the log probability `[B]` of each action, the mean entropy, and the critic's values `[B]`."""
        space = self.spaces.action
        outputs, values = forward((self.policy, observations.rows), (self.critic, observations.for_critic))
        if self.log_std is None:
            self._choices = _Choices(observations.masked(outputs), actions, space.counts)
            return self._choices.log_probs, self._choices.entropy, values.ravel()
        choices, continuous = actions[:, : len(space.counts)], actions[:, len(space.counts) :]
        self._gaussians = _Gaussians(outputs[:, space.options :], continuous, self.log_std.parameters)
        log_probs, entropy = self._gaussians.log_probs, self._gaussians.entropy
        if space.counts:
            self._choices = _Choices(observations.masked(outputs[:, : space.options]), choices, space.counts)
            log_probs, entropy = self._choices.log_probs + log_probs, self._choices.entropy + entropy
        return log_probs, entropy, values.ravel()

    def backward(self, log_prob_gradient: Array, entropy_gradient: float, value_gradient: Array) -> None:
        """Takes the loss's gradients for the three results of `evaluate`, and writes those of the networks."""
        parts = [self._choices.gradient(log_prob_gradient, entropy_gradient)] if self.spaces.action.counts else []
        if self.log_std is not None:
            means_gradient, self.log_std.gradient[:] = self._gaussians.gradients(log_prob_gradient, entropy_gradient)
            parts.append(means_gradient)
        backward((self.policy, np.concatenate(parts, axis=1) if parts[1:] else parts[0]), (self.critic, value_gradient))

    def extra_arrays(self) -> Mapping[str, Arrays]:
        return {"adam": self.optimizer.views()}
