"""Soft actor-critic (Haarnoja et al., 2018), with twin critics and a learned entropy coefficient."""

import copy
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.core_algorithm import mean
from rollcast.algorithms.off_policy import ReplayBatch
from rollcast.algorithms.twin_critics import CoreTwinCriticAlgorithm, TwinCriticAlgorithm
from rollcast.core.functions import exp, log, tanh
from rollcast.core.mlp import forward, input_gradients
from rollcast.core.networks import CoreNetworks, CoreVector
from rollcast.envs.spaces import Array
from rollcast.interfaces import Arrays, UpdateContext
from rollcast.policies.heads import HALF_LOG_TWO_PI, LOG_STD_BOUNDS
from rollcast.spec.algorithms import SACSettings
from rollcast.spec.schedules import value_at

_LOG_4 = 1.3862943611198906


class BaseSAC(TwinCriticAlgorithm):
    """Each gradient step trains the critics, the actor and the entropy coefficient, and then moves the targets."""

    settings: SACSettings

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        given = self.settings.target_entropy
        self.target_entropy = -int(self.can_vary.sum()) if given is None else given


class _Sample(NamedTuple):
    """Actions from the actor, with what their gradient needs. All but `log_probs` are `[B, act]`."""

    actions: Array
    log_probs: Array
    offsets: Array
    """The noise times the standard deviation."""
    unclipped: Array
    """Where the log standard deviation was within its bounds."""
    stds: Array


class CoreSAC(BaseSAC, CoreTwinCriticAlgorithm):
    """SAC on the core. Its gradients are those of the losses in `autograd/sac.py`."""

    outputs_per_action = 2

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self.log_alpha = CoreVector(1, 0)
        self.temperature = CoreNetworks({"log": self.log_alpha})
        self.temperature_optimizer = self.adam(self.temperature, decay=False)
        self._next_policy = copy.copy(self.policy)  # It shares the weights, and has hidden layers of its own.

    def gradient_step(
        self, batch: ReplayBatch, learning_rate: float, context: UpdateContext, rng: np.random.Generator
    ) -> dict[str, float]:
        fixed, observations, following = self.settings.entropy_coefficient, batch.observations, batch.next_observations
        alpha = float(exp(self.log_alpha.parameters)[0]) if fixed is None else value_at(fixed, context.progress)
        sample, next_sample = self._act(observations.rows, following.rows, self.draw_noise(batch, rng))

        next_q = np.minimum(*self.q_values(self.target, following, next_sample.actions))
        targets = batch.returns + batch.discounts * (next_q - alpha * next_sample.log_probs)
        metrics = self.train_critics(batch, targets, context)

        first, second = self.q_values(self.critics, observations, sample.actions)
        gradient = self._actor_gradient(sample, first <= second, alpha)
        norm = self.train_actor(gradient, learning_rate, batch, metrics["gradientNorm"])

        entropy = -mean(sample.log_probs)
        if fixed is None:  # The gradient of log alpha is the entropy less its target.
            self.log_alpha.gradient[0] = entropy - self.target_entropy
            self.temperature_optimizer.step(learning_rate, batch_fraction=batch.batch_fraction)

        self.target.follow(self.critics, self.settings.tau)
        return metrics | {
            "policyLoss": mean(alpha * sample.log_probs - np.minimum(first, second)),
            "entropy": entropy,
            "entropyCoefficient": alpha,
            "gradientNorm": norm,
            "actionStd": mean(sample.stds.ravel()),
        }

    def extra_arrays(self) -> Mapping[str, Arrays]:
        own = {"temperature": self.temperature.views(), "adam.weight": self.temperature_optimizer.views()}
        return {**super().extra_arrays(), **own}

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

    def _actor_gradient(self, sample: _Sample, first_is_lower: Array, alpha: float) -> Array:
        """Returns each row's gradient of alpha times the log probability, less the lower of the two Q values."""
        size, actions = sample.actions.shape[1], sample.actions
        chosen = np.array([first_is_lower, ~first_is_lower], np.float32)
        first, second = input_gradients(*zip(self.critics.mlps, chosen, strict=True))
        means_gradient = 2 * alpha * actions - (first + second)[:, -size:] * (1 - actions * actions)
        log_std_gradient = (means_gradient * sample.offsets - alpha) * sample.unclipped
        return np.concatenate([means_gradient * self.can_vary, log_std_gradient * self.can_vary], axis=1)
