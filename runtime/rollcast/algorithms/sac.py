"""Soft actor-critic (Haarnoja et al., 2018), with twin critics and a learned entropy coefficient."""

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.core_algorithm import CoreAlgorithm, mean
from rollcast.algorithms.off_policy import OffPolicyAlgorithm, ReplayBatch
from rollcast.core.functions import exp, log, normal, tanh
from rollcast.core.mlp import backward, forward, input_gradients
from rollcast.core.networks import CoreNetworks, CoreVector
from rollcast.envs.spaces import Array
from rollcast.errors import UnfixableError
from rollcast.interfaces import Arrays, UpdateContext
from rollcast.policies.heads import HALF_LOG_TWO_PI, LOG_STD_BOUNDS, unscale_actions
from rollcast.spec.algorithms import SACSettings

_LOG_4 = 1.3862943611198906


class BaseSAC(OffPolicyAlgorithm):
    """Each gradient step trains the critics, the actor and the entropy coefficient, and then moves the targets."""

    settings: SACSettings

    def __init__(self, config: AlgorithmConfig) -> None:
        space = config.group.spaces.action
        if not space.bounded:
            found = "an infinite bound" if space.kind == "Box" else space
            raise UnfixableError(f"sac needs Box actions with finite bounds; {config.group.name} has {found}. Try ppo")
        super().__init__(config)
        self.can_vary = np.not_equal(space.low, space.high)
        """`[act]`: false for each dimension of the action whose bounds are equal. Those have no entropy."""
        self.target_entropy = -int(self.can_vary.sum())

    def draw_noise(self, batch: ReplayBatch, rng: np.random.Generator) -> Any:
        """Returns `[2, B, act]`, for the actions and the next actions. Several learners draw as one would."""
        return self.tensor(normal(rng, (2, len(batch.slots), self.spaces.action.size))[:, batch.rows])


class _Sample(NamedTuple):
    """Actions from the actor, with what their gradient needs. All but `log_probs` are `[B, act]`."""

    actions: Array
    log_probs: Array
    offsets: Array
    """The noise times the standard deviation."""
    unclipped: Array
    """Where the log standard deviation was within its bounds."""
    stds: Array


class CoreSAC(BaseSAC, CoreAlgorithm):
    """SAC on the core. Its gradients are those of the losses in `autograd/sac.py`."""

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        inputs, size = self.spaces.observation.size, self.spaces.action.size
        self.policy, self.log_alpha = self.mlp(inputs, 2 * size), CoreVector(1, 0)
        self.actor, self.temperature = CoreNetworks({"policy": self.policy}), CoreNetworks({"log": self.log_alpha})
        self.critics = CoreNetworks({name: self.mlp(inputs + size, 1) for name in ("critic", "critic2")})
        self.networks, self.target = [self.actor, self.critics], self.critics.copy()
        self.actor_optimizer, self.critic_optimizer = self.adam(self.actor), self.adam(self.critics)
        self.temperature_optimizer = self.adam(self.temperature)
        self._next_policy = copy.copy(self.policy)  # It shares the weights, and has hidden layers of its own.

    def gradient_step(
        self, batch: ReplayBatch, learning_rate: float, context: UpdateContext, rng: np.random.Generator
    ) -> dict[str, float]:
        alpha, count, fraction = float(exp(self.log_alpha.parameters)[0]), len(batch.actions), batch.batch_fraction
        rows, next_rows = batch.observations.rows, batch.next_observations.rows
        sample, next_sample = self._act(rows, next_rows, self.draw_noise(batch, rng))

        next_q = np.minimum(*self._q_values(self.target, next_rows, next_sample.actions))
        targets = batch.returns + batch.discounts * (next_q - alpha * next_sample.log_probs)
        q_values = self._q_values(self.critics, rows, unscale_actions(self.spaces.action, batch.actions))
        errors = q_values - targets
        backward(*zip(self.critics.mlps, errors / count, strict=True))
        critics_norm = self.critic_optimizer.step(learning_rate, batch_fraction=fraction)

        first, second = self._q_values(self.critics, rows, sample.actions)
        self._backward_actor(sample, first <= second, alpha)
        actor_norm = self.actor_optimizer.step(learning_rate, batch_fraction=fraction)

        # The gradient of log alpha is the entropy less its target.
        entropy = -mean(sample.log_probs)
        self.log_alpha.gradient[0] = entropy - self.target_entropy
        self.temperature_optimizer.step(learning_rate, batch_fraction=fraction)

        self.target.follow(self.critics, self.settings.tau)
        return {
            "policyLoss": mean(alpha * sample.log_probs - np.minimum(first, second)),
            "valueLoss": mean((errors * errors).ravel()),
            "entropy": entropy,
            "entropyCoefficient": alpha,
            "meanQ": mean(q_values.ravel()),
            "gradientNorm": math.sqrt(critics_norm * critics_norm + actor_norm * actor_norm),
            "actionStd": mean(sample.stds.ravel()),
        }

    def load_weights(self, weights: Arrays, steps: int) -> None:
        super().load_weights(weights, steps)
        self.target.follow(self.critics)

    def extra_arrays(self) -> Mapping[str, Arrays]:
        return {
            "target": self.target.views(),
            "temperature": self.temperature.views(),
            "adam.actor": self.actor_optimizer.views(),
            "adam.critics": self.critic_optimizer.views(),
            "adam.weight": self.temperature_optimizer.views(),
        }

    def _act(self, rows: Array, next_rows: Array, noise: Array) -> list[_Sample]:
        """Samples actions for the observations and for the next ones at once. `noise` is `[2, B, act]`."""
        outputs, size = np.array(forward((self.policy, rows), (self._next_policy, next_rows))), noise.shape[2]
        # Without the copy, NumPy uses a gather instruction that QEMU 7.2 gets wrong.
        raw_log_std = outputs[..., size:].copy()
        log_std = np.minimum(np.maximum(raw_log_std, LOG_STD_BOUNDS[0]), LOG_STD_BOUNDS[1])
        offsets = noise * (stds := exp(log_std))
        unsquashed = outputs[..., :size] + offsets
        # This is the logarithm of the slope of tanh, in a form that cannot overflow.
        exponent = -2 * np.abs(unsquashed)
        log_slope = _LOG_4 + exponent - 2 * log(1 + exp(exponent))
        surprises = (0.5 * noise * noise + HALF_LOG_TWO_PI + log_std + log_slope) * self.can_vary
        log_probs = -np.add.reduce(surprises, axis=2)
        return list(map(_Sample, tanh(unsquashed), log_probs, offsets, log_std == raw_log_std, stds))

    def _q_values(self, critics: CoreNetworks, rows: Array, actions: Array) -> Array:
        """Returns `[2, B]`. The critics have seen only -1 where the action cannot vary, so that is what they get."""
        inputs = np.concatenate([rows, np.where(self.can_vary, actions, -1)], axis=1)
        return np.array(forward(*[(critic, inputs) for critic in critics.mlps]))[..., 0]

    def _backward_actor(self, sample: _Sample, first_is_lower: Array, alpha: float) -> None:
        """Writes the gradient of the mean of alpha times the log probability, less the lower of the two Q values."""
        (count, size), actions = sample.actions.shape, sample.actions
        chosen = np.array([first_is_lower, ~first_is_lower], np.float32)
        first, second = input_gradients(*zip(self.critics.mlps, chosen, strict=True))
        means_gradient = 2 * alpha * actions - (first + second)[:, -size:] * (1 - actions * actions)
        log_std_gradient = (means_gradient * sample.offsets - alpha) * sample.unclipped
        gradient = np.concatenate([means_gradient * self.can_vary, log_std_gradient * self.can_vary], axis=1)
        backward((self.policy, gradient / count))
