"""IMPALA (Espeholt et al., 2018): an actor-critic whose V-trace targets correct for older policy versions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rollcast.algorithms.base import AlgorithmConfig, TensorGroups
from rollcast.algorithms.on_policy import OnPolicyAlgorithm, OnPolicyBatch
from rollcast.algorithms.returns import v_trace
from rollcast.algorithms.trajectories import non_empty
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Metrics, UpdateContext
from rollcast.models.devices import to_numpy
from rollcast.models.optimizer import Adam
from rollcast.spec.algorithms import IMPALASettings, value_at

# A ratio beyond this is clipped anyway, and its exponential could overflow.
_MAX_LOG_RATIO = 80.0


class IMPALA(OnPolicyAlgorithm):
    """Each update takes one gradient step for every `batchShards` rollouts."""

    settings: IMPALASettings

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self.optimizer = Adam(self.networks, self.dist)

    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        settings, trajectories, metrics, batch_fractions = self.settings, non_empty(trajectories), [], []
        learning_rate = value_at(settings.learning_rate, context.progress)
        for start in range(0, len(trajectories), settings.batch_shards):
            batch = self.make_batch(trajectories[start : start + settings.batch_shards])
            loss, step_metrics = self.loss(batch, context)
            self.optimizer.minimize(loss, learning_rate, settings.max_grad_norm, batch.batch_fraction)
            metrics.append(step_metrics)
            batch_fractions.append(batch.batch_fraction)
            context.on_gradient_step()
        return self.mean_metrics(metrics, batch_fractions) | {"learningRate": learning_rate}

    def loss(self, batch: OnPolicyBatch, context: UpdateContext) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns the loss of one batch of rollouts, and its metrics."""
        settings, tensor, trajectory, valid = self.settings, self.dist.tensor, batch.trajectory, batch.trajectory.valid
        entropy_coefficient = value_at(settings.entropy_coefficient, context.progress)

        observations = self.networks.encode(batch.observations)
        log_probs, entropy = self.networks.evaluate_actions(observations, tensor(trajectory.actions[valid]))
        ratios = np.ones_like(trajectory.rewards)
        ratios[valid] = np.exp(np.minimum(to_numpy(log_probs) - trajectory.log_probs[valid], _MAX_LOG_RATIO))
        targets, advantages = v_trace(
            trajectory, batch.values, batch.final_values, ratios, settings.gamma, settings.rho_clip, settings.c_clip
        )
        policy_loss = -(log_probs * tensor(advantages[valid])).mean()
        value_loss = torch.nn.functional.mse_loss(self.networks.values(observations), tensor(targets[valid]))
        loss = policy_loss + settings.value_coefficient * value_loss - entropy_coefficient * entropy
        return loss, {"policyLoss": policy_loss.detach(), "valueLoss": value_loss.detach(), "entropy": entropy.detach()}

    def extra_tensors(self) -> TensorGroups:
        return {"adam": self.optimizer.state_dict()}
