"""The policy and the critic of PPO and IMPALA on the core. `ActorCritic` in `models/` is their reference."""

from collections.abc import Mapping

import numpy as np

from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.core_algorithm import CoreAlgorithm, CoreObsBatch, mean
from rollcast.algorithms.on_policy import OnPolicyAlgorithm
from rollcast.core.functions import exp, softmax
from rollcast.core.networks import CoreNetworks, CoreVector
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Arrays
from rollcast.policies.heads import HALF_LOG_TWO_PI, logit_columns

# Values are computed for this many rows at a time, so that the hidden layers stay in the CPU's cache.
_VALUE_ROWS = 1024


class _Choices:
    """The discrete choices of a batch of actions, each under a softmax."""

    def __init__(self, logits: Array, choices: Array, counts: tuple[int, ...]) -> None:
        self._options = sum(counts)
        rows, self._columns = len(logits), logit_columns(counts) if len(counts) > 1 else None
        if self._columns is not None:  # Each choice becomes a row, which is padded with impossible options.
            padded = np.concatenate([logits, np.full((rows, 1), -np.inf, np.float32)], axis=1)
            logits = padded.take(self._columns, 1).reshape(-1, max(counts))
        self._probabilities, self._logs, self._entropies = softmax(np.ascontiguousarray(logits))
        self._chosen = np.arange(0, logits.size, logits.shape[1]) + choices.ravel().astype(np.int64, copy=False)
        chosen = self._logs.take(self._chosen)
        self.log_probs = chosen if self._columns is None else chosen.reshape(rows, -1).sum(axis=1)
        self.entropy = mean(self._entropies) * len(counts)

    def gradient(self, log_prob_gradient: Array, entropy_gradient: float) -> Array:
        """Returns the gradient `[B, options]` of the logits."""
        rows, columns = len(log_prob_gradient), self._columns
        outer = log_prob_gradient if columns is None else log_prob_gradient.repeat(len(columns))
        factors = -outer[:, None]
        if entropy_gradient:
            factors = factors - entropy_gradient / rows * (self._logs + self._entropies[:, None])
        gradient = self._probabilities * factors
        gradient.ravel()[self._chosen] += outer
        if columns is None:
            return gradient
        return gradient.reshape(rows, -1).take(np.flatnonzero(columns < self._options), 1)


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
    """A subclass calls `evaluate_actions`, `backward_policy` and `backward_critic`, and then steps `optimizer`."""

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        space, inputs = self.spaces.action, self.spaces.observation.size
        self.policy, self.critic = self.mlp(inputs, space.size, 0.01), self.mlp(inputs, 1, 1.0)
        self.log_std = CoreVector(space.continuous, self.settings.initial_log_std) if space.continuous else None
        self.networks = [CoreNetworks({"log_std": self.log_std, "policy": self.policy, "critic": self.critic})]
        self.optimizer = self.adam(self.networks[0])

    def observations_and_values(self, packed: Array, trajectory: Trajectory) -> tuple[CoreObsBatch, Array]:
        observations = self.obs_batch(packed)
        parts = np.split(observations.rows, range(_VALUE_ROWS, len(packed), _VALUE_ROWS))
        return observations, np.concatenate([self.critic.forward(rows) for rows in parts]).ravel()

    def evaluate_actions(self, observations: CoreObsBatch, actions: Array) -> tuple[Array, float]:
        """Returns the log probability `[B]` of each action, and the policy's mean entropy over the batch."""
        space, outputs = self.spaces.action, self.policy.forward(observations.rows)
        if self.log_std is None:
            self._choices = _Choices(observations.masked(outputs), actions, space.counts)
            return self._choices.log_probs, self._choices.entropy
        choices, values = actions[:, : len(space.counts)], actions[:, len(space.counts) :]
        self._gaussians = gaussians = _Gaussians(outputs[:, space.options :], values, self.log_std.parameters)
        if not space.counts:
            return gaussians.log_probs, gaussians.entropy
        self._choices = _Choices(observations.masked(outputs[:, : space.options]), choices, space.counts)
        return self._choices.log_probs + gaussians.log_probs, self._choices.entropy + gaussians.entropy

    def backward_policy(self, log_prob_gradient: Array, entropy_gradient: float) -> None:
        """Takes the loss's gradients for the two results of `evaluate_actions`, and writes that of the policy."""
        parts = [self._choices.gradient(log_prob_gradient, entropy_gradient)] if self.spaces.action.counts else []
        if self.log_std is not None:
            means_gradient, self.log_std.gradient[:] = self._gaussians.gradients(log_prob_gradient, entropy_gradient)
            parts.append(means_gradient)
        self.policy.backward(np.concatenate(parts, axis=1) if parts[1:] else parts[0])

    def backward_critic(self, observations: CoreObsBatch, targets: Array, coefficient: float) -> float:
        """Returns the critic's mean squared error, and writes the gradient of `coefficient` times that."""
        errors = self.critic.forward(observations.rows).ravel() - targets
        self.critic.backward(errors * (2 * coefficient / len(errors)))
        return mean(errors * errors)

    def extra_arrays(self) -> Mapping[str, Arrays]:
        return {"adam": self.optimizer.views()}
