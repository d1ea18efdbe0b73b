"""Proximal policy optimization (Schulman et al., 2017), with the clipped objective."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rollcast.algorithms.base import AlgorithmConfig, TensorGroups
from rollcast.algorithms.minibatches import minibatches
from rollcast.algorithms.on_policy import OnPolicyAlgorithm
from rollcast.algorithms.returns import gae
from rollcast.algorithms.trajectories import count_transitions, non_empty
from rollcast.envs.seeds import Purpose
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Metrics, UpdateContext
from rollcast.models.devices import to_numpy
from rollcast.models.obs_batch import ObsBatch
from rollcast.models.optimizer import Adam
from rollcast.spec.algorithms import PPOSettings, value_at


class PPOSamples(NamedTuple):
    """The B transitions of one gradient step."""

    observations: ObsBatch
    advantages: Tensor
    """`[B]`, standardized."""
    actions: Tensor
    """`[B]` for a Discrete space, and `[B, act]` for any other."""
    old_log_probs: Tensor
    """`[B]`: the log probability of each action under the policy that sampled it."""
    returns: Tensor
    """`[B]`: the critic's targets."""


class PPO(OnPolicyAlgorithm):
    """Each update takes `epochs` passes over the round's transitions, in shuffled minibatches."""

    settings: PPOSettings

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self.optimizer = Adam(self.networks, self.dist)

    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        if not (trajectories := non_empty(trajectories)):
            return {}
        settings, dist = self.settings, self.dist
        learning_rate = value_at(settings.learning_rate, context.progress)

        trajectory, observations, values, final_values, batch_fraction = self.make_batch(trajectories)
        valid, total_rows = trajectory.valid, count_transitions(trajectories)
        advantages = gae(trajectory, values, final_values, settings.gamma, settings.gae_lambda)[valid]
        returns = advantages + values[:-1][valid]
        columns = [dist.tensor(array) for array in (trajectory.actions[valid], trajectory.log_probs[valid], returns)]
        sequence = to_numpy(observations.sequences.sequence) if observations.sequences else None

        rng, metrics, batch_fractions = self.rng(Purpose.MINIBATCHES, context.update), [], []
        for _ in range(settings.epochs):
            for minibatch in minibatches(
                advantages, sequence, settings.minibatch_size, total_rows, batch_fraction, dist, rng
            ):
                rows = dist.tensor(minibatch.rows)
                selected = (column.index_select(0, rows) for column in columns)
                samples = PPOSamples(observations.select(rows), dist.tensor(minibatch.advantages), *selected)
                loss, step_metrics = self.loss(samples, context)
                self.optimizer.minimize(loss, learning_rate, settings.max_grad_norm, minibatch.batch_fraction)
                metrics.append(step_metrics)
                batch_fractions.append(minibatch.batch_fraction)
                context.on_gradient_step()
        return self.mean_metrics(metrics, batch_fractions) | {"learningRate": learning_rate}

    def loss(self, samples: PPOSamples, context: UpdateContext) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns the loss of one minibatch, and its metrics."""
        clip_range = value_at(self.settings.clip_range, context.progress)
        entropy_coefficient = value_at(self.settings.entropy_coefficient, context.progress)

        observations = self.networks.encode(samples.observations)
        log_probs, entropy = self.networks.evaluate_actions(observations, samples.actions)
        log_ratio = log_probs - samples.old_log_probs
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
        policy_loss = -torch.minimum(ratio * samples.advantages, clipped * samples.advantages).mean()
        value_loss = torch.nn.functional.mse_loss(self.networks.values(observations), samples.returns)
        loss = policy_loss + self.settings.value_coefficient * value_loss
        if entropy_coefficient:
            loss = loss - entropy_coefficient * entropy

        with torch.no_grad():
            return loss, {
                "policyLoss": policy_loss.detach(),
                "valueLoss": value_loss.detach(),
                "entropy": entropy.detach(),
                "approximateKl": (ratio - 1 - log_ratio).mean(),
                "clipFraction": (ratio != clipped).float().mean(),
            }

    def extra_tensors(self) -> TensorGroups:
        return {"adam": self.optimizer.state_dict()}
