"""IMPALA (Espeholt et al., 2018): an actor-critic whose V-trace targets correct for older policy versions."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from rollcast.algorithms.core_actor_critic import CoreOnPolicyAlgorithm
from rollcast.algorithms.core_algorithm import mean
from rollcast.algorithms.on_policy import OnPolicyAlgorithm, OnPolicyBatch
from rollcast.algorithms.returns import v_trace
from rollcast.algorithms.trajectories import non_empty
from rollcast.core.functions import exp
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Metrics, UpdateContext
from rollcast.spec.algorithms import IMPALASettings
from rollcast.spec.schedules import value_at

# A ratio beyond this is clipped anyway, and its exponential could overflow.
_MAX_LOG_RATIO = 80.0


class BaseIMPALA(OnPolicyAlgorithm):
    """Each update takes one gradient step for every `batchShards` rollouts."""

    settings: IMPALASettings
    _fit: Metrics
    """The explained variance of the latest batch."""

    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        settings, trajectories, metrics, batch_fractions = self.settings, non_empty(trajectories), [], []
        learning_rate, self._fit = value_at(settings.learning_rate, context.progress), Metrics()
        for start in range(0, len(trajectories), settings.batch_shards):
            batch = self.make_batch(trajectories[start : start + settings.batch_shards])
            metrics.append(self.gradient_step(batch, learning_rate, context))
            batch_fractions.append(batch.batch_fraction)
            context.on_gradient_step()
        means = self.mean_metrics(metrics, batch_fractions)
        return means | self._fit | self.action_std() | {"learningRate": learning_rate}

    @abstractmethod
    def gradient_step(self, batch: OnPolicyBatch, learning_rate: float, context: UpdateContext) -> dict[str, Any]:
        """Learns from one batch of rollouts, and returns its metrics."""

    def targets_and_advantages(self, batch: OnPolicyBatch, log_probs: Array) -> tuple[Any, Any]:
        """From the present log probability `[B]` of each action, returns V-trace's two results, each `[B]`."""
        settings, trajectory, valid = self.settings, batch.trajectory, batch.trajectory.valid
        ratios = np.ones_like(trajectory.rewards)
        ratios[valid] = exp(np.minimum(log_probs - trajectory.log_probs[valid], _MAX_LOG_RATIO))
        targets, advantages = v_trace(
            trajectory, batch.values, batch.final_values, ratios, settings.gamma, settings.rho_clip, settings.c_clip
        )
        errors = targets[valid] - batch.values[:-1][valid]
        self._fit = self.explained_variance(targets[valid], errors, batch.batch_fraction)
        return self.tensor(targets[valid]), self.tensor(advantages[valid])


class CoreIMPALA(BaseIMPALA, CoreOnPolicyAlgorithm):
    """IMPALA on the core. Its gradient is that of `IMPALA.loss` in `autograd/impala.py`."""

    settings: IMPALASettings

    def gradient_step(self, batch: OnPolicyBatch, learning_rate: float, context: UpdateContext) -> dict[str, float]:
        settings, actions = self.settings, self.tensor(batch.trajectory.actions[batch.trajectory.valid])
        entropy_coefficient, rows = value_at(settings.entropy_coefficient, context.progress), len(actions)
        log_probs, entropy, values = self.evaluate(batch.observations, actions)
        targets, advantages = self.targets_and_advantages(batch, log_probs)
        errors = values - targets
        self.backward(advantages / -rows, -entropy_coefficient, errors * (2 * settings.value_coefficient / rows))
        gradient_norm = self.optimizer.step(learning_rate, settings.max_grad_norm, batch.batch_fraction)
        losses = {"policyLoss": -mean(log_probs * advantages), "valueLoss": mean(errors * errors)}
        return losses | {"entropy": entropy, "gradientNorm": gradient_norm}
