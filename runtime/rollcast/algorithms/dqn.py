"""Deep Q-learning (Mnih et al., 2015), with its double, dueling, n-step and prioritized forms."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.core_algorithm import CoreAlgorithm, CoreObsBatch, mean
from rollcast.algorithms.off_policy import OffPolicyAlgorithm, ReplayBatch
from rollcast.core.mlp import backward, forward
from rollcast.core.networks import CoreNetworks
from rollcast.envs.spaces import Array
from rollcast.envs.trajectory import Trajectory
from rollcast.interfaces import Arrays, Metrics, UpdateContext
from rollcast.spec.algorithms import DQNSettings
from rollcast.spec.schedules import value_at


class BaseDQN(OffPolicyAlgorithm):
    """Fits Q values to n-step targets with the Huber loss, and copies the target network at fixed steps."""

    settings: DQNSettings

    def __init__(self, config: AlgorithmConfig) -> None:
        settings = config.training.algorithm.settings
        assert isinstance(settings, DQNSettings)
        super().__init__(config, prioritized=settings.prioritized)

    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        every = self.settings.target_update_steps
        if context.steps_after // every > context.steps_before // every:
            self.update_target()
        return super().train(trajectories, context)

    @abstractmethod
    def update_target(self) -> None:
        """Makes the target network equal to the online network."""

    def reprioritize(self, batch: ReplayBatch, td_errors: Array, context: UpdateContext) -> Any:
        """Sets the batch's priorities from its errors `[B]`. Returns its importance weights `[B]` from before that."""
        priorities, settings = self.replay.priorities, self.settings
        assert priorities
        beta = min(value_at(settings.importance_exponent, context.progress), 1)
        weights = priorities.importance_weights(batch.slots, beta)[batch.rows]
        all_errors = np.zeros(len(batch.slots))
        all_errors[batch.rows] = td_errors if batch.batch_fraction else 0
        priorities.update(batch.slots, self.dist.all_reduce_array(all_errors), settings.priority_exponent)
        return self.tensor(weights)


class CoreDQN(BaseDQN, CoreAlgorithm):
    """DQN on the core. Its gradient is that of the loss in `autograd/dqn.py`."""

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        policy = self.policy_mlp(self.spaces.action.size)
        self.online = CoreNetworks({"policy": policy, "critic": self.critic_mlp() if self.settings.dueling else None})
        self.networks, self.target, self.optimizer = [self.online], self.online.copy(), self.adam(self.online)

    def update_target(self) -> None:
        self.target.follow(self.online)

    def gradient_step(
        self, batch: ReplayBatch, learning_rate: float, context: UpdateContext, rng: np.random.Generator
    ) -> dict[str, float]:
        rows, following = np.arange(len(batch.actions)), batch.next_observations
        # This comes first, because `backward` uses the online network's latest forward pass.
        online_next_q = self._q_values((self.online, following))[0] if self.settings.double else None
        next_q, all_q_values = self._q_values((self.target, following), (self.online, batch.observations))
        next_actions = (next_q if online_next_q is None else online_next_q).argmax(1)
        targets, taken = batch.returns + batch.discounts * next_q[rows, next_actions], (rows, batch.actions)
        errors = (q_values := all_q_values[taken]) - targets
        slopes = np.minimum(np.maximum(errors, -1), 1)  # The derivative of the Huber loss.
        losses = slopes * (errors - 0.5 * slopes)
        if self.replay.priorities:
            weights = self.reprioritize(batch, errors, context)
            slopes, losses = slopes * weights, losses * weights

        gradient = np.zeros_like(all_q_values)
        gradient[taken] = slopes = slopes / len(slopes)
        if self.settings.dueling:
            gradient -= slopes[:, None] / gradient.shape[1]
        backward(*zip(self.online.mlps, (gradient, slopes), strict=False))
        gradient_norm = self.optimizer.step(learning_rate, self.settings.max_grad_norm, batch.batch_fraction)
        return {"valueLoss": mean(losses), "meanQ": mean(q_values), "gradientNorm": gradient_norm}

    def load_weights(self, weights: Arrays, steps: int) -> None:
        super().load_weights(weights, steps)
        self.update_target()

    def extra_arrays(self) -> Mapping[str, Arrays]:
        return {"adam": self.optimizer.views(), "target": self.target.views()}

    def _q_values(self, *pairs: tuple[CoreNetworks, CoreObsBatch]) -> list[Array]:
        """Runs the networks side by side, and returns the Q values `[B, actions]` of each pair."""
        outputs = forward(*[(mlp, observations.rows) for networks, observations in pairs for mlp in networks.mlps])
        if self.settings.dueling:
            outputs = [q + (v - q.mean(1, keepdims=True)) for q, v in zip(outputs[::2], outputs[1::2], strict=True)]
        return [observations.masked(q) for (_, observations), q in zip(pairs, outputs, strict=True)]
