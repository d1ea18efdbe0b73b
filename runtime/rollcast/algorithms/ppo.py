"""Proximal policy optimization (Schulman et al., 2017), with the clipped objective."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rollcast.algorithms.core_actor_critic import CoreOnPolicyAlgorithm
from rollcast.algorithms.minibatches import minibatches
from rollcast.algorithms.on_policy import OnPolicyAlgorithm, OnPolicyBatch
from rollcast.algorithms.returns import gae
from rollcast.algorithms.sequences import split_sequences
from rollcast.algorithms.trajectories import count_transitions, next_observations, non_empty
from rollcast.core.functions import exp
from rollcast.envs.seeds import Purpose
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Metrics, UpdateContext
from rollcast.spec.algorithms import PPOSettings
from rollcast.spec.schedules import value_at


class PPOSamples(NamedTuple):
    """The B transitions of one gradient step. In torch, observations are an `ObsBatch`, and the rest are tensors."""

    observations: Any
    advantages: Any
    """`[B]`, standardized unless `normalizeAdvantages` is false."""
    actions: Any
    """`[B]` for a Discrete space, and `[B, act]` for any other."""
    old_log_probs: Any
    """`[B]`: the log probability of each action under the policy that sampled it."""
    returns: Any
    """`[B]`: the critic's targets."""
    old_values: Any = None
    """`[B]`: the critic's values before the update. It is there for value clipping, and for a user's subclass."""
    rewards: Any = None
    """`[B]`, clipped and scaled as the job says. This field and the next two are there only for a user's subclass."""
    terminated: Any = None
    """`[B]`: 1 where the step reached a terminal state, and otherwise 0."""
    next_observations: Any = None
    """Where each step led. After a terminal state the row means nothing. An LSTM cannot run on these."""


class BasePPO(OnPolicyAlgorithm):
    """Each update takes `epochs` passes over the round's transitions, in shuffled minibatches."""

    settings: PPOSettings

    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        if not (trajectories := non_empty(trajectories)):
            return {}
        settings, batch = self.settings, self.make_batch(trajectories)
        learning_rate, valid = value_at(settings.learning_rate, context.progress), batch.trajectory.valid
        advantages = gae(batch.trajectory, batch.values, batch.final_values, settings.gamma, settings.gae_lambda)[valid]
        returns = advantages + batch.values[:-1][valid]

        metrics, batch_fractions = [], []
        for samples, fraction in self._epochs(batch, advantages, returns, count_transitions(trajectories), context):
            metrics.append(self.gradient_step(samples, learning_rate, fraction, context))
            batch_fractions.append(fraction)
            context.on_gradient_step()
            if settings.target_kl and self._divergence(metrics[-1], fraction) > 1.5 * settings.target_kl:
                break
        found = self.mean_metrics(metrics, batch_fractions) | (
            {"minibatches": len(metrics)} if settings.target_kl else {}
        )
        fit = self.explained_variance(returns, advantages, batch.batch_fraction)
        return found | fit | self.action_std() | {"learningRate": learning_rate}

    def _epochs(
        self, batch: OnPolicyBatch, advantages: Array, returns: Array, total_rows: int, context: UpdateContext
    ) -> Iterator[tuple[PPOSamples, float]]:
        """Yields each minibatch of each epoch, with this learner's fraction of it."""
        settings, tensor, trajectory, valid = self.settings, self.tensor, batch.trajectory, batch.trajectory.valid
        arrays, following = [trajectory.actions[valid], trajectory.log_probs[valid], returns], None
        if settings.name or settings.value_clip_range is not None:
            arrays.append(batch.values[:-1][valid])
        if settings.name:
            arrays += [trajectory.rewards[valid], (trajectory.done & ~trajectory.truncated)[valid].astype(np.float32)]
            following = self.obs_batch(next_observations(trajectory)[valid])
        columns, rng = [tensor(array) for array in arrays], self.rng(Purpose.MINIBATCHES, context.update)
        sequence = None if trajectory.recurrent_state is None else split_sequences(trajectory)[0][np.flatnonzero(valid)]
        sizes, standardize = (settings.minibatch_size, total_rows, batch.batch_fraction), settings.normalize_advantages
        for _ in range(settings.epochs):
            for minibatch in minibatches(advantages, sequence, *sizes, self.dist, rng, standardize=standardize):
                rows = tensor(minibatch.rows)
                selected = [column[rows] for column in columns] + ([following.select(rows)] if following else [])
                samples = PPOSamples(batch.observations.select(rows), tensor(minibatch.advantages), *selected)
                yield samples, minibatch.batch_fraction

    def _divergence(self, metrics: dict[str, Any], fraction: float) -> float:
        """Returns a minibatch's KL divergence over all learners, so that they all stop at the same one."""
        own = float(self.needed_metric(metrics, "approximateKl", "targetKl"))
        return float(self.dist.all_reduce_array(np.array([own * fraction]))[0])

    @abstractmethod
    def gradient_step(
        self, samples: PPOSamples, learning_rate: float, batch_fraction: float, context: UpdateContext
    ) -> dict[str, Any]:
        """Learns from this learner's `batch_fraction` of one minibatch, and returns its metrics."""


class CorePPO(BasePPO, CoreOnPolicyAlgorithm):
    """PPO on the core. Its gradient is that of `PPO.loss` in `autograd/ppo.py`."""

    settings: PPOSettings

    def gradient_step(
        self, samples: PPOSamples, learning_rate: float, batch_fraction: float, context: UpdateContext
    ) -> dict[str, float]:
        settings, rows = self.settings, len(samples.advantages)
        clip_range = value_at(settings.clip_range, context.progress)
        entropy_coefficient = value_at(settings.entropy_coefficient, context.progress)

        log_probs, entropy, values = self.evaluate(samples.observations, samples.actions)
        log_ratio = log_probs - samples.old_log_probs
        ratio = exp(log_ratio)
        clipped = np.minimum(np.maximum(ratio, 1 - clip_range), 1 + clip_range)
        gain, clipped_gain = ratio * samples.advantages, clipped * samples.advantages
        # The gain is its own derivative by the log probability. Where the clipped gain is lower, there is none.
        log_prob_gradient, errors = gain * (gain <= clipped_gain) / -rows, values - samples.returns
        slopes = errors
        if settings.value_clip_range is not None:
            limit, moves = value_at(settings.value_clip_range, context.progress), values - samples.old_values
            errors = samples.old_values + moves.clip(-limit, limit) - samples.returns
            slopes = errors * (np.abs(moves) <= limit)
        self.backward(log_prob_gradient, -entropy_coefficient, slopes * (2 * settings.value_coefficient / rows))
        gradient_norm = self.optimizer.step(learning_rate, settings.max_grad_norm, batch_fraction)
        terms = np.minimum(gain, clipped_gain), errors * errors, ratio - 1 - log_ratio, ratio != clipped
        objective, squares, divergence, beyond = np.add.reduce(np.array(terms), axis=1).tolist()
        return {
            "policyLoss": -objective / rows,
            "valueLoss": squares / rows,
            "entropy": entropy,
            "approximateKl": divergence / rows,
            "clipFraction": beyond / rows,
            "gradientNorm": gradient_norm,
        }
