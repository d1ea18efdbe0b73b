"""Proximal policy optimization (Schulman et al., 2017), with the clipped objective."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rollcast.algorithms.core_actor_critic import CoreOnPolicyAlgorithm
from rollcast.algorithms.minibatches import minibatches
from rollcast.algorithms.on_policy import OnPolicyAlgorithm
from rollcast.algorithms.returns import gae
from rollcast.algorithms.sequences import split_sequences
from rollcast.algorithms.trajectories import count_transitions, non_empty
from rollcast.core.functions import exp
from rollcast.envs.seeds import Purpose
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Metrics, UpdateContext
from rollcast.spec.algorithms import PPOSettings, value_at


class PPOSamples(NamedTuple):
    """The B transitions of one gradient step, from the algorithm's `obs_batch` and `tensor`."""

    observations: Any
    advantages: Any
    """`[B]`, standardized."""
    actions: Any
    """`[B]` for a Discrete space, and `[B, act]` for any other."""
    old_log_probs: Any
    """`[B]`: the log probability of each action under the policy that sampled it."""
    returns: Any
    """`[B]`: the critic's targets."""


class BasePPO(OnPolicyAlgorithm):
    """Each update takes `epochs` passes over the round's transitions, in shuffled minibatches."""

    settings: PPOSettings

    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        if not (trajectories := non_empty(trajectories)):
            return {}
        settings, tensor = self.settings, self.tensor
        learning_rate = value_at(settings.learning_rate, context.progress)

        trajectory, observations, values, final_values, batch_fraction = self.make_batch(trajectories)
        valid, total_rows = trajectory.valid, count_transitions(trajectories)
        advantages = gae(trajectory, values, final_values, settings.gamma, settings.gae_lambda)[valid]
        returns = advantages + values[:-1][valid]
        columns = [tensor(array) for array in (trajectory.actions[valid], trajectory.log_probs[valid], returns)]
        recurrent = trajectory.recurrent_state is not None
        sequence = split_sequences(trajectory)[0][np.flatnonzero(valid)] if recurrent else None

        rng, metrics, batch_fractions = self.rng(Purpose.MINIBATCHES, context.update), [], []
        for _ in range(settings.epochs):
            for minibatch in minibatches(
                advantages, sequence, settings.minibatch_size, total_rows, batch_fraction, self.dist, rng
            ):
                rows = tensor(minibatch.rows)
                selected = [column[rows] for column in columns]
                samples = PPOSamples(observations.select(rows), tensor(minibatch.advantages), *selected)
                metrics.append(self.gradient_step(samples, learning_rate, minibatch.batch_fraction, context))
                batch_fractions.append(minibatch.batch_fraction)
                context.on_gradient_step()
        fit = self.explained_variance(returns, advantages, batch_fraction)
        return self.mean_metrics(metrics, batch_fractions) | fit | self.action_std() | {"learningRate": learning_rate}

    @abstractmethod
    def gradient_step(
        self, samples: PPOSamples, learning_rate: float, batch_fraction: float, context: UpdateContext
    ) -> dict[str, Any]:
        """Learns from this learner's `batch_fraction` of one minibatch, and returns its metrics."""


class CorePPO(BasePPO, CoreOnPolicyAlgorithm):
    """PPO on the core. Its gradient is that of `PPO.loss` in `autograd/ppo.py`."""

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
        self.backward(log_prob_gradient, -entropy_coefficient, errors * (2 * settings.value_coefficient / rows))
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
